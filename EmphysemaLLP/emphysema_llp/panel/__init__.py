"""The logic and the widgets of the EmphysemaLLP module in Slicer."""

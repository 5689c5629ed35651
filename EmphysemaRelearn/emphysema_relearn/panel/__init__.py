"""The Slicer logic and widgets of EmphysemaRelearn."""

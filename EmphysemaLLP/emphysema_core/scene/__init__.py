"""What both modules need inside Slicer: nodes, the worker process and the parts of a panel."""

"""What can be known about a Torch7 network without torch: its layers, its wiring and its weights."""

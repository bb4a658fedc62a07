"""Export of a whole network, to a file that runs without t7fast. All but `shapes` and `axes` import torch."""

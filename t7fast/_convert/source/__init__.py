"""Export of a network as PyTorch source. Start with `export`. All but `tables` import torch."""

"""Random calls of PyTorch's functions, computed on the CPU."""

"""Integer sequences as data: the synthetic corpus, OEIS, and files. No PyTorch."""

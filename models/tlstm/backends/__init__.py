"""The operations that the network is written in: in plain PyTorch, and as CPU kernels."""

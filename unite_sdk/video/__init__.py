"""Find, decode and sample videos. Nothing here imports PyTorch."""

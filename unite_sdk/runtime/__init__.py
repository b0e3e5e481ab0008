"""Run an exported model. Nothing here imports PyTorch."""

"""`unite serve`: a model over HTTP. Nothing here imports PyTorch."""

"""Turn trained weights into files that run without PyTorch, and prove that they agree."""

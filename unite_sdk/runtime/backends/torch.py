"""PyTorch runs a model's weights, and only the model's method can build its network: the one import that points up."""

from unite_sdk.methods.networks import open_model

__all__ = ["open_model"]

"""The files that describe a set of videos: lists, annotation formats and class names. Nothing here needs PyTorch."""

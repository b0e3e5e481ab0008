"""The frame cache, batches and augmentation."""

"""Changes to the pictures that the detector trains on. Boxes are `[K, 4]`: left, top, right, bottom."""

from collections.abc import Sequence

import numpy as np
import torch
import torchvision.transforms.v2.functional as vision
from PIL import Image
from torch import Tensor

from unite_sdk.video.pixels import Pixels


def mirrored(boxes: Tensor, width: int) -> Tensor:
    left, top, right, bottom = boxes.unbind(1)
    return torch.stack([width - right, top, width - left, bottom], dim=1)


def random_square(picture: Pixels, rng: np.random.Generator) -> Pixels:
    side = min(picture.shape[:2])
    top, left = rng.integers(np.array(picture.shape[:2]) - side + 1)
    return picture[top : top + side, left : left + side]


def recoloured(picture: Pixels, rng: np.random.Generator) -> Pixels:
    """As if in other light."""
    image = Image.fromarray(picture)
    for adjust in (vision.adjust_gamma, vision.adjust_brightness, vision.adjust_saturation):
        image = adjust(image, 1.3 ** rng.uniform(-1, 1))
    return np.asarray(image)


def padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Stacked, with zeros after the ends of the smaller ones."""
    shape = np.max([array.shape for array in arrays], axis=0)
    return np.stack([np.pad(array, [(0, missing) for missing in shape - array.shape]) for array in arrays])

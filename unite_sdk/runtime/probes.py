"""Generated views whose answers travel with a model, so that a device can verify an engine with no footage."""

import timeit

import numpy as np

from unite_sdk.runtime.backends import Backend, Probabilities
from unite_sdk.runtime.batching import Batcher
from unite_sdk.runtime.manifest import Manifest
from unite_sdk.video.pixels import Pixels

_COUNT = 4
# In log probability, which still shows an error where one class has nearly all of the probability.
_TOLERANCE = {"fp32": 0.1, "fp16": 0.5, "bf16": 0.5, "int8": 2.0, "fp8": 2.0}


def probe_views(manifest: Manifest) -> Pixels:
    """A disc that crosses a chequered gradient. Integers only, so every machine draws the same. Part of the format."""
    frames, size, _, channels = manifest.view_shape
    probe, time, y, x, channel = np.ogrid[:_COUNT, :frames, :size, :size, :channels]
    colour = (67 * probe + 101 * channel * (probe + 1)) % 128
    cell = 3 + 9 * probe
    scene = (colour + 80 * y // size + 40 * ((x // cell + y // cell) % 2)).astype(np.uint8)
    along = size * (1 + time) // (frames + 1)
    across, down = np.where(probe % 2, along, size - along), np.where(probe < 2, size // 2, along)
    return np.where((x - across) ** 2 + (y - down) ** 2 < (size // 5) ** 2, (255 - colour).astype(np.uint8), scene)


def probe(backend: Backend, manifest: Manifest) -> Probabilities:
    return Batcher(backend)(probe_views(manifest))


def views_per_second(backend: Backend, manifest: Manifest, repeats: int = 2) -> float:
    """In full batches, at best."""
    views = np.resize(probe_views(manifest), (backend.batch, *manifest.view_shape))
    return len(views) / min(timeit.repeat(lambda: backend(views), number=1, repeat=repeats))


def reproduces_in_full_batches(backend: Backend, manifest: Manifest, precision: str) -> bool:
    """And in a part of one. An engine has kernels for its largest shape, and may use others below that."""
    order = np.arange(backend.batch + _COUNT) % _COUNT
    answers = Batcher(backend)(probe_views(manifest)[order])
    return reproduces(answers, np.array(manifest.references[precision])[order], precision)


def reproduces(answers: Probabilities, reference: Probabilities | list[list[float]], precision: str) -> bool:
    difference = np.log(answers + 1e-4) - np.log(np.asarray(reference) + 1e-4)
    return bool(np.abs(difference).max() <= _TOLERANCE[precision])

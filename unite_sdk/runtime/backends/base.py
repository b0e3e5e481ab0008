"""What a back end is, and what it declares about itself."""

from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

from unite_sdk.errors import UniteError
from unite_sdk.runtime.backends.sizing import tokens, views_that_fit
from unite_sdk.runtime.cpu import native_precisions
from unite_sdk.runtime.driver import Gpu
from unite_sdk.runtime.manifest import Manifest, ModelFolder
from unite_sdk.video.pixels import Pixels

Probabilities = NDArray[np.float32]

VIEW_OUTPUTS = ("view_probabilities", "view_measures")
_MAX_BATCH = 96


class Backend:
    name = ""
    device = "cpu"
    precision = "fp32"
    batch = 1
    """The most views in one call."""
    concurrency = 1
    """How many calls may run at once: with two, one's copy overlaps the other's compute."""

    def __call__(self, views: Pixels) -> Probabilities:
        """uint8 `[views, frames, size, size, channels]` to `[views, classes + measures]`."""
        raise NotImplementedError

    def tune(self) -> None:
        """Slow preparation that only a long job repays."""


@dataclass(frozen=True)
class Support:
    """What a back end does on one kind of device."""

    precisions: tuple[str, ...]
    batch_tokens: int
    """Enough to keep the matrix units busy, and few enough to bound memory."""
    slow: tuple[str, ...] = ()
    """Precisions in which any other back end is to be preferred."""
    needs_units: bool = False
    """Whether a precision is on offer only where the CPU has instructions for it."""


@dataclass(frozen=True)
class Provider:
    """A back end's declaration. Its module is imported only to open a model, since its library is slow to load."""

    name: str
    module: str
    libraries: tuple[str, ...]
    """Any one of them will do."""
    install_hint: str
    devices: Mapping[str, Support]
    runs_graphs: bool = True
    """Otherwise it runs the weights."""

    @property
    def is_installed(self) -> bool:
        return any(map(find_spec, self.libraries))

    @property
    def not_installed(self) -> str:
        return f"The {self.name} back end is not installed. {self.install_hint}"

    def precisions(self, device: str) -> list[str]:
        if not (support := self.devices.get(device_kind(device))):
            return []
        return [each for each in support.precisions if not support.needs_units or each in native_precisions()]

    def batch_size(self, manifest: Manifest, device: str, precision: str = "fp32") -> int:
        if device_kind(device) != "cuda":
            return self._busy_batch_size(manifest, device)
        free_bytes, _ = Gpu(device).memory()
        return self.gpu_batch_size(manifest, precision, free_bytes)

    def gpu_batch_size(self, manifest: Manifest, precision: str, free_bytes: int) -> int:
        return min(self._busy_batch_size(manifest, "cuda"), views_that_fit(manifest, precision, free_bytes))

    def _busy_batch_size(self, manifest: Manifest, device: str) -> int:
        return min(max(self.devices[device_kind(device)].batch_tokens // tokens(manifest), 1), _MAX_BATCH)

    def open(self, model: ModelFolder, device: str, precision: str) -> Backend:
        if device == "cpu":
            return import_module(self.module).open_model(model, device, precision)
        with self.starting_on(device):
            backend = import_module(self.module).open_model(model, device, precision)
            # A missing library or an unsupported GPU may only show when a kernel runs.
            backend(np.zeros((1, *model.manifest.view_shape), np.uint8))
        return backend

    @contextmanager
    def starting_on(self, device: str) -> Iterator[None]:
        """A GPU library that is broken, or does not match the driver, may raise anything."""
        try:
            yield
        except UniteError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).strip()}"
            raise UniteError(
                f"The {self.name} back end could not start on {device} ({cause}). See what `unite doctor` finds."
            ) from None


def view_outputs(names: Container[str]) -> list[str]:
    """Those of a graph's outputs that make up a back end's scores, side by side."""
    return [name for name in VIEW_OUTPUTS if name in names]


def device_kind(device: str) -> str:
    return device.partition(":")[0]

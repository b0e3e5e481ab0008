"""Build a TensorRT engine on this device, verify it, and say how fast it is."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from unite_sdk.common.progress import say
from unite_sdk.datasets.boxes import VideoBoxes
from unite_sdk.errors import UniteError
from unite_sdk.export.checks import CHECK_VIDEOS, Trial, choose_videos, describe
from unite_sdk.runtime.backends import open_backend, plans
from unite_sdk.runtime.backends.providers import TENSORRT
from unite_sdk.runtime.classifier import Classifier
from unite_sdk.runtime.devices import choose_device
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.runtime.probes import views_per_second
from unite_sdk.runtime.tensorrt.store import discard_engine
from unite_sdk.video.identity import Video

if TYPE_CHECKING:
    from unite_sdk.runtime.tensorrt.backend import TensorRtBackend


def require_tensorrt(device: str) -> None:
    if choose_device(device) == "cpu":
        raise UniteError(
            "TensorRT needs a CUDA GPU, and none is in use. Copy the model folder to the device and run this there."
        )
    if not TENSORRT.is_installed:
        raise UniteError(TENSORRT.not_installed)


def export_engine(
    model: ModelFolder, precision: str, videos: Sequence[Video], boxes: VideoBoxes | None, device: str, for_triton: bool
) -> "TensorRtBackend":
    """Opening an engine verifies it on the probes. With `videos`, it is also compared with FP32 class by class."""
    plan = plans(model, TENSORRT.name, device, precision)[0]
    with TENSORRT.starting_on(plan.device):
        from unite_sdk.runtime.tensorrt.backend import open_model  # it needs CUDA's bindings

        engine = open_model(
            model, plan.device, plan.precision, len(model.manifest.sampling.grid()) if for_triton else 1
        )
    if videos:
        reference = Classifier(open_backend(model, "onnx", "auto", "fp32"), model.manifest, boxes)
        trial = Trial.of(reference, choose_videos(reference, videos)[: CHECK_VIDEOS[engine.precision]])
        try:
            say(describe(trial.check(engine), engine.precision))
        except UniteError:
            discard_engine(engine.path)
            raise
    else:
        speed = views_per_second(engine, model.manifest)
        say(f"The engine reproduces the reference outputs; {speed:.0f} views/s. `--videos` checks it on real ones.")
    return engine

"""Write a `model/` folder: the weights first, then each export once it has passed its check."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import torch

from unite_sdk.config import ViewSettings
from unite_sdk.data.dataset import Listing
from unite_sdk.errors import UniteError
from unite_sdk.export.checks import check_export, choose_videos
from unite_sdk.export.onnx import write_onnx
from unite_sdk.files import replacing
from unite_sdk.models.backend import TorchBackend
from unite_sdk.models.storage import load_student, save_tensors
from unite_sdk.models.student import Student, ViewAverage
from unite_sdk.progress import say
from unite_sdk.runtime.backends import OnnxBackend
from unite_sdk.runtime.manifest import ONNX, WEIGHTS, Manifest, ModelFolder
from unite_sdk.runtime.predictor import Classifier
from unite_sdk.training.device import torch_device
from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import RESIZE
from unite_sdk.video.views import Sampling


def sampling_of(student: Student, views: ViewSettings) -> Sampling:
    return Sampling(student.shape.frames, student.shape.size, views.clips, views.crops)


def save_model(path: Path, student: Student, listing: Listing, views: ViewSettings) -> ModelFolder:
    manifest = Manifest(
        classes=listing.classes,
        class_aliases=listing.aliases,
        sampling=sampling_of(student, views),
        resize=RESIZE,
        architecture=student.shape.model_dump(),
    )
    save_tensors(path / WEIGHTS, student.state_dict())
    model = ModelFolder(path, manifest)
    model.record(WEIGHTS)
    return model


def copy_model(model: ModelFolder, path: Path) -> ModelFolder:
    """The weights in a folder of their own, with no exports yet."""
    if path.resolve() == model.path.resolve():
        return model
    if path.exists() and any(path.iterdir()):
        raise UniteError(f"{path} is not empty. Export to a new folder.")
    with replacing(path / WEIGHTS) as scratch:
        shutil.copyfile(model.verified(WEIGHTS), scratch)
    copy = ModelFolder(path, model.manifest.model_copy(update={"files": {}, "checks": {}}))
    copy.record(WEIGHTS)
    return copy


def export_onnx(model: ModelFolder, videos: Sequence[Video], device: str) -> Path:
    """Checks the export on some of `videos`, which should come from the target."""
    network, manifest = ViewAverage(load_student(model)).eval(), model.manifest
    say("Exporting to ONNX.")
    torch.cuda.empty_cache()  # ONNX Runtime needs the memory that training left reserved
    with replacing(model.path / ONNX) as scratch:
        write_onnx(network, manifest.classes, scratch)
        exported = OnnxBackend(scratch, device, may_use_cpu=True)
        reference = Classifier(TorchBackend(network.to(torch_device(device))), manifest.sampling, manifest.classes)
        check = check_export(reference, exported, choose_videos(reference, videos))
    model.record(ONNX, check)
    say(f"ONNX matches PyTorch within {check.max_difference:.0e} on {check.videos} videos.")
    return model.path / ONNX

"""Add ONNX graphs to a `model/` folder, each only once it has passed its check."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from typing import cast

import onnx

from unite_sdk.common.files import PARTIAL_SUFFIX
from unite_sdk.common.progress import say, track
from unite_sdk.datasets.boxes import VideoBoxes
from unite_sdk.errors import UniteError, UsageError, VideoError
from unite_sdk.export.attention import read_graph, write_graphs
from unite_sdk.export.checks import (
    CHECK_VIDEOS,
    EARLY_EXIT_VIDEOS,
    MATCH_VIDEOS,
    Trial,
    choose_videos,
    describe,
    mismatch,
)
from unite_sdk.export.half import to_fp16
from unite_sdk.export.quantise import GRIDS, quantise
from unite_sdk.models.backend import TorchBackend
from unite_sdk.runtime.backends import Backend, open_backend
from unite_sdk.runtime.backends.onnx import OnnxBackend
from unite_sdk.runtime.backends.providers import ONNX, OPENVINO, TORCH
from unite_sdk.runtime.classifier import Classifier
from unite_sdk.runtime.devices import choose_device
from unite_sdk.runtime.early_exit import calibrate, score_views
from unite_sdk.runtime.manifest import ExportCheck, ModelFolder
from unite_sdk.runtime.probes import probe, reproduces
from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import Pixels
from unite_sdk.video.sampling import even_positions
from unite_sdk.video.views import View, diverse_order
from unite_sdk.video.workers import map_ahead

_CALIBRATION_VIEWS = 64
_SOURCE_VIDEOS = 20  # in a long check, for classes that the target lacks


class GraphExporter:
    """`target` are videos to check on. If they are already spread over the classes, say so with `are_spread`.

    A few `source` videos join them in a long check, and more where the target is too small for one.
    """

    def __init__(
        self,
        model: ModelFolder,
        target: Sequence[Video],
        device: str,
        are_spread: bool = False,
        boxes: VideoBoxes | None = None,
        source: Sequence[Video] = (),
    ) -> None:
        self._model, self._device = model, choose_device(device)
        self._reference = Classifier(open_backend(model, "torch", self._device, "fp32"), model.manifest, boxes)
        self._target = list(target) if are_spread else choose_videos(self._quickest_reference(), target)
        wanted = max(CHECK_VIDEOS["int8"] - len(self._target), _SOURCE_VIDEOS)
        self._source = [source[index] for index in even_positions(len(source), wanted)] if source else []
        self._trials: dict[int, Trial] = {}

    def export_defaults(self) -> None:
        """FP32, FP16 if the model tolerates it, the CPU's fastest precision, and the threshold of `--fast`."""
        manifest = self._model.manifest
        self.export("fp32")
        if manifest.precisions == ("fp32",):
            return
        self._attempt("fp16")
        if len(self._target + self._source) < MATCH_VIDEOS:
            say(f"CPUs will run FP32: it takes {MATCH_VIDEOS} videos to check a faster precision.")
        else:
            self._attempt("int8")
            if "int8" not in manifest.matches_fp32 and OPENVINO.is_installed and "bf16" in OPENVINO.precisions("cpu"):
                self._attempt("bf16")
        if not manifest.early_exit and len(manifest.sampling.grid()) > 1:
            self._calibrate_early_exit()

    def export(self, precision: str) -> None:
        model, manifest = self._model, self._model.manifest
        if precision not in manifest.precisions:
            raise UsageError(f"This model exports in {', '.join(manifest.precisions)} only.")
        if precision == "bf16":
            if "fp32" not in manifest.references:
                self.export("fp32")
            backend = open_backend(model, OPENVINO.name, "cpu", precision)
            self._judge(precision, precision, self._trial(precision).check(backend))
            model.save()
            return
        say(f"Exporting to ONNX in {precision}.")
        with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, dir=model.path) as scratch:
            staged = ModelFolder(Path(scratch), manifest.model_copy(update={"files": {}}))
            names = write_graphs(self._graph(precision), staged.path, precision)
            staged.record(*names)
            check, manifest.references[precision] = self._check(staged, precision)
            self._judge(precision, names[0], check)
            for name in names:
                (staged.path / name).replace(model.path / name)
            manifest.files |= staged.manifest.files
            model.save()

    def _quickest_reference(self) -> Classifier:
        """Not a graph, which may be what this export is to repair."""
        model = self._model
        if "bf16" not in set(model.manifest.precisions).intersection(TORCH.precisions(self._device)):
            return self._reference
        return Classifier(open_backend(model, TORCH.name, self._device, "bf16"), model.manifest)

    def _attempt(self, precision: str) -> None:
        """A model is whole without it."""
        try:
            self.export(precision)
        except UniteError as error:
            say(str(error))

    def _check(self, staged: ModelFolder, precision: str) -> tuple[ExportCheck, list[list[float]]]:
        """The way that we run it gets the whole trial. Below FP32, the other ways must only match that one."""
        manifest, trial, graphs = staged.manifest, self._trial(precision), list(staged.manifest.files)
        fastest = self._open(staged, precision)
        check, reference = trial.check(fastest), probe(fastest, manifest).tolist()
        others = graphs[:-1] if fastest.name == ONNX.name else graphs
        del fastest
        for name in others:
            other = self._open(staged, precision, name)
            if precision == "fp32":
                trial.check(other)
            if not reproduces(probe(other, manifest), reference, precision):
                raise UniteError(f"The {precision} graph gives other answers in its two forms. Both were discarded.")
        return check, reference

    def _judge(self, precision: str, name: str, check: ExportCheck) -> None:
        manifest = self._model.manifest
        manifest.checks[name] = check
        say(describe(check, precision))
        if precision in {"int8", "bf16"}:
            manifest.matches_fp32 = [each for each in manifest.matches_fp32 if each != precision]
            if reason := mismatch(check, len(manifest.classes)):
                say(f"CPUs will not run {precision} unless asked: {reason}.")
            else:
                manifest.matches_fp32.append(precision)

    def _trial(self, precision: str) -> Trial:
        """A short one is of single views, against PyTorch. A long one is against the FP32 graph, which is faster."""
        count = CHECK_VIDEOS[precision]
        if count not in self._trials:
            if count == CHECK_VIDEOS["fp32"]:
                self._trials[count] = Trial.of(self._reference.single_view(), self._target[:count])
            else:
                source = self._source[: max(count - len(self._target), count // 5)]
                self._trials[count] = Trial.of(self._fp32, self._target[: count - len(source)] + source, True)
        return self._trials[count]

    @cached_property
    def _fp32(self) -> Classifier:
        if self._device != "cpu" or "fp32" not in self._model.manifest.references:
            return self._reference
        backend = open_backend(self._model, "auto", "cpu", "fp32")
        backend.tune()
        return Classifier(backend, self._model.manifest)

    def _graph(self, precision: str) -> onnx.ModelProto:
        model = self._model
        if precision == "fp32" or "fp32" not in model.manifest.references:
            from unite_sdk.export.onnx import trace  # seconds of imports, which other precisions can do without

            graph = trace(cast(TorchBackend, open_backend(model, TORCH.name, "cpu", "fp32")).network, model.manifest)
        else:
            graph = read_graph(model)
        if precision in GRIDS:
            return quantise(graph, precision, track(self._calibration_views(), "Calibrating", _CALIBRATION_VIEWS))
        return graph if precision == "fp32" else to_fp16(graph)

    def _calibration_views(self) -> Iterator[Pixels]:
        """Videos and views from the far ends, so that the check is on others wherever there are enough."""
        target = self._target[: _CALIBRATION_VIEWS + CHECK_VIDEOS["int8"]]
        videos = self._source[: _CALIBRATION_VIEWS // 8] + target[::-1]
        order = diverse_order(self._model.manifest.sampling)

        def cut(pair: tuple[Video, View]) -> Pixels | None:
            with suppress(VideoError):  # nothing has read the source's videos yet
                return self._reference.open(pair[0]).cut([pair[1]])[0]
            return None

        pairs = islice(zip(cycle(videos), cycle(order[len(order) // 4 :])), _CALIBRATION_VIEWS)
        return (view for view in map_ahead(cut, pairs) if view is not None)

    def _open(self, staged: ModelFolder, precision: str, name: str | None = None) -> Backend:
        """That file in ONNX Runtime, or else the fastest way. On the GPU where it can be, as that is sooner done."""

        def on(device: str) -> Backend:
            if name:
                return OnnxBackend(staged.path / name, device, precision, ONNX.batch_size(staged.manifest, "cpu"))
            return open_backend(staged, "auto" if device == "cpu" else ONNX.name, device, precision)

        if self._device != "cpu" and precision in ONNX.precisions(self._device):
            try:
                return on(self._device)
            except UniteError:
                say("ONNX Runtime cannot use the GPU, so the graph is checked on the CPU.")
        return on("cpu")

    def _calibrate_early_exit(self) -> None:
        model, kind = self._model, self._device.partition(":")[0]
        videos = self._target[: EARLY_EXIT_VIDEOS[kind]]
        classifier = Classifier(open_backend(model, "auto" if kind == "cpu" else "torch", self._device), model.manifest)
        threads = classifier.threads(len(model.manifest.sampling.grid()))
        scores = map_ahead(lambda video: score_views(classifier.open(video), classifier.run, None)[0], videos, threads)
        probabilities = map(model.manifest.probabilities, track(scores, "Calibrating --fast", len(videos)))
        rule = calibrate(list(probabilities), model.manifest.sampling)
        model.manifest.early_exit = rule
        model.save()
        say(f"--fast: {rule.mean_views:.1f} views a video, and {rule.agreement:.1f}% of the full answers.")

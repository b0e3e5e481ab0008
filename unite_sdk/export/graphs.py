"""Add ONNX graphs to a `model/` folder, each only once it has passed its check."""

import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import onnx

from unite_sdk.errors import UniteError, UsageError
from unite_sdk.export.attention import write_graphs
from unite_sdk.export.checks import CHECK_VIDEOS, EARLY_EXIT_VIDEOS, Trial, choose_videos, describe
from unite_sdk.export.precision import quantise, to_fp16
from unite_sdk.files import PARTIAL_SUFFIX
from unite_sdk.progress import say, track
from unite_sdk.runtime.backends import batch_size, open_backend
from unite_sdk.runtime.classifier import Classifier
from unite_sdk.runtime.devices import choose_device, count_gpus
from unite_sdk.runtime.early_exit import calibrate, score_views
from unite_sdk.runtime.manifest import ModelFolder, graph_name
from unite_sdk.runtime.onnx_backend import OnnxBackend
from unite_sdk.runtime.probes import probe, reproduces
from unite_sdk.video.boxes import VideoBoxes
from unite_sdk.video.identity import Video
from unite_sdk.video.workers import map_ahead

_CALIBRATION_VIDEOS = 32


class GraphExporter:
    """`videos` should come from the target. If they are already spread over the classes, say so with `are_spread`."""

    def __init__(
        self,
        model: ModelFolder,
        videos: Sequence[Video],
        device: str,
        are_spread: bool = False,
        boxes: VideoBoxes | None = None,
    ) -> None:
        self._model, self._device = model, choose_device(device, count_gpus())
        self._reference = Classifier(open_backend(model, "torch", self._device, "fp32"), model.manifest, boxes)
        self._videos = videos if are_spread else choose_videos(self._reference, videos)

    def export_defaults(self) -> None:
        """FP32, FP16 if the model tolerates it, and the threshold of `--fast`."""
        self.export("fp32")
        if self._model.manifest.snippets:
            return
        try:
            self.export("fp16")
        except UniteError as error:
            say(f"{error} GPUs will run FP32.")
        if not self._model.manifest.early_exit and len(self._model.manifest.sampling.grid()) > 1:
            self._calibrate_early_exit()

    def export(self, precision: str) -> None:
        model, count = self._model, CHECK_VIDEOS[precision]
        if model.manifest.snippets and precision != "fp32":
            raise UsageError("A hand-centric model exports in fp32 only.")
        say(f"Exporting to ONNX in {precision}.")
        trial = self._trial if count == CHECK_VIDEOS["fp32"] else Trial.of(self._reference, self._videos[:count])
        with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, dir=model.path) as place:
            scratch = Path(place)
            names = write_graphs(self._graph(precision), scratch, precision)
            # The file that we run gets the whole trial. Below FP32, its portable twin must only match it.
            check = trial.check(runnable := self._open(scratch / names[-1], precision))
            reference = probe(runnable, model.manifest).tolist()
            del runnable
            if names[1:]:
                portable = self._open(scratch / names[0], precision)
                if precision == "fp32":
                    trial.check(portable)
                if not reproduces(probe(portable, model.manifest), reference, precision):
                    raise UniteError(f"The portable {precision} graph differs from the fused one. Both were discarded.")
            model.manifest.references[precision] = reference
            for name in names:
                (scratch / name).replace(model.path / name)
                model.record(name, check if name == names[0] else None)
        say(describe(check, precision))

    @cached_property
    def _trial(self) -> Trial:
        return Trial.of(self._reference, self._videos[: CHECK_VIDEOS["fp32"]])

    def _graph(self, precision: str) -> onnx.ModelProto:
        model = self._model
        if precision == "fp32" or "fp32" not in model.manifest.references:
            from unite_sdk.export.onnx import trace  # seconds of imports, which other precisions can do without
            from unite_sdk.models.backend import load_network

            graph = trace(load_network(model), model.manifest)
        else:
            portable, fused = model.verified(graph_name("fp32")), graph_name("fp32", fused=True)
            graph = onnx.load(model.verified(fused) if model.has(fused) else portable)
        if precision in {"int8", "fp8"}:
            # From the far end, so that the check is on other videos wherever there are enough.
            videos = self._videos[: CHECK_VIDEOS[precision] + _CALIBRATION_VIDEOS][-_CALIBRATION_VIDEOS:]
            grid = model.manifest.sampling.grid()
            pairs = [(video, grid[number % len(grid)]) for number, video in enumerate(videos)]
            views = map_ahead(lambda pair: self._reference.open(pair[0]).cut([pair[1]])[0], pairs)
            graph = quantise(graph, precision, track(views, "Calibrating", len(videos)))
        return graph if precision == "fp32" else to_fp16(graph)

    def _open(self, path: Path, precision: str) -> OnnxBackend:
        """On the GPU where ONNX Runtime can, since that is sooner done. The graph is the same either way."""
        manifest = self._model.manifest
        if self._device != "cpu" and precision in {"fp32", "fp16"}:
            try:
                return OnnxBackend(path, self._device, precision, batch_size(manifest, "cpu"))
            except UniteError:
                say("ONNX Runtime cannot use the GPU, so the graph is checked on the CPU.")
        return OnnxBackend(path, "cpu", precision, batch_size(manifest, "cpu"))

    def _calibrate_early_exit(self) -> None:
        model, kind = self._model, self._device.partition(":")[0]
        videos = self._videos[: EARLY_EXIT_VIDEOS[kind]]
        classifier = Classifier(open_backend(model, "onnx" if kind == "cpu" else "torch", self._device), model.manifest)
        threads = classifier.threads(len(model.manifest.sampling.grid()))
        scores = map_ahead(lambda video: score_views(classifier.open(video), classifier.run, None)[0], videos, threads)
        rule = calibrate(list(track(scores, "Calibrating --fast", len(videos))), model.manifest.sampling)
        model.manifest.early_exit = rule
        model.save()
        say(f"--fast: {rule.mean_views:.1f} views a video, and {rule.agreement:.1f}% of the full answers.")

"""The strongest peer on a CPU: python with_openvino.py MODEL VIDEO...

Our FP32 graph handed to OpenVINO, which runs it in bf16 where it can, with one decord call and OpenCV's resizing.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from unite_sdk.common.telemetry import import_openvino
from unite_sdk.runtime.manifest import ModelFolder, graph_name
from unite_sdk.video.sampling import clip_positions, crop_offsets


class WithOpenVino:
    def __init__(self, model: Path) -> None:
        folder = ModelFolder.open(model)
        self._manifest = folder.manifest
        self._network = import_openvino().compile_model(folder.path / graph_name("fp32"), "CPU")

    def __call__(self, video: Path) -> str:
        import decord

        sampling = self._manifest.sampling
        reader = decord.VideoReader(str(video))
        positions = clip_positions(len(reader), sampling.frames, sampling.clips)
        wanted, places = np.unique(positions, return_inverse=True)
        frames = reader.get_batch(wanted).asnumpy()
        height, width = (side * sampling.size // min(frames.shape[1:3]) for side in frames.shape[1:3])
        scaled = np.stack([cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA) for frame in frames])
        clips = scaled[places.reshape(positions.shape)]
        crops = [
            slice(at, at + sampling.size) for at in crop_offsets(max(height, width), sampling.size, sampling.crops)
        ]
        views = np.concatenate([clips[:, :, :, crop] if width > height else clips[:, :, crop] for crop in crops])
        return self._manifest.classes[self._network(views[None])[0].argmax()]


if __name__ == "__main__":
    classify = WithOpenVino(Path(sys.argv[1]))
    for name in sys.argv[2:]:
        print(name, classify(Path(name)))

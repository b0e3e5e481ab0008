"""Ask Triton, or `unite serve`, about a video: python triton_client.py HOST:PORT MODEL VIDEO

MODEL is read only for its manifest, which says how to cut the views.
"""

import sys
from pathlib import Path

import tritonclient.http as triton

from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.video.identity import Video
from unite_sdk.video.views import open_views

address, model, video = sys.argv[1:]
manifest = ModelFolder.open(model).manifest
views = open_views(Video(Path(video)), manifest.sampling, manifest.windowing).whole()[None]
tensor = triton.InferInput("views", views.shape, "UINT8").set_data_from_numpy(views)
(probabilities,) = triton.InferenceServerClient(address).infer("unite", [tensor]).as_numpy("probabilities")
print(manifest.classes[probabilities.argmax()])

"""Print each action as it starts: python camera.py MODEL rtsp://camera.local/stream (or 0, for a webcam)"""

import sys

from unite_sdk import Predictor

model, camera = sys.argv[1:]
for segment in Predictor(model).watch({"camera": camera}):
    if segment.kind == "start":
        print(segment.time, segment.label, flush=True)
    elif segment.error and segment.end is None:
        print("No picture:", segment.error, flush=True)

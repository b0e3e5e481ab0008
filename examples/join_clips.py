"""Make a recording to try `unite watch` on: python join_clips.py OUT.mp4 CLIP...

The clips, which must be of one size, play in turn. The picture stands still before and after each.
"""

import sys
from pathlib import Path

import av

from unite_sdk.video.encode import write_video

RATE = 25
PAUSE = 2 * RATE

out, *clips = sys.argv[1:]
frames = []
for clip in clips:
    with av.open(clip) as container:
        action = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    frames += [action[0]] * PAUSE
    print(f"{len(frames) / RATE:5.1f} s  {clip}")
    frames += action + [action[-1]] * PAUSE
write_video(Path(out), frames, RATE)

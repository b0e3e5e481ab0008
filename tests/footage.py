"""Generated videos for the tests."""

from fractions import Fraction

import av
import numpy as np

from unite_sdk.video.encode import write_video

RED, BLUE = (200, 40, 40), (40, 40, 200)


def numbered_frames(count, width=160, height=96):
    """The top half shows the frame's number in 8 bars; the bottom is red on the left and blue on the right."""
    frames = np.zeros((count, height, width, 3), np.uint8)
    bits = np.unpackbits(np.arange(count, dtype=np.uint8)[:, None], axis=1)
    frames[:, : height // 2] = 255 * bits[:, None, np.arange(width) * 8 // width, None]
    frames[:, height // 2 :, : width // 2], frames[:, height // 2 :, width // 2 :] = RED, BLUE
    return frames


def numbers_in(frames):
    height, width = frames.shape[-3:-1]
    bars = frames[..., height // 4, ((np.arange(8) + 0.5) * width / 8).astype(int), 1]
    return np.packbits(bars > 128, axis=-1)[..., 0].tolist()


def encode(path, frames, codec="libx264", pixels="yuv420p", stamps=None, setup=None, muxer=None, form=None, **options):
    """At 25 frames a second, unless `stamps` gives each frame's time in such steps."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", format=form, options=muxer or {}) as container:
        stream = container.add_stream(codec, 25, options={"g": "12"} | options)
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = *frames.shape[1:3], pixels
        if setup:
            setup(stream)
        for number, array in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(array), _layout(array))
            if context.colorspace == 1:
                frame = frame.reformat(format=pixels, dst_colorspace="ITU709", dst_color_range="MPEG")
            frame.pts, frame.time_base = number if stamps is None else stamps[number], Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def _layout(array):
    return "gray16le" if array.ndim == 2 else "rgb48le" if array.dtype == np.uint16 else "rgb24"


def with_jump(frames, seconds, at=None):
    """Stamps for `encode`."""
    return [number + 25 * seconds * (number >= (at or len(frames) // 2)) for number in range(len(frames))]


def packets_in(path):
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux() if packet.size]


def wipe(path, numbers):
    """Fills these packets with zeros."""
    content, packets = bytearray(path.read_bytes()), packets_in(path)
    for place, size in (packets[number] for number in numbers):
        content[place : place + size] = bytes(size)
    path.write_bytes(content)
    return path


def sliding_square(rightwards, rng, dark=False):
    """Only the order of the frames tells the two directions apart."""
    frames = np.full((12, 48, 64, 3), rng.integers(60, 120, 3), np.uint8)
    top, left = rng.integers(8, 28), rng.integers(8, 16)
    for number, frame in enumerate(frames):
        frame[top : top + 12, left + 3 * number : left + 3 * number + 12] = 250
    return (frames if rightwards else frames[::-1].copy()) // (4 if dark else 1)


def write_domains(root, per_class=6):
    rng = np.random.default_rng(0)
    for name in ("left", "right"):
        for number in range(per_class):
            write_video(root / "source" / name / f"{number}.mp4", sliding_square(name == "right", rng))
            write_video(root / "test" / name / f"{number}.mp4", sliding_square(name == "right", rng, dark=True))
            write_video(root / "target" / f"{number}{name}.mp4", sliding_square(name == "right", rng, dark=True))
    return root


def write_recording(path, labels, pause=40, seed=0):
    """Dark sliding squares with noisy stillness around each. Returns each one's start, end and label."""
    rng, parts, events = np.random.default_rng(seed), [], []
    for label in labels:
        action = sliding_square(label == "right", rng, dark=True)
        start = sum(map(len, parts)) + pause
        parts += [action[:1].repeat(pause, axis=0), action, action[-1:].repeat(pause, axis=0)]
        events.append((start / 25, (start + len(action)) / 25, label))
    frames = np.concatenate(parts)
    write_video(path, (frames + rng.normal(0, 1, frames.shape)).clip(0, 255).astype(np.uint8), g="25")
    return events

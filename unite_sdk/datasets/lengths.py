"""What only the videos can tell about a list's times. Each is opened once, and nothing is decoded."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from unite_sdk.errors import UniteError, VideoError
from unite_sdk.video.decode import Footage, reading
from unite_sdk.video.identity import FRAME_FOLDER_RATE, Video
from unite_sdk.video.workers import isolated, map_ahead

Span = tuple[float | None, float | None]

_OVERSHOOT_SECONDS = 1  # annotators round the last end up


def frames_to_seconds(places: Sequence[Path], spans: Sequence[Span]) -> list[Span]:
    """Spans of frame numbers, counted from 0, as times on each video's own clock."""
    rows: dict[Path, list[int]] = {}
    for row, place in enumerate(places):
        rows.setdefault(place, []).append(row)
    seconds = list(spans)
    for its_rows, times in zip(rows.values(), map_ahead(_frame_times, rows), strict=True):
        for row in its_rows:
            start, end = (None if number is None else _time_of(int(number), times) for number in spans[row])
            seconds[row] = start, end
    return seconds


def require_inside(events: Iterable[Video], listed_in: object) -> None:
    """Refuses an event that its recording does not reach, which could only count as missed."""
    by_recording: dict[Path, list[Video]] = {}
    for event in events:
        by_recording.setdefault(event.path, []).append(event)
    for its_events, times in zip(by_recording.values(), map_ahead(_frame_times, by_recording), strict=True):
        if times is None:
            continue
        length = _time_of(len(times), times)
        for event in its_events:
            if (event.start or 0) >= length or (event.end or 0) > length + _OVERSHOOT_SECONDS:
                raise UniteError(
                    f"{listed_in}: the event {event} is past the end of its recording, which lasts {length:.2f} s. "
                    "Correct it. Times in frames or milliseconds need headings such as `start_frame` or `start_ms`."
                )


def _time_of(number: int, times: np.ndarray | None) -> float:
    """Beyond the last frame, the clock runs on at its usual rate."""
    if times is None or len(times) < 2:
        return number / FRAME_FOLDER_RATE
    if number < len(times):
        return float(times[number])
    return round(float(times[-1] + (number + 1 - len(times)) * np.median(np.diff(times))), 9)


def _frame_times(place: Path) -> np.ndarray | None:
    """None for an unreadable video, which is reported along with the others when it is decoded."""
    try:
        return isolated(_read_frame_times, Video(place))
    except VideoError:
        return None


def _read_frame_times(video: Video) -> np.ndarray:
    with reading(video):
        footage = Footage(video)
    return np.asarray(footage.jumps.on_clock(footage.times))

"""Say what part of a video could not be read, and refuse it when too little is left."""

from collections.abc import Collection

_ENOUGH_SHARE = 0.5
_ENOUGH_SECONDS = 2


def is_too_little(share: float, seconds: float) -> bool:
    """Whether what is left, as a share of the whole and in seconds, cannot stand for the video."""
    return share < _ENOUGH_SHARE and seconds < _ENOUGH_SECONDS


def describe(damaged_times: Collection[float], cut_after: float | None) -> str | None:
    faults = []
    if damaged_times:
        first, last = (f"{time:.2f} s" for time in (min(damaged_times), max(damaged_times)))
        faults.append(f"damaged at {first}" if first == last else f"damaged between {first} and {last}")
    if cut_after is not None:
        faults.append(f"cut short after {cut_after:.2f} s")
    return f"it is {', and '.join(faults)}; the frames that decode were used" if faults else None

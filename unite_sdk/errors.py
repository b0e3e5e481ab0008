"""Failures that a user can act on. Each message names the cause and the remedy."""


class UniteError(Exception):
    """The CLI prints these without a traceback."""


class UsageError(UniteError):
    """A wrong argument or setting."""


class VideoError(UniteError):
    """One video cannot be read. Others may still be."""

    def __init__(self, video: object, reason: str) -> None:
        super().__init__(str(video), reason)
        self.video = str(video)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.video}: {self.reason}"


class LimitError(VideoError):
    """A sound video that is larger or longer than a server accepts."""

"""Failures that a user can act on. Each message names the cause and the remedy."""

from unite_sdk.video.urls import redact


class UniteError(Exception):
    """The CLI prints these without a traceback."""

    def __str__(self) -> str:
        return redact(super().__str__())  # a message may quote whatever the user typed


class UsageError(UniteError):
    """A wrong argument or setting."""


class VideoError(UniteError):
    """One video cannot be read. Others may still be."""

    def __init__(self, video: object, reason: str) -> None:
        self.video = redact(str(video))
        self.reason = redact(reason)
        super().__init__(self.video, self.reason)

    def __str__(self) -> str:
        return f"{self.video}: {self.reason}"


class LimitError(VideoError):
    """A sound video that is larger or longer than a server accepts."""

"""Failures that a user can act on. Each message names the cause and the remedy."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from unite_sdk.common.urls import redact

_FULL = "Free some space, or move the frame cache with UNITE_CACHE, and repeat the command: a run resumes."
_FORBIDDEN = "Fix its permissions, or choose another place."
_NOT_A_FOLDER = "A file stands where a folder is needed. Choose another place."
_REMEDIES = {
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
    errno.EFBIG: _FULL,
    errno.EACCES: _FORBIDDEN,
    errno.EPERM: _FORBIDDEN,
    errno.EROFS: _FORBIDDEN,
    errno.EEXIST: _NOT_A_FOLDER,
    errno.ENOTDIR: _NOT_A_FOLDER,
    errno.EISDIR: "Name a file.",
    errno.ENOENT: "Check the path.",
}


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


@contextmanager
def explained_failures() -> Iterator[None]:
    """Give the machine's failures a remedy too."""
    try:
        yield
    except OSError as error:
        if error.errno not in _REMEDIES:
            raise
        place = f"{error.filename}: " if error.filename else ""
        raise UniteError(f"{place}{error.strerror}. {_REMEDIES[error.errno]}") from None
    except RuntimeError as error:
        if type(error).__name__ != "OutOfMemoryError":  # by name, since PyTorch may not be installed
            raise
        raise UniteError(
            "The GPU is out of memory. Stop other programs that use it, or lower the stage's micro-batch, as in "
            "`--set finetune.micro_batch=2`. Then repeat the command: a run resumes, and its result does not change."
        ) from None

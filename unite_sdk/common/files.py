"""Where files go, and writing them so that a crash never leaves half of one."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

StrPath = str | os.PathLike[str]
PARTIAL_SUFFIX = ".partial"


def cache_folder() -> Path:
    return Path(os.environ.get("UNITE_CACHE") or user_cache_path("unite-sdk"))


def holds_something(path: Path) -> bool:
    """Whether anything would be lost by replacing it. Scripts often name an empty file that `mktemp` made."""
    return path.exists() and not (path.is_file() and path.stat().st_size == 0)


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` if the block succeeds. `durable` also outlasts a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        if durable:
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove_scratch_folders(folder: Path) -> None:
    """Those that a killed process's `TemporaryDirectory(PARTIAL_SUFFIX)` left in it."""
    for leftover in folder.glob(f"tmp*{PARTIAL_SUFFIX}"):
        shutil.rmtree(leftover)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()

"""Take an output folder for a run without harming what is in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from unite_sdk.common.files import PARTIAL_SUFFIX, remove_scratch_folders, write_text
from unite_sdk.common.urls import redact
from unite_sdk.errors import UniteError
from unite_sdk.runs.downloads import is_web_url, pinned
from unite_sdk.runs.inputs import CHECKPOINTS, CONFIG, DATA, REPORT, Places, read_inputs, write_inputs
from unite_sdk.runs.overrides import flatten, read_settings
from unite_sdk.runs.settings import Settings
from unite_sdk.video.identity import is_clutter

_LOCK = ".unite-lock"
# These change speed and memory, not the result.
_FREE_SETTINGS = ("micro_batch", "budget_gb", "checkpoint_seconds", "compile")
_REMEDIES = "Choose a new `--out`, or delete that folder to start again."


@contextmanager
def claimed(out: Path, config: Settings) -> Iterator[None]:
    """The system drops the lock when the process dies, however it dies."""
    out.mkdir(parents=True, exist_ok=True)
    if not read_inputs(out) and any(_is_foreign(path) for path in out.iterdir()):
        raise UniteError(
            f"{out} holds other files and is not a run, or its {DATA} is damaged. Choose a new or empty `--out`."
        )
    try:
        lock = FileLock(out / _LOCK, timeout=0).acquire()
    except Timeout:
        raise UniteError(f"Another run is using {out}. Wait for it, or choose another `--out`.") from None
    with lock:
        if read_inputs(out):
            for leftover in out.rglob(f"*.{'[0-9a-f]' * 8}{PARTIAL_SUFFIX}"):
                leftover.unlink()
            for leftover in out.glob(f"{CHECKPOINTS}/.tmp*"):  # safetensors' own
                leftover.unlink()
            remove_scratch_folders(out / "model")
        require_same_settings(out, config)
        yield


def has_work(out: Path) -> bool:
    return (out / REPORT).exists() or any((out / CHECKPOINTS).glob("*.safetensors"))


def require_same_settings(out: Path, config: Settings) -> None:
    if not has_work(out):
        return
    stored, asked = dict(flatten(read_settings(out / CONFIG))), dict(flatten(config.model_dump(mode="json")))
    for key, value in asked.items():
        if key.endswith(_FREE_SETTINGS) or stored.get(key, value) == value:
            continue
        if stored[key] != _without_secrets(key, value):
            difference = f"is {stored[key]!r} there and {value!r} now"
            if redact(repr(stored[key])) == redact(repr(value)):
                difference = "names other content at that address now"
            raise UniteError(
                f"{out} holds a run with other settings: {key} {difference}. "
                f"To continue it, pass `--config {out / CONFIG}`. Otherwise: {_REMEDIES}"
            )


def record_inputs(out: Path, config: Settings, places: Places, fingerprint: str) -> None:
    """Refuses other data than the run began with. A finished run is left as it is."""
    if has_work(out) and read_inputs(out).get("fingerprint") != fingerprint:
        raise UniteError(f"{out} holds a run on other videos or labels. Restore those to continue it. {_REMEDIES}")
    if (out / REPORT).exists():
        return
    settings = {key: _without_secrets(key, value) for key, value in config.model_dump(mode="json").items()}
    write_inputs(out, places, fingerprint)
    write_text(out / CONFIG, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))


def _without_secrets(key: str, value: Any) -> Any:
    """A setting as it is saved. People pass runs around."""
    if isinstance(value, dict):
        return {name: _without_secrets(name, each) for name, each in value.items()}
    if not isinstance(value, str) or value.startswith("local-dir:"):
        return value
    return pinned(value) if key.endswith("weights") and is_web_url(value) else redact(value)


def _is_foreign(path: Path) -> bool:
    return not is_clutter(path.name) and path.suffix not in {PARTIAL_SUFFIX, ".log"}

"""Text files, however they were saved."""

import json
import math
import re
from pathlib import Path
from typing import Any

from unite_sdk.errors import UniteError

MAX_TEXT_BYTES = 256 << 20
# What Excel and Notepad write, the surest first. Left to rank code pages itself, the library misreads short files.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_OTHER_ALPHABET = re.compile(r"[^\0-\x7f]{4}")  # how Cyrillic or Chinese looks when read as Windows-1252


def encoding_of(content: bytes) -> str | None:
    from charset_normalizer import from_bytes  # 20 ms, which a command that reads no text should not pay

    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    return min((match.encoding for match in matches), key=_ENCODINGS.index, default=None)


def decode(content: bytes) -> str | None:
    if not (encoding := encoding_of(content)):
        return None
    text = content.decode(encoding).removeprefix("\ufeff")
    return None if encoding == "cp1252" and _OTHER_ALPHABET.search(text) else text


def read_text(path: Path) -> str:
    """Lines end in `\\n`."""
    if not path.is_file():
        raise UniteError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise UniteError(f"{path} is larger than the {MAX_TEXT_BYTES >> 20} MiB that a list may be. Is it a list?")
    text = decode(path.read_bytes())
    if text is None or "\0" in text:
        raise UniteError(f'{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8 (in Excel, "CSV UTF-8").')
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_json(path: Path, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UniteError(f"{path} is not valid JSON: {error}. Repair it, or download it again.") from None

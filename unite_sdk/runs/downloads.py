"""Weights at a URL: fetched once, and saved in settings by their content rather than by the URL's secrets."""

import base64
import hashlib
import re
import shutil
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

from unite_sdk.common.files import cache_folder, replacing, sha256
from unite_sdk.common.urls import escape_credentials, redact_url
from unite_sdk.errors import UniteError

_PIN = "#sha256="
_TIMEOUT_SECONDS = 60


def is_web_url(place: str) -> bool:
    return re.match(r"https?://", place, re.IGNORECASE) is not None


def pinned(url: str) -> str:
    """Safe to save, and the same under a renewed token. `download` takes it in the place of `url`."""
    if redact_url(url) == url or _PIN in url:
        return _with_pin(redact_url(url), url.partition(_PIN)[2])
    downloads = cache_folder() / "downloads"
    path = download(url, downloads)
    name = _with_pin(redact_url(url), sha256(path))
    if not (copy := _place_of(name, downloads)).exists():
        with replacing(copy) as scratch:
            shutil.copyfile(path, scratch)
    return name


def download(url: str, downloads: Path) -> Path:
    path = _place_of(url, downloads)
    if path.exists():
        return path
    address, _, digest = url.partition(_PIN)
    remedy = "Pass their whole URL with `--student-weights`." if digest else "Check the URL."
    with replacing(path) as scratch, scratch.open("wb") as file:
        try:
            with urlopen(_request(address), timeout=_TIMEOUT_SECONDS) as response:
                shutil.copyfileobj(response, file)
                if response.length:
                    raise IncompleteRead(b"")
        except IncompleteRead:
            raise UniteError(f"The download of {redact_url(url)} was cut short. Repeat the command.") from None
        except (HTTPException, ValueError):  # their text quotes the URL
            raise UniteError(f"Cannot download {redact_url(url)}: the URL or its server is faulty. {remedy}") from None
        except OSError as error:
            raise UniteError(f"Cannot download {redact_url(url)}: {error}. {remedy}") from None
        file.flush()
        if digest and sha256(scratch) != digest:
            raise UniteError(f"{redact_url(url)} does not give the weights that the settings name. {remedy}")
    return path


def _with_pin(url: str, digest: str) -> str:
    return f"{url}{_PIN}{digest}" if digest else url


def _place_of(url: str, downloads: Path) -> Path:
    return downloads / hashlib.sha256(url.encode()).hexdigest()[:32]


def _request(url: str) -> Request:
    """urllib would take credentials for a part of the host's name."""
    parts = urlsplit(escape_credentials(url))
    credentials, _, host = parts.netloc.rpartition("@")
    request = Request(parts._replace(netloc=host).geturl(), headers={"User-Agent": "unite-sdk"})
    if credentials:
        pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}")
    return request

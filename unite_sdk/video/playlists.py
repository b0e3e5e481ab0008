"""Fetch the parts of an HLS stream over HTTPS. FFmpeg would forget, after the first, which certificates to trust."""

import base64
import io
import re
import ssl
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.parse import unquote_to_bytes, urljoin, urlsplit

_LARGEST_PART = 200 << 20
_LINK = re.compile(r'^[^#\s].*|(?<=URI=")[^"]+', re.MULTILINE)


class PartFetcher:
    """For PyAV's `io_open`. `tls` is what `tls_options` found."""

    def __init__(self, url: str, tls: Mapping[str, str], timeout: float) -> None:
        context = ssl.create_default_context(cafile=tls.get("ca_file"))
        context.check_hostname = "verifyhost" not in tls
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        handlers = urllib.request.HTTPSHandler(context=context), urllib.request.HTTPCookieProcessor()
        self._opener = urllib.request.build_opener(*handlers)
        self._timeout = timeout
        credentials, _, self._host = urlsplit(url).netloc.rpartition("@")
        self._authorization = base64.b64encode(unquote_to_bytes(credentials)).decode()

    def __call__(self, url: str, flags: int, options: Mapping[str, str]) -> io.BytesIO:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https"):
            raise ValueError("its playlist is encrypted, or names something that is not on the web")
        host = parts.netloc.rpartition("@")[2]
        request = urllib.request.Request(parts._replace(netloc=host).geturl())
        if self._authorization and (parts.scheme, host) == ("https", self._host):
            request.add_unredirected_header("Authorization", f"Basic {self._authorization}")
        if "end_offset" in options:
            request.add_header("Range", f"bytes={options.get('offset', 0)}-{int(options['end_offset']) - 1}")
        try:
            with self._opener.open(request, timeout=self._timeout) as answer:
                content = answer.read(_LARGEST_PART)
        except HTTPError as error:
            raise ValueError(f"the server answered {error.code}") from None
        except (URLError, HTTPException) as error:  # their own text may quote the URL
            raise ValueError(getattr(error.__context__, "strerror", None) or "the connection failed") from None
        if content.startswith(b"#EXTM3U") and answer.url != request.full_url:  # FFmpeg knows only the old place
            content = _LINK.sub(lambda link: urljoin(answer.url, link[0]), content.decode()).encode()
        return io.BytesIO(content)

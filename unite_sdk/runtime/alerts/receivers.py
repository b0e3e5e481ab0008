"""What a receiver of alerts must offer, and how its URL is read."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol
from urllib.parse import SplitResult, unquote, urlsplit

from unite_sdk.common.urls import escape_credentials, redact_url
from unite_sdk.errors import UsageError

TIMEOUT_SECONDS = 10


class Unreachable(Exception):
    """The alert is worth sending again. The message holds no secret."""


class Refused(Exception):
    """The receiver will never take this alert, and it must not hold up the others."""


@dataclass(frozen=True)
class Address:
    name: str
    """Safe to print."""
    url: SplitResult = field(repr=False)
    """Without the credentials."""
    user: str | None
    password: str | None = field(repr=False)

    @classmethod
    def of(cls, given: str, flag: str, schemes: tuple[str, str]) -> "Address":
        try:
            url = urlsplit(escape_credentials(given.strip()), allow_fragments=False)
            is_sound = url.scheme in schemes and url.hostname and url.hostname.encode("idna") and url.port != 0
        except ValueError:
            is_sound = False
        if not is_sound:
            raise UsageError(f"`{flag}` needs a URL that starts with {schemes[0]}:// or {schemes[1]}://, and a host.")
        user, password = (unquote(part) if part else None for part in (url.username, url.password))
        return cls(redact_url(given.strip()), url._replace(netloc=url.netloc.rpartition("@")[2]), user, password)


class Receiver(Protocol):
    kind: str
    address: Address

    def send(self, body: str) -> None:
        """Returns once the receiver has acknowledged it. Raises `Unreachable` or `Refused`."""

    def close(self) -> None: ...


def tls_context(ca_file: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if ca_file:
        context.load_verify_locations(ca_file)
    return context


def reason_for(error: BaseException) -> str:
    """The system's own words for the failure's root. A client's would quote the URL."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted ({cause.verify_message.rstrip('.')}); name it with `--ca-file`"
        if isinstance(cause, TimeoutError):
            return f"no answer in {TIMEOUT_SECONDS} s"
        if isinstance(cause, OSError) and cause.strerror:
            return cause.strerror
        cause = cause.__cause__ or cause.__context__
    return "the connection failed"

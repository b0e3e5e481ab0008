"""Which certificates FFmpeg is to trust for a stream."""

import socket
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

_TLS_PORTS = {"https": 443, "rtmps": 443, "rtsps": 322, "tls": None}
_TIMEOUT_SECONDS = 5


def tls_options(url: str, ca_file: Path | None) -> dict[str, str]:
    """A handshake of our own comes first, since FFmpeg calls every fault of a certificate an input/output error."""
    # PyAV's FFmpeg looks for the system's roots where its build machine kept them.
    system = ssl.get_default_verify_paths().cafile
    options = {"tls_verify": "1"} | ({"ca_file": system} if system else {})
    parts = urlsplit(url)
    if parts.scheme not in _TLS_PORTS or not parts.hostname:
        return options  # it may still be redirected
    address = parts.hostname, parts.port or _TLS_PORTS[parts.scheme] or 0
    refusals = []
    for roots in [ca_file, None] if ca_file else [None]:
        try:
            return options | _own_options(address, roots)
        except ssl.SSLCertVerificationError as refusal:
            refusals.append(refusal.verify_message.rstrip("."))
        except OSError:  # FFmpeg will say what is wrong, or get through by a proxy
            return options | ({"ca_file": str(ca_file)} if ca_file else {})
    raise ValueError(f"its certificate is not trusted ({refusals[0]}). Name the camera's own with `--ca-file`")


def _own_options(address: tuple[str, int], roots: Path | None) -> dict[str, str]:
    """A camera's own certificate proves who it is, though it seldom names the address at which it is found."""
    if not roots:
        _handshake(address, None, checks_name=True)
        return {}
    certificate, details = _handshake(address, roots, checks_name=False)
    if "".join(ssl.DER_cert_to_PEM_cert(certificate).split()) not in "".join(roots.read_text("latin-1").split()):
        _handshake(address, roots, checks_name=True)  # an authority vouches for it, but only under its name
        return {"ca_file": str(roots)}
    names = [name for kind, name in details.get("subjectAltName", ()) if kind in ("DNS", "IP Address")]
    names += [name for part in details["subject"] for kind, name in part if kind == "commonName"]
    return {"ca_file": str(roots), "verifyhost": names[0] if names else address[0]}


def _handshake(address: tuple[str, int], roots: Path | None, checks_name: bool) -> tuple[bytes, dict[str, Any]]:
    context = ssl.create_default_context(cafile=roots)
    context.check_hostname = checks_name
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # FFmpeg is not so strict, and few cameras would pass
    with (
        socket.create_connection(address, _TIMEOUT_SECONDS) as connection,
        context.wrap_socket(connection, server_hostname=address[0]) as secure,
    ):
        return secure.getpeercert(binary_form=True) or b"", secure.getpeercert() or {}

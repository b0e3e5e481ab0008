"""Who may ask a server of ours: anyone on this machine, or anyone who has its key."""

import hmac
import ipaddress
import os
import socket
from collections.abc import Mapping
from urllib.parse import urlsplit

from unite_sdk.errors import UniteError, UsageError


def listen(host: str, port: int, api_key: str | None, port_flag: str) -> socket.socket:
    if not api_key and not _is_loopback(host):
        raise UsageError(f"Others can reach {host or 'that address'}, so it needs a key. Set UNITE_API_KEY.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise UniteError(f"Cannot listen on {host}:{port}: {reason}. Change `{port_flag}`.") from None


def address_of(host: str, listener: socket.socket) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def objection(headers: Mapping[str, str], api_key: str | None, is_public: bool) -> tuple[int, str] | None:
    """The status and the reason with which to refuse a request. The headers' names are in lower case."""
    if api_key:
        given = headers.get("x-api-key") or headers.get("authorization", "").partition(" ")[2]
        if is_public or hmac.compare_digest(given.encode("latin-1"), api_key.encode()):
            return None
        return 401, "That API key is wrong." if given else "Send the API key as `Authorization: Bearer KEY`."
    # With no key, a page on another site could reach this server through the user's own browser.
    places = f"//{headers.get('host', 'localhost')}", headers.get("origin", "//localhost")
    if all(_is_loopback(_host_of(place)) for place in places):
        return None
    return 403, "Without an API key, this server answers only as localhost."


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""

"""URLs as people type them, and as they may be shown or saved: without passwords and keys."""

import re
from urllib.parse import quote

SCHEME = re.compile(r"[a-z][a-z0-9+]*://", re.IGNORECASE)
_HIDDEN = "***"

_ANY_SCHEME = r"(?:\b[a-z][a-z0-9+]*://|\b(?:rt[sm]ps?|https?|srt|udp):/)"  # `Path` drops one of the slashes
_HOST = r"(?:[\w.-]*|\[[\w:.%]+\])(?::\d+)?"
_SURELY_A_HOST = r"(?:(?:\d+\.\d+\.\d+\.\d+|localhost|\[[\w:.%]+\])(?::\d+)?|[\w.-]+:\d+)"
# Patterns are compiled when first used, since every command imports this.
_SIGNS_OF_A_URL = rf"""(?ix) {_ANY_SCHEME}
    | :.*@
    | @[\w.-]+[/?]
    | (?:^/*|@){_SURELY_A_HOST}(?:[/?]|$)
    | ^[\w-][\w.-]*\.[a-z]{{2,}}[/?]
    | [?&]\w+=
    | (?:password|pwd|token|key)="""
_URL_IN_TEXT = rf"""(?ix)
    (?: {_ANY_SCHEME} (?:[^\s:]*:(?:(?!{_ANY_SCHEME}).)*@)?  # a password may hold spaces
    | (?<!\S) [^\s:/]+:\S+@ (?={_SURELY_A_HOST})
    | (?<!\S) [^\s:/]+:[^\s/]\S*@ (?=[\w.-]+/)
    | (?<!\S) {_SURELY_A_HOST} (?=/\S*\?|\?) )
    \S*? (?=[.,:)'"`]*(?:\s|$))"""
# A key can look like anything, so a path is shown only where it is made of these words and a few other characters.
_PLAIN_WORDS = r"""(?ix)
    [\w.-]+\.(?:pth?|bin|ckpt|safetensors)$ | \.(?:m3u8|mp4|mkv|flv|sdp|amp|cgi|ts)$ | [_.-]
    | axis | camera | cam | channels? | cgi-bin | download | feed | h26[45] | index | live | main | media | mjpe?g
    | models? | onvif | playlist | preview | profile | realmonitor | releases | resolve | streaming | stream | sub
    | unicast | video | weights"""
_TOO_SHORT_FOR_A_KEY = 4
# The settings by which a recorder tells its cameras apart.
_CAMERA_CHOICE = r"""(?ix) (?<=[/?&;_])
    (cam(?:era)?(?:_?id)? | ch(?:an(?:nel)?|n)?(?:_?(?:id|no))? | monitor | profile | src | stream | subtype)
    = (\d{1,4}(?![^\W_]) | [\w-]+(?=[&;]|$))"""


def looks_like_url(text: str) -> bool:
    """Also with its scheme missing or mistyped."""
    is_surely_path = re.match(r"(?:~|\.*)/[^/]", text) and ":/" not in text
    return not is_surely_path and re.search(_SIGNS_OF_A_URL, text) is not None


def redact_url(url: str) -> str:
    """The scheme, the host, as much of the path as cannot be a key, and the choice of a camera."""
    scheme, credentials, place = _parts(url)
    host, path = _host_and_path(place)
    if not re.fullmatch(_SURELY_A_HOST if _starts_with_host(credentials) else _HOST, host, re.IGNORECASE):
        return scheme + _HIDDEN
    parts = re.split(r"[?#;&]|[^/?#;&]*=", path)[0].split("/")
    shown = scheme + host + "/".join(part if _is_plain(part) else _HIDDEN for part in parts)
    choices = [f"{name}={value}" for name, value in re.findall(_CAMERA_CHOICE, path) if _is_plain(value)]
    return f"{shown}?{'&'.join(choices)}" if choices else shown


def redact(text: str) -> str:
    """`text`, with every URL in it redacted."""
    return re.sub(_URL_IN_TEXT, lambda url: redact_url(url[0]), text)


def escape_credentials(url: str) -> str:
    """Percent-encode a password, since a reader would end the host's name at its first `/`, `?` or `#`."""
    scheme, credentials, place = _parts(url)
    is_surely_password = re.fullmatch(_SURELY_A_HOST, _host_and_path(place)[0]) and not re.search("=|:/", credentials)
    if ":" not in credentials or (_starts_with_host(credentials) and not is_surely_password):
        return url
    return f"{scheme}{quote(credentials, safe='%:', errors='surrogateescape')}@{place}"


def _parts(url: str) -> tuple[str, str, str]:
    """A password may hold any character, so all up to the last @ counts as credentials."""
    found = re.match(_ANY_SCHEME, url, re.IGNORECASE)
    scheme = found[0] if found else ""
    credentials, _, place = url.removeprefix(scheme).rpartition("@")
    return scheme, credentials, place


def _host_and_path(place: str) -> tuple[str, str]:
    host = re.split("[/?#]", place)[0]
    return host, place.removeprefix(host)


def _starts_with_host(credentials: str) -> bool:
    """Whether the last @ could belong to a path or a query, since what comes before it starts as a URL should."""
    authority, path = _host_and_path(credentials)
    return bool(path) and re.fullmatch(_HOST, authority.rpartition("@")[2]) is not None


def _is_plain(part: str) -> bool:
    return len(re.sub(_PLAIN_WORDS, "", part)) <= _TOO_SHORT_FOR_A_KEY

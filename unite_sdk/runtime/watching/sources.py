"""From what the user names to the sources that are watched."""

import ssl
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from unite_sdk.common.files import StrPath
from unite_sdk.datasets.folders import videos_in_tree
from unite_sdk.errors import UsageError
from unite_sdk.video.identity import Video
from unite_sdk.video.streams import Source

if TYPE_CHECKING:
    from unite_sdk.runtime.watching.site import Site

Sources = StrPath | int | Iterable[StrPath | int] | Mapping[str, StrPath | int]


def open_site(path: StrPath | None) -> "Site | None":
    if path is None:
        return None
    from unite_sdk.runtime.watching.site import Site  # YAML, which other commands should not wait for

    return Site(Path(path).expanduser())


def find_sources(sources: Sources, site: "Site | None" = None, ca_file: StrPath | None = None) -> list[Source]:
    given = [sources] if isinstance(sources, str | PathLike | int) else sources
    named = given.items() if isinstance(given, Mapping) else [(None, place) for place in given]
    found = [Source.of(str(place) if isinstance(place, int) else fspath(place), name) for name, place in named]
    if site:
        found = [*site.sources, *found]
    if ca_file:
        trusted = Path(ca_file).expanduser()
        found = [source if source.ca_file else replace(source, ca_file=trusted) for source in found]
        _check(trusted)
    for source in site.sources if site else []:
        if source.ca_file:
            _check(source.ca_file)
    return _told_apart([each for source in found for each in _expanded(source)])


def _check(ca_file: Path) -> None:
    """FFmpeg would only say that the connection failed."""
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(ca_file)
    except ssl.SSLError:
        remedy = "Convert it with `openssl x509 -in FILE -out camera.pem`."
        raise UsageError(f"{ca_file} holds no certificate in PEM form. {remedy}") from None
    except OSError as error:
        raise UsageError(f"Cannot read the certificate {ca_file}: {error.strerror}. Check the path.") from None


def _expanded(source: Source) -> list[Source]:
    """A folder stands for the videos in it."""
    place = source.place
    videos = videos_in_tree(place.path) if isinstance(place, Video) and place.path.is_dir() else []
    return [replace(source, name=str(video), place=video) for video in videos if video != place] or [source]


def _told_apart(sources: Sequence[Source]) -> list[Source]:
    """Streams that differ only in what their names hide are numbered."""
    seen = Counter[str]()
    distinct = []
    for source in sources:
        seen[source.name] += 1
        is_repeat = seen[source.name] > 1 and isinstance(source.place, str)
        distinct.append(replace(source, name=f"{source.name} ({seen[source.name]})") if is_repeat else source)
    return distinct

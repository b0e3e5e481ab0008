"""What a list's headings mean."""

import re
from typing import NamedTuple

from unite_sdk.datasets.tables import Table, heading_key, words_of
from unite_sdk.errors import UniteError

# For each field, groups of headings from the surest to the least sure.
_FIELDS = {
    "path": (
        "path",
        "video file filename filepath videopath clip",
        "videofile videofilename videoname clipfile clipname clippath relativepath framedir",
        "videoid clipid youtubeid recording",
        "id name",
    ),
    "label": (
        "label",
        "class classname action category",
        "labels labelname actionname actionlabel actionclass classlabel tag choice activity behavior behaviour event",
        "labelid labelindex classid classindex actionid",
    ),
    "verb": ("verb",),
    "noun": ("noun",),
}
_EDGES = {
    "start": "start started starting begin beginning onset from first in t0",
    "end": "end ended ending stop finish offset to until last out t1",
    "duration": "duration dur length len",
}
_UNITS = {
    "seconds": "s sec secs second seconds",
    "milliseconds": "ms msec millis millisecond milliseconds",
    "minutes": "min mins minute minutes",
    "frames": "frame frames",
}
_OTHER_WORDS = {
    "filler": "t ts time timestamp at of point clip segment action event",
    "count": "index idx number no id",
}
_MEANINGS = {word: meaning for meaning, words in (_EDGES | _UNITS | _OTHER_WORDS).items() for word in words.split()}
_WORD = "|".join(sorted(_MEANINGS, key=len, reverse=True))
_CLOCK_FORMAT = re.compile(r"(h+:)?m+:s+([.,]\w+)?")
_ENGLISH_IN = re.compile(r"(?<![a-z])in(?=[ _](s|ms|milli|min|frame))")  # as in `start (in seconds)`
_LONGEST_HEADING = 32

_EDGE_WORDS = re.compile(r"^(start|begin|onset|end(?!o)|stop|finish|offset)|^(from|to|until)$")
_MOMENT_WORDS = re.compile(r"^(time.*|t|secs?|seconds?|ms|frame|segments?|range|interval|span)$")
# Facts about a whole video, or about its labelling.
_METADATA_WORDS = re.compile(
    r"id|index|idx|unnamed|width|height|fps|rate|size|bytes|count|num|total|duration|length|frames|lead|score"
    r"|confidence|weight|annotator|subject|camera|take|fold|split|year|dir"
)


class TimeColumn(NamedTuple):
    position: int
    unit: str | None
    """None where the heading names none."""


def field_column(table: Table, field: str) -> int | None:
    """The column that holds the `path`, `label`, `verb` or `noun`."""
    for group in _FIELDS[field]:
        matches = [index for index, heading in enumerate(table.headings) if heading in group.split()]
        if len(matches) > 1:
            raise _several(table, field, matches)
        if matches:
            return matches[0]
    return None


def fields_named(cells: list[str]) -> set[str]:
    """The fields that these cells would name as a header."""
    keys = set(map(heading_key, cells))
    fields = {field for field, groups in _FIELDS.items() if keys & set(" ".join(groups).split())}
    return fields | {meaning[0] for meaning in map(_time_meaning, cells) if meaning}


def time_columns(table: Table) -> dict[str, TimeColumn]:
    """The columns of the `start`, `end` and `duration`, as far as there are any. Times win over frame numbers."""
    found: dict[str, list[TimeColumn]] = {}
    for position, cell in enumerate(table.header):
        is_unclear = "offset" in cell.lower() and "onset" not in "".join(table.headings)  # alone, it may be a start
        if (meaning := _time_meaning(cell)) and not is_unclear:
            found.setdefault(meaning[0], []).append(TimeColumn(position, meaning[1]))
    if "start" not in found or "end" in found:  # then it is the whole video's length, or adds nothing
        found.pop("duration", None)

    columns = {}
    for edge, options in found.items():
        options = [option for option in options if option.unit != "frames"] or options
        options = [option for option in options if table.headings[option.position] == edge] or options
        if len({option.unit for option in options}) < len(options):
            raise _several(table, edge, [option.position for option in options])
        columns[edge] = options[0]
    return columns


def may_hold_times(heading: str) -> bool:
    if names_an_edge(heading) or heading_key(heading) in ("frameid", "frameidx", "frameindex"):
        return True
    return any(map(_MOMENT_WORDS.match, words_of(heading))) and not is_metadata(heading)


def names_an_edge(heading: str) -> bool:
    return any(map(_EDGE_WORDS.match, words_of(heading)))


def names_a_duration(heading: str) -> bool:
    return any(_MEANINGS.get(word) == "duration" for word in words_of(heading))


def is_metadata(heading: str) -> bool:
    return any(map(_METADATA_WORDS.fullmatch, words_of(heading)))


def _time_meaning(cell: str) -> tuple[str, str | None] | None:
    """The edge and the unit of a heading such as `start_sec`, `EndFrame` or `Duration [ms]`."""
    squashed = re.sub(r"[\W_]", "", _ENGLISH_IN.sub("", _CLOCK_FORMAT.sub("", cell[: 2 * _LONGEST_HEADING].casefold())))
    meanings = set()
    while squashed:
        # The longest first word after which the rest is known too: `tstart` is not `ts` and `tart`.
        if len(squashed) > _LONGEST_HEADING or not (match := re.fullmatch(f"({_WORD})((?:{_WORD})*)", squashed)):
            return None
        meanings.add(_MEANINGS[match[1]])
        squashed = match[2]
    edges = meanings & _EDGES.keys()
    units = meanings & _UNITS.keys()
    if len(edges) != 1 or len(units) > 1 or ("count" in meanings and units != {"frames"}):
        return None
    return edges.pop(), units.pop() if units else None


def _several(table: Table, field: str, positions: list[int]) -> UniteError:
    headings = " and ".join(repr(table.header[position]) for position in positions)
    return UniteError(f"{table.path}: several columns could be the {field}: {headings}. Keep one.")

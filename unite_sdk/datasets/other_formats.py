"""Annotation formats that are known but not read. Each gets a message that names it."""

import re
from pathlib import Path

from unite_sdk.datasets.tables import sample_of
from unite_sdk.datasets.text import read_text
from unite_sdk.errors import UniteError

_CONVERT = "Convert it to a CSV file with the columns path, label, and optionally start and end."
_SAVE = 'Save its sheet as CSV (in Excel, "CSV UTF-8"), and name that file.'
_BY_SUFFIX = {
    ".xlsx .xlsm .xlsb .xls": ("an Excel workbook", _SAVE),
    ".ods": ("an OpenDocument spreadsheet", _SAVE),
    ".numbers": ("a Numbers spreadsheet", _SAVE),
    ".docx .doc .odt .rtf .pdf": ("a formatted document", "Save it as plain text or CSV."),
    ".zip .rar .7z .tar .gz .tgz": ("an archive", "Unpack it, and name a folder or a list from it."),
    ".parquet": ("a Parquet table", _CONVERT),
    ".pkl .pickle": ("a Python pickle", _CONVERT),
    ".mat": ("a MATLAB file", _CONVERT),
    ".h5 .hdf5": ("an HDF5 file", _CONVERT),
    ".jsonl .ndjson": ("a JSON Lines file", _CONVERT),
    ".srt .vtt": ("a subtitle file", _CONVERT),
    ".pbtxt": ("a TensorFlow label map, such as AVA's", "Write `NUMBER NAME` lines instead."),
    ".boris": ("a BORIS project", f"Export its aggregated events. {_CONVERT}"),
    ".eaf": ("an ELAN file", "Export it as tab-delimited text, and head the columns path, label, start and end."),
    ".anvil": ("an ANVIL file", _CONVERT),
    ".xml": ("an XML file", _CONVERT),
}
_FRACTION = r"[01]?\.\d+"
# Each pattern is tried at the start of the file. The first that fits wins.
_BY_CONTENT = {
    r"\s*<.*<annotations>|\s*<annotations>": (
        "CVAT's XML",
        "It labels objects, not clips. Export or write a CSV file with the columns path, label, start_frame and "
        "end_frame instead; for hand boxes, export COCO 1.0.",
    ),
    r"\s*(<\?.*)?<annotation[ >]": ("Pascal VOC's XML", _CONVERT),
    r'\s*\{.*"(_via_|vid_list)|# Exported using VGG': ("a VGG Image Annotator (VIA) export", _CONVERT),
    r'\s*\{(?!.*"database").*"(images|categories)"\s*:': ("COCO's JSON, which labels objects in pictures", _CONVERT),
    r'\s*\{.*"(video_uid|clip_uid)"': ("Ego4D's JSON", _CONVERT),
    r'\s*\[.*"annotations"\s*:.*"result"\s*:': ("Label Studio's full JSON", "Export CSV or JSON-MIN instead."),
    r'.*"(ranges|timelinelabels|sequence)"+\s*:': ("a Label Studio export of timelines or boxes", _CONVERT),
    r"id,subject,scene,": ("Charades' CSV, which gives a video several actions at once", _CONVERT),
    r"\w+ [\d.]+ [\d.]+##": ("a Charades-STA list of sentences", _CONVERT),
    r"\W?Observation id\b": ("a BORIS export", _CONVERT),
    rf"[\w-]+,\d+(,{_FRACTION}){{4}},\d+": ("AVA's CSV, which labels people in single frames", _CONVERT),
    rf"\d+( {_FRACTION}){{4}}\s": ("a YOLO label file", _CONVERT),
    r"\d+, ?-?\d+(, ?-?[\d.]+){7,8}\s": ("a MOTChallenge file of tracks", _CONVERT),
    r"video_(validation|test)_\d{7} +[\d.]+ +[\d.]+ *\n": ("one of THUMOS's lists for a single class", _CONVERT),
}
_TEXT_SUFFIXES = {".xml"}


def is_other_format(path: Path) -> bool:
    return _by_suffix(path) is not None


def read_annotations(path: Path, conversion: str = _CONVERT) -> str:
    """The file's text, unless it is in a format that is known and not read. `conversion` says what to make of it."""
    known = _by_suffix(path)
    if known and path.suffix.lower() not in _TEXT_SUFFIXES:
        raise _not_read(path, *known, conversion)
    text = read_text(path)
    sample = sample_of(text)
    fitting = (found for pattern, found in _BY_CONTENT.items() if re.match(pattern, sample, re.DOTALL))
    if known := next(fitting, known):
        raise _not_read(path, *known, conversion)
    return text


def _by_suffix(path: Path) -> tuple[str, str] | None:
    return next((known for suffixes, known in _BY_SUFFIX.items() if path.suffix.lower() in suffixes.split()), None)


def _not_read(path: Path, name: str, remedy: str, conversion: str) -> UniteError:
    return UniteError(f"{path} is {name}, and cannot be used as it is. {remedy.replace(_CONVERT, conversion)}")

import json

import pytest

from unite_sdk.errors import UniteError
from unite_sdk.methods.unite.presets import resolve_config
from unite_sdk.runs import claim
from unite_sdk.runs.inputs import read_inputs

FINGERPRINT = "5e" * 32
RECORD = {"source": "/videos/day", "target": "/videos/night", "fingerprint": FINGERPRINT}


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"[1, 2]",
        b"\xff\xfe\xfd",
        b"[" * 5000,
        b'{"source": "en", "target": "fr"}',
        b'{"source": "en", "target": "fr", "fingerprint": "v2"}',
        json.dumps(RECORD | {"target": 3}).encode(),
        json.dumps(RECORD).encode()[:-9],
    ],
    ids=range(8),
)
def test_someone_elses_data_file_does_not_make_a_run(tmp_path, content):
    files = {"data.json": content, "config.yaml": b"mine", "notes.0123abcd.partial": b"mine"}
    for name, value in files.items():
        (tmp_path / name).write_bytes(value)
    assert read_inputs(tmp_path) == {}
    with pytest.raises(UniteError, match="is not a run"), claim.claimed(tmp_path, resolve_config("cpu", False)):
        pass
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


@pytest.mark.parametrize("record", [RECORD, RECORD | {"frames": "/rgb", "boxes": "/boxes.csv"}])
def test_a_stored_run_is_taken_up_again(tmp_path, record):
    (tmp_path / "data.json").write_text(json.dumps(record, indent=2))
    (tmp_path / "report.json").write_text("{}")
    (tmp_path / "config.yaml").write_text("preset: cpu")
    with claim.claimed(tmp_path, resolve_config("cpu", False)):
        claim.record_inputs(tmp_path, resolve_config("cpu", False), {}, FINGERPRINT)
    assert read_inputs(tmp_path) == record


def test_a_place_is_a_path_or_several(tmp_path):
    places = {"source": [tmp_path / "a", tmp_path / "b"], "target": tmp_path / "c", "boxes": None}
    claim.record_inputs(tmp_path, resolve_config("cpu", False), places, FINGERPRINT)
    assert read_inputs(tmp_path) == {
        "source": [f"{tmp_path}/a", f"{tmp_path}/b"],
        "target": f"{tmp_path}/c",
        "fingerprint": FINGERPRINT,
    }

"""The files in stored/ are as a release wrote them. They never change, and every later release must open them whole."""

import json
from pathlib import Path

import trtkit
from trtkit import files
from trtkit.engine import record

STORED = Path(__file__).with_name("stored")


def content(path):
    return {key: value for key, value in json.loads(path.read_bytes()).items() if key != "version"}


def holds(read, stored):
    """A later release may add keys."""
    if isinstance(stored, dict):
        return all(key in read and holds(read[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


def test_an_engine_record_of_version_1(tmp_path):
    (engine := tmp_path / "a.engine").write_bytes(b"any content")
    stored = content(STORED / "engine-1.json") | {"engine_sha256": files.digest(engine)}
    record.path_beside(engine).write_text(json.dumps(stored | {"version": 1}))
    found, findings = record.read(engine)
    assert not findings and holds(found.to_dict(), stored)


def test_a_snapshot_of_version_1(tmp_path):
    trtkit.doctor(snapshot=STORED / "snapshot-1.json", save=tmp_path / "again.json")
    again, stored = map(content, (tmp_path / "again.json", STORED / "snapshot-1.json"))
    assert holds(again, stored)


def test_a_profile_of_version_1():
    stored = content(STORED / "profile-1.json")
    del stored["findings"]  # these are judged afresh
    assert holds(json.loads(json.dumps(trtkit.profile(STORED / "profile-1.json").to_dict())), stored)

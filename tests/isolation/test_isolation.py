import os
import time
from pathlib import Path

import psutil
import pytest

from tests.support.helpers import LFS_POINTER, fails
from trtkit import files
from trtkit.files import read_text
from trtkit.isolation import process


def gone(pid):
    for _ in range(100):
        if not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
            return True
        time.sleep(0.02)
    return False


def test_a_result_comes_back_apart_from_the_log():
    outcome = process.run("tests.support.jobs:echo", {"value": {"名": [1, 2]}})
    assert (outcome.status, outcome.value) == ("ok", {"名": [1, 2]})
    assert "noise" in outcome.log


def test_a_crash_is_a_value():
    outcome = process.run("tests.support.jobs:segfault")
    assert (outcome.status, outcome.signal, outcome.stage) == ("crashed", "SIGSEGV", "parse")
    with fails("native-crash", "SIGSEGV", "node `n`"):
        outcome.require("the parser")


@pytest.mark.parametrize(
    ("job", "code", "text"),
    [
        ("refuse", "profile-missing", "no shapes"),
        ("blunder", "child-failed", "KeyError"),
        ("leave", "child-failed", "3"),
    ],
)
def test_failures_keep_their_cause(job, code, text):
    with fails(code, text):
        process.run(f"tests.support.jobs:{job}").require("it")


def test_a_timeout_leaves_no_descendant_and_no_temporary_file(tmp_path):
    outcome = process.run("tests.support.jobs:linger", {"note": tmp_path / "note"}, timeout=3)
    pid, folder = (tmp_path / "note").read_text().split(" ", 1)
    assert (outcome.status, outcome.stage) == ("timeout", "build")
    assert gone(int(pid))
    assert not Path(folder).exists()


def test_ctrl_c_stops_the_child(tmp_path):
    def interrupt(step):
        if step.stage == "build":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        process.run("tests.support.jobs:linger", {"note": tmp_path / "note"}, progress=interrupt)
    assert gone(int((tmp_path / "note").read_text().split()[0]))
    assert not psutil.Process().children()


def test_a_missing_interpreter_is_named():
    with fails("python-unusable", "no-such-python"):
        process.run("tests.support.jobs:echo", python="no-such-python")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), files.replacing(tmp_path / "a") as scratch:
        scratch.write_text("ne")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_recognised_under_another_name(tmp_path, link):
    (tmp_path / "a").write_text("x")
    link(tmp_path / "a", tmp_path / "b")
    with fails("output-overwrites-input"):
        files.check_output(tmp_path / "b", [tmp_path / "a"])


def test_unwritable_outputs_are_named(tmp_path):
    (tmp_path / "file").write_text("x")
    for path in (tmp_path, tmp_path / "file" / "below", tmp_path / ("n" * 300)):
        with fails("output-unwritable"):
            files.check_output(path)


@pytest.mark.parametrize(
    ("content", "code"),
    [(b"", "onnx-invalid"), (LFS_POINTER, "git-lfs-pointer"), (b"\n<!DOCTYPE html><html>", "onnx-invalid")],
)
def test_files_that_stand_in_for_the_real_one(tmp_path, content, code):
    (tmp_path / "m").write_bytes(content)
    with fails(code):
        files.readable(tmp_path / "m", "onnx-invalid")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("人\n自行车\ncar", name) for name in ("utf-8", "utf-8-sig", "utf-16", "gbk")]
    + [("café\nvélo\npiéton", "cp1252"), ("vélo\npiéton", "cp1252"), ("person\ncar", "utf-16-le")],
)
def test_text_in_any_usual_encoding(tmp_path, text, encoding):
    (tmp_path / "names").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "names") == text

import io
import json
import sys
import threading
import time

import pytest

import trtkit
from tests.support import models
from trtkit.isolation import process, progress_line
from trtkit.isolation.progress import counted, reporting

CELL = """
import time
from trtkit.isolation.progress import reporting
with reporting("quick") as reporter:
    reporter.step("unseen")
with reporting("triage") as reporter:
    for step in (("reproduce", ""), ("reduce", "<12> nodes left")):
        reporter.step(*step)
        time.sleep(0.8)
"""


def stderr(monkeypatch, *, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    return stream


@pytest.mark.parametrize("terminal", [True, False])
def test_a_terminal_shows_the_stage_and_a_log_stays_quiet_for_short_work(monkeypatch, terminal):
    stream = stderr(monkeypatch, terminal=terminal)
    with progress_line.in_command(), reporting("deploy", stages=["lint", "build"]) as reporter:
        reporter.step("build", "tactics \x1b[2J", 0.5)
        time.sleep(1.6)  # the work is silent, and the clock goes on
    shown = stream.getvalue()
    assert (r"[0:01] deploy: step 2 of 2, building the engine: tactics \x1b[2J (50%)" in shown) == terminal
    assert bool(shown) == terminal and not shown.rstrip("\r").rpartition("\r")[2].strip()


@pytest.mark.parametrize("command", [True, False])
def test_only_a_command_writes_progress_to_a_log(monkeypatch, command):
    stream = stderr(monkeypatch, terminal=False)
    monkeypatch.setattr(progress_line, "_LOG_SECONDS", 0.0)
    with progress_line.in_command() if command else reporting("outer"), reporting("build") as reporter:
        reporter.step("parse")
    assert ("[0:00] build: parsing the model\n" in stream.getvalue()) == bool(stream.getvalue()) == command


def test_a_callback_or_another_thread_shows_nothing(monkeypatch):
    def work(callback=None):
        with reporting("outer", callback), reporting("inner") as reporter:
            reporter.step("parse")
            time.sleep(0.6)

    stream = stderr(monkeypatch, terminal=True)
    work(lambda step: None)
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert stream.getvalue() == ""


def test_nested_work_and_children_are_details_of_the_stage():
    steps = []
    with reporting("deploy", steps.append) as outer:
        outer.step("build")
        with reporting("build") as inner:
            inner.step("parse", "node `a`", 0.25)
        outer.step("check")
        process.run("trtkit.isolation.job:stage", {"name": "load"})
    told = [(step.stage, step.detail, step.fraction) for step in steps]
    assert ("build", "parsing the model: node `a`", 0.25) in told and told[-1] == ("check", "loading the model", None)


def test_counts_are_thinned_but_the_last_is_kept():
    steps = []
    with reporting("evaluate", steps.append) as reporter:
        for done in range(1, 1001):
            reporter.step("scoring", "", done / 1000)
    assert len(steps) < 50 and (steps[0].fraction, steps[-1].fraction) == (0.001, 1)


@pytest.mark.parametrize(("total", "text"), [(3, "detect: image 3 of 3 (100%)"), (None, "detect: image 3")])
def test_items_are_counted_for_a_command_but_not_over_a_scripts_own_output(monkeypatch, total, text):
    def slowly():
        return counted("detect", (time.sleep(0.3) or item for item in "abc"), "image", lambda: total)

    stream = stderr(monkeypatch, terminal=True)
    assert list(slowly()) == ["a", "b", "c"] and stream.getvalue() == ""
    with progress_line.in_command():
        assert list(slowly()) == ["a", "b", "c"]
    assert text in stream.getvalue()


def test_export_and_profile_name_their_stages():
    torch, steps = pytest.importorskip("torch"), []
    trtkit.export(torch.nn.Linear(4, 2), example=torch.rand(1, 4), exporter="torchscript", progress=steps.append)
    trtkit.profile(models.conv(), runs=1, progress=steps.append)
    assert list(dict.fromkeys(step.stage for step in steps)) == ["export", "verify", "load", "timing each layer"]


def test_a_notebook_shows_each_step_and_saves_nothing():
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    messages = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, cell, index):
            messages.append(json.dumps(message["content"].get("data")))
            return super().process_message(message, cell, index)

    book = Client(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])).execute()
    assert any("reproducing the failure" in message for message in messages)
    assert any("&lt;12&gt;" in message for message in messages)
    assert not any("unseen" in message or "widget" in message for message in messages)
    assert [output.data for output in book.cells[0].outputs] == [{"text/html": "", "text/plain": ""}]

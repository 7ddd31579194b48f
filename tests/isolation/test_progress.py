import io
import json
import sys
import time

import pytest

from trtkit.isolation.progress import Progress, progress_bar

CELL = """
import time
from trtkit.isolation.progress import Progress, in_notebook, progress_bar
assert in_notebook()
with progress_bar() as show:
    for step in (Progress("reproduce", "", None, 1), Progress("reduce", "<12> nodes left", None, 2)):
        time.sleep(0.15)
        show(step)
"""


@pytest.mark.parametrize("terminal", [True, False])
def test_a_terminal_shows_the_stage_and_a_log_stays_quiet_for_short_work(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    with progress_bar() as show:
        time.sleep(0.15)
        show(Progress("build", "tactics \x1b[2J", 0.5, 1))
    assert (r"build 50% tactics \x1b[2J" in stream.getvalue()) == terminal
    assert bool(stream.getvalue()) == terminal


def test_a_notebook_shows_each_step_and_saves_nothing():
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    pytest.importorskip("ipywidgets")
    messages = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, cell, index):
            messages.append(json.dumps(message["content"]))
            return super().process_message(message, cell, index)

    book = Client(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])).execute()
    assert any("reproduce" in message for message in messages)
    assert any("&lt;12&gt;" in message for message in messages)
    assert [output.data for output in book.cells[0].outputs] == [{"text/html": "", "text/plain": ""}]

"""Working in real JupyterLab: recorded results, progress, interrupts, errors and links."""

import re
import shutil
import time

import psutil
import pytest

from tests.support import browser
from tests.support.browser import cell_at, nbformat, open_notebook, write_notebook
from tests.support.helpers import ROOT
from trtkit.course import execute, needs, recordings
from trtkit.cuda.driver import find_gpu

pytestmark = browser.NEEDS_BROWSER
NO_GPU = pytest.mark.skipif(find_gpu() is not None, reason="describes a machine with no GPU")
LESSON = "10_making_it_fast.ipynb"


class Lab:
    def __init__(self, folder, server, page):
        self.folder, self.server, self.page = folder, server, page

    def open(self, name, sources=None):
        if sources:
            write_notebook(self.folder / name, sources)
        open_notebook(self.page, self.server, name)

    def start(self, index):
        """Start one cell, and return its output area."""
        self.page.evaluate(
            """index => {
                jupyterapp.shell.currentWidget.content.activeCellIndex = index;
                window.running = jupyterapp.commands.execute('notebook:run-cell').catch(() => {});
            }""",
            index,
        )
        return cell_at(self.page, index).locator(".jp-OutputArea")

    def finish(self):
        self.page.evaluate("() => window.running")

    def command(self, name):
        self.page.evaluate("async name => { await jupyterapp.commands.execute(name); }", name)

    def outputs(self, index):
        """What the cell holds, as it would be saved."""
        self.page.wait_for_function("() => jupyterapp.shell.currentWidget.sessionContext.kernelDisplayStatus == 'idle'")
        held = "index => jupyterapp.shell.currentWidget.model.cells.get(index).outputs.toJSON()"
        return [nbformat.from_dict(output) for output in self.page.evaluate(held, index)]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", str(ROOT / "trtkit/course/jupyter"))  # as `trtkit course` does
        patch.delenv(needs.STRICT, raising=False)
        with browser.jupyterlab(folder) as server, browser.chromium() as page:
            yield Lab(folder, server, page)


def content(outputs):
    """Pictures, tables and printed text, however Jupyter split the text."""
    text = "".join(output["text"] for output in outputs if output["output_type"] == "stream")
    return text, [output["data"] for output in outputs if "data" in output]


@NO_GPU
def test_run_all_without_a_gpu_keeps_the_recorded_results(lab):
    shutil.copy(ROOT / "notebooks" / LESSON, lab.folder)
    lab.open(LESSON)
    lab.command("notebook:run-all-cells")
    lab.outputs(1)
    lab.command("docmanager:save")

    cells, recorded = execute.code_cells(execute.read(lab.folder / LESSON)), recordings.of_lesson("10")
    assert all(cell.execution_count for cell in cells)
    assert "error" not in {output.output_type for cell in cells for output in cell.outputs}
    kept = 0
    for cell in cells:
        if "gpu" in needs.declared(cell.source) and (recording := recordings.find(recorded, cell.source)).outputs:
            label, *rest = cell.outputs
            assert f"from {recording.machine}" in label.data["text/plain"] and "NVIDIA" in recording.machine
            assert content(rest) == content(recording.outputs)
            kept += 1
    notes = "".join(output.get("data", {}).get("text/plain", "") for cell in cells for output in cell.outputs)
    assert kept >= 5 and notes.count("cannot run here") == 1 and "pip install pycuda" not in notes


def test_a_reopened_lesson_says_what_to_run(lab):
    shutil.copy(ROOT / "notebooks" / LESSON, lab.folder / "reopened.ipynb")
    cells = execute.read(lab.folder / "reopened.ipynb").cells
    code = [index for index, cell in enumerate(cells) if cell.cell_type == "code"]
    on_gpu = next(index for index in code if "gpu" in needs.declared(cells[index].source) and cells[index].outputs)
    exercise = next(index for index in code if "check" in needs.declared(cells[index].source))
    plain = next(index for index in code[1:] if not needs.declared(cells[index].source))
    lab.open("reopened.ipynb")
    for index in (on_gpu, exercise, plain):
        lab.start(index)
        lab.finish()
        shown = str(lab.outputs(index))
        assert "Run All Above" in shown and "not found" not in shown
        assert ("Recorded output" in shown) == (index == on_gpu)


DEPLOY = "import trtkit\ntrtkit.deploy(trtkit.examples.mnist_model(), 'my out')"


@pytest.mark.rtx
def test_progress_appears_within_two_seconds_of_a_cold_start(lab):
    """The least of three tries, since other tests share the processor."""
    waits = []
    while len(waits) < 3 and min(waits, default=2) >= 2:
        lab.open(f"progress{len(waits)}.ipynb", [DEPLOY])
        started = time.monotonic()
        lab.start(0).locator("progress").wait_for()
        waits.append(time.monotonic() - started)
        lab.command("notebook:interrupt-kernel")
        lab.finish()
    assert min(waits) < 2


@pytest.mark.rtx
def test_a_deployment_takes_the_place_of_its_progress_and_links_its_files(lab):
    lab.open("deploy.ipynb", [DEPLOY])
    area = lab.start(0)
    area.get_by_text("deploy: step").wait_for()
    lab.finish()
    area.locator(".verdict").first.wait_for()
    assert not area.locator("progress").count()

    with lab.page.expect_download() as download:
        area.get_by_role("link", name="my out/mnist-fp16.engine").click()
    assert download.value.path().read_bytes() == (lab.folder / "my out/mnist-fp16.engine").read_bytes()
    area.get_by_role("link", name="my out/report.html").click()
    lab.page.frame_locator(".jp-HTMLViewer iframe").get_by_text("Deploying mnist.onnx").wait_for()


def children_of_kernels():
    kernels = [process for process in psutil.Process().children(recursive=True) if is_running(process, "ipykernel")]
    return [child for kernel in kernels for child in kernel.children(recursive=True) if is_running(child, "")]


def is_running(process, word):
    try:
        return process.status() != psutil.STATUS_ZOMBIE and word in " ".join(process.cmdline())
    except psutil.NoSuchProcess:
        return False


@pytest.mark.rtx
def test_an_interrupted_deploy_says_so_and_leaves_nothing_running(lab):
    lab.open("stop.ipynb", ["import trtkit\ntrtkit.deploy(trtkit.examples.mnist_model(), 'stopped')"])
    lab.start(0).get_by_text(re.compile("deploy: step [3-5]")).wait_for()
    lab.command("notebook:interrupt-kernel")
    lab.finish()
    error = lab.outputs(0)[-1]
    assert len(error.traceback) == 2 and "deploy was stopped (" in error.traceback[1]
    assert not cell_at(lab.page, 0).locator("progress").count() and not children_of_kernels()


TRIAGE = """import trtkit
slow_test = ["sh", "-c", 'sleep 2; ! grep -q MaxPool "$0"', "{}"]
trtkit.triage(trtkit.examples.mnist_model(), "bundle", command=slow_test, attempts=1)"""


def test_an_interrupted_triage_shows_its_partial_result(lab):
    lab.open("triage.ipynb", [TRIAGE])
    area = lab.start(0)
    area.get_by_text("nodes left").wait_for()
    lab.command("notebook:interrupt-kernel")
    lab.finish()
    area.get_by_text("Ctrl-C ended the triage early").wait_for()
    assert "reduced to" in area.inner_text() and (lab.folder / "bundle/minimal.onnx").exists()
    assert "error" not in [output.output_type for output in lab.outputs(0)]
    assert not area.locator("progress").count() and not children_of_kernels()


def test_an_error_is_a_card_whose_traceback_unfolds(lab):
    lab.open("error.ipynb", ["import trtkit\ntrtkit.lint('typo.onnx')"])
    area = lab.start(0)
    area.locator(".finding.error").wait_for()
    assert "file-not-found" in area.inner_text() and "lint.py" not in area.inner_text()
    area.get_by_text("Full traceback").click()
    assert "lint.py" in area.inner_text()

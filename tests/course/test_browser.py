"""The course in real JupyterLab under Chromium. The browser may reach loopback and nothing else."""

import contextlib
import importlib.util
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from urllib.parse import unquote, urlsplit

import onnx
import psutil
import pytest

from tests.support.helpers import ROOT
from trtkit import examples

nbformat = pytest.importorskip("nbformat")
playwright = pytest.importorskip("playwright.sync_api")

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
LACKING = [name for name in ("jupyterlab", "ipywidgets", "matplotlib", "netron") if not importlib.util.find_spec(name)]
PATIENCE = 180  # seconds; each wait ends as soon as its condition holds

pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH"),
    pytest.mark.skipif(bool(LACKING), reason=f"needs {', '.join(LACKING)}"),
]


@contextlib.contextmanager
def jupyterlab(folder):
    """Serve `folder`, with settings of its own, and yield the address and the token."""
    token, state = secrets.token_hex(), folder / ".state"
    environment = {
        **os.environ,
        **{f"JUPYTER_{name}_DIR": str(state / name) for name in ("CONFIG", "DATA", "RUNTIME")},
        "IPYTHONDIR": str(state / "ipython"),
        "JUPYTER_TOKEN": token,
        "PYTHONPATH": str(ROOT),
    }
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    options += ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    options += ["--LabApp.extension_manager=readonly"]
    settings = state / "CONFIG/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')  # its prompt covers cells
    log = folder / "server.log"
    with log.open("w") as output:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = psutil.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while "is running at" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        port = json.loads(next((state / "RUNTIME").glob("jpserver-*.json")).read_text())["port"]
        yield f"http://127.0.0.1:{port}", token
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in [server, *server.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        server.wait()


@contextlib.contextmanager
def chromium():
    with playwright.sync_playwright() as driver:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=[offline, "--no-proxy-server"])
        page = browser.new_page(viewport={"width": 1200, "height": 1000})
        page.set_default_timeout(PATIENCE * 1000)
        page.route(lambda url: urlsplit(url).hostname != "127.0.0.1", lambda route: route.abort())
        yield page
        browser.close()


def run_all(page, server, name):
    """Open a notebook, and do what Run All Cells does once its kernel is ready."""
    address, token = server
    page.goto(f"{address}/lab/tree/{name}?reset&token={token}")
    page.wait_for_function(
        "() => window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'"
    )
    page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells'); }")


def lesson_up_to(name, call):
    """A lesson's code, without outputs, as far as the first cell that holds `call`."""
    cells = nbformat.read(ROOT / "notebooks" / name, as_version=4).cells
    sources = [cell.source for cell in cells if cell.cell_type == "code"]
    return sources[: 1 + next(index for index, source in enumerate(sources) if call in source)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A function that runs cells as a new notebook, and returns the last one once it has an output."""
    folder = tmp_path_factory.mktemp("lab")
    with jupyterlab(folder) as server, chromium() as page:

        def run(name, sources):
            notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
            notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
            nbformat.write(notebook, folder / name)
            run_all(page, server, name)
            last = page.locator(f".jp-Notebook:visible .jp-Cell[data-windowed-list-index='{len(sources) - 1}']")
            errors = page.locator(".jp-OutputArea-output:has-text('Traceback')")
            last.locator(".jp-OutputArea-output").or_(errors).first.wait_for(state="attached")
            assert not errors.count(), errors.first.inner_text()
            return last

        yield run


def photographs(source):
    """The pixels inside an SVG, without its captions."""
    return re.findall(r"base64,[\w+/=]+", unquote(source))


def test_moving_a_slider_changes_the_picture(run):
    cell = run("widget.ipynb", lesson_up_to("07_unet_at_any_resolution.ipynb", "mask_widget"))
    picture = cell.locator(".widget-html img")
    before = picture.get_attribute("src")
    assert "threshold 0.5" in unquote(before)

    slider = cell.locator(".widget-slider", has_text="threshold")
    slider.locator(".noUi-handle").drag_to(slider.locator(".widget-readout"))  # past the right end

    playwright.expect(picture).not_to_have_attribute("src", before, timeout=PATIENCE * 1000)
    after = picture.get_attribute("src")
    assert "threshold 1" in unquote(after)
    assert photographs(before) and photographs(after) != photographs(before)
    assert picture.evaluate("async image => { await image.decode(); return image.naturalWidth; }") > 0


def test_netron_shows_the_graph(run):
    cell = run("netron.ipynb", ["import trtkit\ntrtkit.view(trtkit.examples.mnist_model())"])
    netron = cell.frame_locator("iframe")
    nodes, consent = netron.locator("#nodes .graph-node"), netron.get_by_role("button", name="Accept")
    expired = netron.get_by_text("Please update to the newest version")
    nodes.or_(consent).or_(expired).filter(visible=True).first.wait_for()
    if expired.is_visible():
        pytest.skip("Netron refuses to open 180 days after its release: pip install -U netron")
    if consent.is_visible():
        consent.click()
    nodes.first.wait_for()

    drawn = [node.text_content() for node in nodes.all()]  # all_text_contents needs eval, which Netron turns off
    operators = [node.op_type for node in onnx.load(examples.mnist_model()).graph.node]
    assert len(drawn) == len(operators)
    assert all(any(text.startswith(operator) for text in drawn) for operator in operators)

"""Pictures and widgets in real JupyterLab."""

import re
from urllib.parse import unquote

import onnx
import pytest

from tests.support.browser import (
    NEEDS_BROWSER,
    PATIENCE,
    cell_at,
    chromium,
    jupyterlab,
    nbformat,
    playwright,
    run_all,
    write_notebook,
)
from tests.support.helpers import ROOT
from trtkit import examples

pytestmark = NEEDS_BROWSER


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
            write_notebook(folder / name, sources)
            run_all(page, server, name)
            last = cell_at(page, len(sources) - 1)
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

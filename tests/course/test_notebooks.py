"""The committed notebooks follow the conventions in docs/development/contributing.md."""

import ast
import re

import nbformat
import pytest

from tests.support.helpers import ROOT
from trtkit.course import execute, needs

PATHS = sorted((ROOT / "notebooks").glob("*.ipynb"))
MACHINE_PATH = re.compile(r"(?<![\w./<~…-])/(?:home|Users|root|tmp|work|workspace|mnt|scratch)/[\w.]|[A-Z]:\\+Users")
OPTIONAL = {"tensorrt": {"tensorrt", "gpu"}, "torch": {"torch", "ultralytics"}} | {
    name: {name} for name in ("pycuda", "ultralytics", "onnxsim", "onnx_graphsurgeon", "cv2")
}

each = pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name[:2])


def tree(cell):
    return ast.parse(re.sub(r"(?m)^%.*", "", cell.source))


def texts(value):
    """Every string in a notebook, but not its pictures."""
    if isinstance(value, str):
        yield re.sub(r"base64,[\w+/=]+", "", value)
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not str(key).startswith("image/"):
                yield from texts(item)


def test_there_are_twelve_lessons_under_four_megabytes():
    assert [path.name[:2] for path in PATHS] == [f"{number:02}" for number in range(12)]
    assert sum(path.stat().st_size for path in PATHS) < 4_000_000


@each
def test_a_lesson_opens_with_its_question_and_ends_with_the_way_on(path):
    book = execute.read(path)
    nbformat.validate(book)
    assert re.match(rf"# {path.name[:2]} · .+\?\n", book.cells[0].source)
    assert f'course.start("{path.name[:2]}")' in execute.code_cells(book)[0].source
    assert "## Recap" in book.cells[-1].source
    for following in PATHS[PATHS.index(path) + 1 :][:1]:
        title = execute.read(following).cells[0].source.splitlines()[0].removeprefix("# ")
        assert f"[{title}]({following.name})" in book.cells[-1].source


@each
def test_links_between_lessons_lead_somewhere(path):
    prose = "\n".join(cell.source for cell in execute.read(path).cells if cell.cell_type == "markdown")
    assert [name for name in re.findall(r"]\((?!http|#)([^)#]+)", prose) if not (path.parent / name).exists()] == []


@each
def test_each_exercise_has_a_folded_check_and_a_solution_that_is_run(path):
    tagged = [cell for cell in execute.code_cells(execute.read(path)) if cell.metadata.get("tags")]
    assert tagged and [cell.metadata.tags for cell in tagged] == [["check"], ["solution"]] * (len(tagged) // 2)
    for cell in tagged:
        assert cell.metadata.jupyter.source_hidden and "click to unfold" in cell.source.splitlines()[0]
        assert ("@course.exercise" if "check" in cell.metadata.tags else ".solution(") in cell.source


@each
def test_cells_declare_what_they_need(path):
    for cell in execute.code_cells(execute.read(path)):
        wanted = set(needs.declared(cell.source))
        assert wanted <= set(needs.KNOWN) and len(re.findall(r"(?m)^%needs", cell.source)) == bool(wanted), cell.source
        assert not ("gpu" in wanted and wanted & OPTIONAL["torch"]), "a GPU machine need not have torch"
        assert not re.search(r"(?m)^\s*(!|%pip|%conda)", cell.source), "a failing command does not fail its cell"
        for node in ast.walk(tree(cell)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = (getattr(node, "module", None) or node.names[0].name).split(".")[0]
                assert package not in OPTIONAL or wanted & OPTIONAL[package], cell.source


@each
def test_no_machine_path_error_or_dead_widget_is_saved(path):
    book = execute.read(path)
    assert [found[0] for text in texts(book) if (found := MACHINE_PATH.search(text))] == []
    outputs = [output for cell in execute.code_cells(book) for output in cell.outputs]
    assert "error" not in [output.output_type for output in outputs]
    assert "widgets" not in book.metadata and not any("widget-view" in str(list(o.get("data", ()))) for o in outputs)


@each
def test_saved_outputs_are_whole_and_name_their_machine(path):
    book = execute.read(path)
    cells = execute.code_cells(book)
    if not any(cell.outputs for cell in cells):
        pytest.skip("this lesson has no saved outputs")
    assert book.metadata.trtkit.machine and {execute.record(cell)["status"] for cell in cells} == {execute.RAN}


def test_the_manual_lists_every_lesson_and_need():
    manual = (ROOT / "docs" / "guide" / "course.md").read_text(encoding="utf-8")
    assert [name for name in (*(path.name for path in PATHS), *needs.KNOWN) if name not in manual] == []


def test_every_data_file_has_its_origin_on_record():
    record = (ROOT / "data" / "README.md").read_text(encoding="utf-8")
    names = [path.name for path in (ROOT / "data").iterdir() if path.is_file() and path.name != "README.md"]
    assert [name for name in names if f"`{name}`" not in record] == []

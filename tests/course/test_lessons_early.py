"""Lessons 00 to 05 as a reader uses them: wrong answers, cells run again in any order, and their own files.

Each lesson gets one kernel. `pytest --nbmake notebooks` runs the slow cells that are skipped here.
"""

import re

import pytest

from tests.support import lessons
from trtkit.course import needs

RIGHT = "Correct."
ON_GPU = "%needs gpu"


def require(*wanted):
    if unmet := needs.missing(list(wanted)):
        pytest.skip(f"needs {' and '.join(unmet.values())}")


def exercise_misses(lesson, answers):
    """Also checks the reader's cell as it comes, and that the solution puts no note under the reader's result."""
    attempt, solution = lesson.cells[-2:]
    assert re.match(r"Your turn\.|Not yet\. It works in PyTorch", lesson.first[attempt.id].text)
    assert lesson.first[solution.id].outputs == []
    return lesson.wrong_hints(answers)


def closing(lesson, *edits):
    """What the recap's code shows, after the reader's replacements."""
    (code,) = lesson.closing_code()
    for old, new in edits:
        assert old in code
        code = code.replace(old, new, 1)
    shown = lesson.run(code)
    assert not shown.error, shown.traceback or shown.error
    return shown


def prose(number):
    return "\n".join(cell.source for cell in lessons.read(number).cells if cell.cell_type == "markdown")


def test_the_first_lesson_maps_the_course_and_disowns_its_saved_outputs():
    opening = lessons.read("00").cells[0].source
    titles = [lessons.read(f"{number:02}").cells[0].source.splitlines()[0][2:] for number in range(12)]
    rows = re.findall(r"(?m)^\| \[(.+?)]\(.+\) \| (.+) \|$", opening)
    assert [title for title, _ in rows] == titles
    for title, needs_gpu in rows:
        cells = lessons.read(title[:2]).cells
        assert (needs_gpu != "No") == any("gpu" in needs.declared(cell.source) for cell in cells), title
    assert "from another machine" in opening


@pytest.mark.parametrize(
    ("number", "term"),
    [("00", "Jetson"), ("00", "JetPack"), ("01", "logits"), ("01", "tactic"), ("03", "plugin")],
)
def test_a_term_is_defined_in_bold_where_the_course_first_uses_it(number, term):
    assert not any(term in prose(f"{earlier:02}") for earlier in range(int(number)))
    before, _, after = prose(number).partition(term)
    assert before.endswith("**") and after.startswith("**"), before[-80:]


def test_00_planning_an_installation():
    answers = {
        'check("11.4", 13)': "11.4 does not support this GPU",
        'check("10.7", 12)': "10.7 does not support this GPU",
        'check("10.4", 13)': "CUDA 13",
        'check("8.5", 12)': "no build for CUDA 12",
        'check("8.6", 12)': "so does a newer release",
        'check("10.3", 12)': "so does a newer release",
        "check(10.4, 12)": "as a string",
        'check("10", 12)': "major and minor",
        'check("10.4", "CUDA twelve")': "whole number",
        'check("10.4", 12)': RIGHT,
        'check("10.4.0", "11.8")': RIGHT,
    }
    with lessons.started("00", skip=["trtkit.doctor()"]) as lesson:
        misses = exercise_misses(lesson, answers) + lesson.changed_by_reruns()
    assert misses == []


def test_01_preparing_scans():
    def prepare(expression, finish="np.ascontiguousarray({}, np.float32)"):
        return f"check(lambda scans: {finish.format(expression)})"

    moved = "scans.transpose(2, 0, 1)[:, None]"
    answers = {
        prepare("1 - scans.T[:, None] / 255"): "rows and columns swapped",
        prepare("1 - scans.reshape(100, 1, 28, 28) / 255"): "`reshape` moves no axis",
        prepare("1 - scans.transpose(2, 0, 1) / 255"): "add an axis for the channel",
        prepare("1 - scans / 255"): "not (28, 28, 100)",
        prepare(f"{moved} / 255"): "invert the scans",
        prepare(f"255 - {moved}"): "from 0 to 255",
        prepare(f"1 - {moved} / 256"): "grey levels",
        prepare(f"1 - {moved} / 255", "np.ascontiguousarray({})"): "float64 bytes",
        prepare(f"1 - {moved} / 255", "({}).astype(np.float32)"): "bytes in memory",
        prepare("digits.copy()"): "from the argument",
        prepare("np.full((100, 1, 28, 28), np.nan)"): "NaN",
        "check(lambda scans: None)": "add a `return`",
        "check(lambda s: np.stack([1 - s[None, ..., i] / 255 for i in range(100)]).astype('f4', order='C'))": RIGHT,
    }
    with lessons.started("01", skip=["%needs torch", "trtkit.build(", ON_GPU]) as lesson:
        misses = exercise_misses(lesson, answers) + lesson.changed_by_reruns(varying=["bytes written"])
        if not needs.missing(["tensorrt"]):
            text = closing(lesson).text
            assert "mine.engine" in text
            assert ("needs an NVIDIA GPU" if needs.missing(["gpu"]) else "'logits': (100, 10)") in text
    assert misses == []


def test_02_unfreezing_the_batch():
    require("torch")

    def forward(result):
        return (
            "class Mine(AnyPaper):\n"
            "    def forward(self, image):\n"
            "        both = self.classifier(torch.cat([image, image.roll(1, 3)]))\n"
            f"        return {result}\n"
            "check(Mine())"
        )

    answers = {
        forward("both.view(2, len(image), -1).mean(0)"): "became a plain Python value",
        forward("both.view(2, int(image.shape[0]), -1).mean(0)"): "became a plain Python value",
        forward("both.view(2, 8, -1).mean(0)"): "Even in PyTorch, a batch of 16 gives (8, 20)",
        forward("both.view(-1, 2, 10).mean(1)"): "all the originals first",
        forward("both.view(2, -1, 10).sum(0)"): "the sum, not the mean",
        forward("self.classifier(image)"): "one copy alone",
        forward("None"): "add a `return`",
        "check(Averaged)": "not its class",
        forward("both.view(2, -1, 10).mean(0)"): RIGHT,
        forward("(self.classifier(image) + self.classifier(image.roll(1, 3))) / 2"): RIGHT,
    }
    with lessons.started(
        "02", skip=["%needs netron", "%needs torch onnxscript", "trtkit.lint(", "**settings"]
    ) as lesson:
        assert not lesson.run(lesson.cell("options = {")).error  # the exercise must not depend on its later changes
        misses = exercise_misses(lesson, answers) + lesson.changed_by_reruns()
        assert "mine.onnx" in closing(lesson).text
    assert misses == []


def test_03_adding_a_softmax():
    require("onnx_graphsurgeon")

    def edit(*lines):
        return "def mine(graph):\n" + "".join(f"    {line}\n" for line in lines) + "check(mine)"

    def variable(dtype="np.float32", shape='["batch", 10]'):
        return f'gs.Variable("probabilities", {dtype}, {shape})'

    def layer(output=None, op="Softmax", attrs=None):
        return f'graph.layer(op="{op}", inputs=graph.outputs, outputs=[{output or variable()}], attrs={attrs or {}})'

    answers = {
        edit("graph.outputs = " + layer('"probabilities"')): "makes a name up",  # as the lesson's `add` does
        edit('graph.outputs[0].name = "probabilities"'): "A new name computes nothing",
        edit("pass"): "The graph is unchanged",
        edit(layer()): "still holds the logits",
        edit(f"graph.outputs = [*graph.outputs, *{layer()}]"): "Keep one output",
        edit(f"graph.outputs = [{layer()}]"): "must be a list",
        edit(layer(), f"graph.outputs = [{variable()}]"): "not two of one name",
        edit(f"graph.outputs = {layer(variable(dtype='None'))}"): "needs a dtype",
        edit(f"graph.outputs = {layer(variable(shape='[1, 10]'))}"): "any batch",
        edit(f"graph.outputs = {layer(attrs={'axis': 0})}"): "which axis",
        edit(f"graph.outputs = {layer(op='Sigmoid')}"): "must be a Softmax",
        edit(
            f"result = {variable()}",
            'gs.Node("Softmax", inputs=graph.outputs, outputs=[result])',
            "graph.outputs = [result]",
        ): "Add it to `graph.nodes`",
        edit(
            f"result = {variable(shape='graph.outputs[0].shape')}",
            'graph.nodes.append(gs.Node("Softmax", inputs=graph.outputs, outputs=[result]))',
            "graph.outputs = [result]",
            "return graph.cleanup()",
        ): RIGHT,
    }
    with lessons.started("03", skip=["trtkit.fix(", "%needs tensorrt"]) as lesson:
        misses = exercise_misses(lesson, answers) + lesson.changed_by_reruns()
        text = closing(lesson).text
        assert "LayerNormalization" in text and "mine.onnx" in text
    assert misses == []


def test_04_running_in_pieces():
    def pieces(starts, size=32, join="np.concatenate"):
        return f"check(lambda run, batch: {join}([run(batch[i : i + {size}]) for i in {starts}]))"

    answers = {
        "check(lambda run, batch: run(batch))": "A batch of 100 is outside the profile",
        "check(lambda run, batch: run(batch[:32]))": "Only 32 of 100",
        pieces("range(0, len(batch) // 32 * 32, 32)"): "Only 96 of 100",
        pieces("range(0, len(batch) + 1, 32)"): "empty piece",
        pieces("range(0, len(batch), 32)", join="list"): "into one array, not a list",
        pieces("range(0, len(batch), 32)[::-1]"): "out of order",
        pieces("range(0, len(batch), 31)"): "you returned (103, 10)",
        pieces("range(len(batch))", size=1): "took 100 runs, and 4 would do",
        "check(lambda run, batch: np.stack([run(digit) for digit in batch]))": "not (1, 28, 28)",
        'check(lambda run, batch: reference.run(batch)["logits"])': "never called",
        "check(lambda run, batch: np.vstack([run(p) for p in np.array_split(batch, -(-len(batch) // 32))]))": RIGHT,
    }
    with lessons.started("04", skip=["again.reused", "inspect(built)", ON_GPU]) as lesson:
        misses = exercise_misses(lesson, answers) + lesson.changed_by_reruns(
            varying=["build(config, small", "build(config, large"]
        )
        if not needs.missing(["tensorrt"]):
            text = closing(lesson).text
            assert "mine.engine" in text and "(8, 1, 28, 28)" in text
    assert misses == []


@pytest.fixture(scope="module")
def yolo_lesson():
    with lessons.started("05", skip=["%needs tensorrt", ON_GPU, "%needs ultralytics"]) as lesson:
        yield lesson


def test_05_converting_a_layout(yolo_lesson):
    def convert(scores, boxes="o[..., :4]", finish="transpose(0, 2, 1)"):
        return f"check(lambda o: np.concatenate([{boxes}, {scores}], axis=2).{finish})"

    product = "o[..., 4:5] * o[..., 5:]"
    answers = {
        convert("o[..., 4:5].repeat(10, axis=2)"): "All ten classes have the same score",
        convert(f"({product}).max(2, keepdims=True).repeat(10, 2)"): "All ten classes have the same score",
        convert("o[..., 5:]"): "Where did objectness go?",
        convert("o[..., 4:14]"): "the place of the first class",
        convert("o[..., 4:]"): "objectness has no row",
        convert("o[..., 4:5] + o[..., 5:]"): "times the chance",
        convert("(o[..., 4:5] > 0.25) * o[..., 5:]"): "times the chance",
        convert(product, finish="copy()"): "as a column",
        convert(product, finish="reshape(1, 14, 400)"): "`reshape` moves no axis",
        convert(product, boxes="o[..., :4] / 160"): "centres and sizes, unchanged",
        "check(lambda o: output)": "from the argument",
        "def mine(o):\n    o[..., 5:] *= o[..., 4:5]\n    return np.delete(o, 4, 2).swapaxes(1, 2)\ncheck(mine)": (
            "changed its argument"
        ),
        "check(lambda o: np.vstack([o[0].T[:4], o[0].T[4] * o[0].T[5:]])[None])": RIGHT,
    }
    assert exercise_misses(yolo_lesson, answers) + yolo_lesson.changed_by_reruns() == []
    shown = closing(yolo_lesson)
    assert shown.pictures == 1 and "1 eight" in shown.text


def test_05_the_sliders_change_what_is_found(yolo_lesson):
    require("ipywidgets")
    widget = lessons.python(yolo_lesson.cell("detection_widget(")).strip()
    moves = [{"confidence": 0.05}, {}, {"confidence": 0.65}, {"confidence": 0.95}, {"iou": 1}]
    shown = yolo_lesson.run(f"for move in {moves}:\n    print(len({widget}.static(**move).figure.axes[0].patches))")
    assert not shown.error, shown.traceback
    low, start, high, highest, without_nms = map(int, shown.text.split())
    assert low > start > high > highest and without_nms > start


def test_05_a_photo_of_the_readers_own_gets_its_boxes(yolo_lesson, test_data):
    require("ultralytics")
    weights, bear = test_data("data/yolo26n.pt"), test_data("data/coco_val128/images/val2017/000000000285.jpg")
    yolo_lesson.run(f"import ultralytics\ncourse.download('yolo26n.pt', {str(weights.parent.absolute())!r})")
    exported = yolo_lesson.run(yolo_lesson.cell("coco = trtkit.export("))
    assert not exported.error, exported.traceback or exported.error

    photo = repr(str(bear.absolute()))
    shown = yolo_lesson.run(yolo_lesson.cell("my_photo = street").source.replace("= street", f"= {photo}"))
    assert (shown.error, shown.pictures) == ("", 1) and "1 bear" in shown.text

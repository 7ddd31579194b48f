"""Lessons 06 to 11, used as a reader does: wrong answers, cells run again, and the recap's code pasted in."""

import re
import textwrap

import numpy as np
import pytest

import trtkit
from tests.support import lessons
from trtkit import examples
from trtkit.course import needs

NUMBERS = ["06", "07", "08", "09", "10", "11"]
ON_GPU, WITH_TENSORRT = "%needs gpu", "%needs tensorrt"
CORRECT = "Correct."
EVERY_CELL = [""]  # as `once`, for a slow lesson: its cells run again in reverse, and are not shuffled too


def started(number, *skip):
    return lessons.started(number, skip=skip, env={needs.STRICT: "0"})


def answers(parameters, hints):
    """Code that checks each key of `hints`, the body of a function or the expression that it returns."""

    def code(body):
        body = textwrap.dedent(body).strip()
        body = body if "\n" in body else f"return {body}"
        return f"def attempt({parameters}):\n{textwrap.indent(body, '    ')}\ncheck(attempt)"

    return {code(body): hint for body, hint in hints.items()}


def exercise_misses(lesson, attempts):
    assert lesson.first[lesson.cell("%needs check").id].text.startswith("Your turn.")
    assert lesson.first[lesson.cell("check.solution(").id].outputs == []
    return lesson.wrong_hints(attempts | {"check(solution)": CORRECT, "check(3)": "the function itself"})


@pytest.mark.parametrize("number", NUMBERS)
def test_the_recap_has_code_for_a_machine_without_a_gpu_first(number):
    book = lessons.read(number)
    blocks = re.findall(r"(?s)```python\n(.*?)```", book.cells[-1].source)
    assert not needs.declared(blocks[0]) and "trtkit.build(" not in blocks[0]
    assert [code for code in blocks if "trtkit.build(" in code and needs.declared(code) != ["gpu"]] == []


CORNERS = "np.hstack([b[:, :2] - b[:, 2:] / 2, b[:, :2] + b[:, 2:] / 2])"
SIDE = "max(image.shape[:2])"
TO_CORNERS = {
    f"({CORNERS} * {SIDE}).T": "transposed",
    f"({CORNERS} * {SIDE})[:, [1, 0, 3, 2]]": "swapped x and y",
    CORNERS: "still fractions",
    f"{CORNERS} * 160": "the input's pixels",
    f"to_image({CORNERS} * 160, image)": "No padding lies left or above",
    f"{CORNERS} * np.tile(image.shape[1::-1], 2)": "undoes a stretch",
    f"{CORNERS} * image.shape[0]": "the longer side",
    f"{CORNERS} * image.shape[1]": "the longer side",
    f"{CORNERS} * 480": "A wide image worked",
    f"b * {SIDE}": "centres and sizes",
    f"np.hstack([b[:, :2], b[:, :2] + b[:, 2:]]) * {SIDE}": "the centre, not a corner",
    f"b *= {SIDE}\nreturn {CORNERS}": "in place",
    "np.full(b.shape, np.nan)": "NaN",
    "None": "returned None",
    f"[[round(v * {SIDE}) for v in (x - w / 2, y - h / 2, x + w / 2, y + h / 2)] for x, y, w, h in b]": CORRECT,
}


def test_wrong_boxes():
    with started("06", ON_GPU, "costs") as lesson:
        misses = exercise_misses(lesson, answers("b, image", TO_CORNERS))
        (checks,) = lesson.pasted(without=ON_GPU)
        assert "channel-order" in checks.text and "box-padding-not-removed" in checks.text
        assert misses + lesson.changed_by_reruns(once=["trtkit.compare(", "viz.detections("]) == []


def tiles(left_end, right_start, cut=256):
    left, right = f"run(image[:, :{left_end}])", f"run(image[:, {right_start}:])"
    return f"np.hstack([{left}[:, :{cut}], {right}[:, {cut - right_start}:]])"


IN_TWO_TILES = {
    "np.full((512, 512), np.nan)": "never called the `run`",
    f"{tiles(384, 128)} * np.nan": "NaN",
    'reference.run(to_tensor(image))["logits"][0, 0]': "never called the `run`",
    "run(image)": "384 columns, not 512",
    tiles(256, 256): "do not overlap",
    tiles(272, 240): "Widen the overlap",
    tiles(376, 136): "multiple of 16",
    "np.hstack([run(image[:, :384]), run(image[:, 128:])])": "overlap only once",
    f"{tiles(384, 128)} > 0": "not a mask",
    f"sigmoid({tiles(384, 128)})": "probabilities",
    tiles(368, 144, cut=264): CORRECT,
}


def test_unet():
    full_hd = ["def mistakes(", "course.fails("]
    with started("07", ON_GPU, WITH_TENSORRT, *full_hd, "tiler", "mask_widget", "curves", "piece_truth") as lesson:
        misses = exercise_misses(lesson, answers("run, image", IN_TWO_TILES))
        (mask,) = lesson.pasted(without=ON_GPU)
        assert mask.pictures == 1
        assert misses + lesson.changed_by_reruns(once=EVERY_CELL) == []


def test_the_threshold_that_is_taught_scores_best_on_the_held_out_images(test_data):
    images, masks = examples.nuclei_set(test_data("data/dsb2018_256.npz"))
    cuts, scores = np.array([0.1, 0.3, 0.5, 0.7, 0.9, 0.96, 0.99]), []
    with trtkit.load(examples.unet_model()) as unet:
        for image, truth in zip(images, masks > 0, strict=True):
            tensor = np.ascontiguousarray(image[..., ::-1].transpose(2, 0, 1)[None], np.float32) / 255
            found = unet.run(tensor)["logits"][0] > np.log(cuts / (1 - cuts))[:, None, None]
            scores.append(2 * (found & truth).sum((1, 2)) / (found.sum((1, 2)) + truth.sum()))
    means = dict(zip(cuts, np.mean(scores, axis=0), strict=True))
    best, prose = max(means, key=means.get), " ".join(cell.source for cell in lessons.read("07").cells)
    assert f"For this model that is {best}. Over the {len(images)} images" in prose
    assert f"my_threshold = {best} " in prose
    assert [cut for cut in (0.5, best, 0.96) if f"{means[cut]:.3f} at {cut}" not in prose] == []


PEAKS = "np.abs(w).max(axis=(1, 2, 3), keepdims=True)"
CHOOSE_SCALES = {
    "np.abs(w).max() / 127": "one scale for all",
    "np.full((16, 1, 1, 1), np.abs(w).max() / 127)": "one scale for all",
    "np.abs(w).max(axis=(1, 2, 3)) / 127": "keepdims",
    "np.abs(w).max(axis=0, keepdims=True) / 127": "filters are axis 0",
    "np.abs(w).max(axis=3, keepdims=True) / 127": "share one scale",
    "w.max(axis=(1, 2, 3), keepdims=True) / 127": "Negative weights",
    PEAKS: "divide by 127",
    f"127 / {PEAKS}": "Upside down",
    f"{PEAKS} / 128": "128 is clipped",
    f"{PEAKS} / 255": "signed",
    "np.abs(w).mean(axis=(1, 2, 3), keepdims=True) / 127": "clipped to 127",
    f"{PEAKS} / 100": "can be smaller",
    "solution(weights)": "Use the function's argument",
    f"{PEAKS} * np.nan": "NaN",
    "np.array([max(f.max(), -f.min()) / 127 for f in w], np.float32)[:, None, None, None]": CORRECT,
}


def test_precision():
    with started("08", ON_GPU, WITH_TENSORRT, "to_int8(", "accuracy(by_hand)") as lesson:
        misses = exercise_misses(lesson, answers("w", CHOOSE_SCALES))
        (comparison,) = lesson.pasted(without=ON_GPU)
        assert "agrees with" in comparison.text
        assert misses + lesson.changed_by_reruns(once=["accuracy(", "expose("]) == []


def bisection(crashes='outcome(middle) == "SIGSEGV"', *, until="bad - good > 1", half="// 2", result="bad"):
    return f"""
        good, bad = 0, nodes
        while {until}:
            middle = (good + bad) {half}
            good, bad = (good, middle) if {crashes} else (middle, bad)
        return {result}"""


FIND = {
    bisection('outcome(middle) != "ok"'): "ordinary error",
    bisection(result="good"): "last count that does not crash",
    bisection(until="bad > good"): "again and again",
    bisection(half="/ 2"): "Halve with `//`",
    bisection('outcome(middle) != "ok" and outcome(middle) != "error"'): "repeating some",
    bisection('outcome(middle) != "SIGSEGV"'): "After a crash",
    bisection(until="bad - good > 50"): "until the range is down to one",
    'next(count for count in range(1, nodes + 1) if outcome(count) == "SIGSEGV")': "Halve the range",
    "617": "never called `outcome`",
    'import bisect\nreturn bisect.bisect(range(nodes), False, key=lambda n: outcome(n) == "SIGSEGV")': CORRECT,
}


@pytest.fixture(scope="module")
def crash():
    with started("09", WITH_TENSORRT) as lesson:
        yield lesson


def test_crash(crash):
    misses = exercise_misses(crash, answers("outcome, nodes", FIND))
    (explained,) = crash.pasted(without=WITH_TENSORRT)
    assert "unsupported-op" in explained.text
    assert misses + crash.changed_by_reruns(varying=["as_strided"]) == []


def stopped_at(stage, cell):
    """The cell's code, with the signal of Jupyter's stop button sent when its triage reaches `stage`."""
    return f"""
import functools, signal, unittest.mock
def press(step, stages=[{stage!r}]):
    if step.stage in stages:
        stages.clear()
        signal.raise_signal(signal.SIGINT)
with unittest.mock.patch("trtkit.triage", functools.partial(trtkit.triage, progress=press)):
    get_ipython().run_cell({cell.source!r}).raise_error()
"""


@pytest.mark.rtx
@pytest.mark.parametrize("stage, partial", [("check", "No verdict"), ("reduce", "nodes so far")])
def test_a_stopped_triage_shows_what_it_has_and_the_next_cell_says_what_to_do(crash, stage, partial):
    shown = crash.run(stopped_at(stage, crash.cell("trtkit.triage(patient")))
    assert not shown.error and partial in shown.text and "triage-incomplete" in shown.text
    following = crash.run(crash.cell("stopped early"))
    assert not following.error and following.text.startswith("The triage was stopped early.")


@pytest.mark.rtx
def test_the_repair_can_be_stopped_and_then_finished(crash):
    cell = crash.cell("rescue = ")
    stopped = crash.run(stopped_at("repair", cell))
    assert not stopped.error and "triage-incomplete" in stopped.text and "model-repaired" not in stopped.text
    finished = crash.run(cell)
    assert not finished.error and "model-repaired" in finished.text
    assert list(crash.folder.glob("work/09/scaler-report/repaired.onnx"))


def timing(result="np.median(samples[10:])", *, runs=60, wait="gpu.synchronize()"):
    return f"""
        samples = []
        for _ in range({runs}):
            began = gpu.clock()
            gpu.enqueue()
            {wait}
            samples.append(gpu.clock() - began)
        return {result}"""


MEASURE = {
    timing(wait="pass"): "time to queue the work",
    timing("samples[0]", runs=1): "Warm up",
    timing("np.mean(samples[10:])"): "drag the result up",
    timing("np.mean(samples)"): "drag the result up",
    timing("min(samples)"): "faster than a typical run",
    timing("sum(samples)"): "longer than any one run",
    timing("np.median(samples) * 1000"): "milliseconds already",
    timing("samples"): "one number",
    timing().replace("gpu.clock", "time.perf_counter"): "Read `gpu.clock()`",
    "2.0": "Nothing ran",
    timing("sorted(samples)[50]", runs=101): CORRECT,
}


def test_speed():
    timed = ["latency_distribution", "trtkit.profile("]
    with started("10", ON_GPU, WITH_TENSORRT) as lesson:
        misses = exercise_misses(lesson, answers("gpu", MEASURE))
        (profile,) = lesson.pasted(without=ON_GPU)
        assert "Conv" in profile.text
        assert misses + lesson.changed_by_reruns(once=timed, varying=timed) == []


MATTER = ("model_sha256", "precision", "tensorrt", "system", "gpu")


def joined(*extra, without=None):
    return f"'-'.join(str(facts[key]) for key in {[key for key in (*MATTER, *extra) if key != without]})"


ENGINE_NAME = {
    '"model.engine"': "never changes",
    joined("model_name", without="model_sha256"): "A retrained model",
    joined(without="precision"): "`precision` changed",
    joined(without="system"): "Windows cannot load",
    joined(without="gpu"): "Another kind of GPU",
    f'{joined(without="tensorrt")} + facts["tensorrt"][:4]': "a patch release",
    "'-'.join(map(str, facts.values()))": "`host` is no reason",
    joined("gpu_index"): "`gpu_index` is no reason",
    joined("model_name"): "A renamed file",
    f"str(hash({joined()}))": "differs at each start",
    joined().replace("'-'", "'/'"): "in a file name",
    f"import uuid\nreturn {joined()} + uuid.uuid4().hex": "two names",
    f"import hashlib\nreturn hashlib.sha256({joined()}.encode()).hexdigest()": CORRECT,
}


@pytest.fixture(scope="module")
def shipping():
    with started("11", WITH_TENSORRT, "%needs g++") as lesson:
        yield lesson


def test_shipping(shipping):
    misses = exercise_misses(shipping, answers("facts", ENGINE_NAME))
    assert misses + shipping.changed_by_reruns() == []


@pytest.mark.rtx
def test_the_last_recap_deploys_a_model_and_ships_it_with_a_recording(shipping):
    assert not shipping.run(shipping.cell("def new_folder")).error
    deployed, shipped = shipping.pasted()
    assert "report.html" in deployed.text and "Verdict:" in deployed.text
    assert "recorded by" in shipped.text and "max batch size" in shipped.text
    assert "self-test-unrecorded" not in shipped.text and "onnx-not-shipped" not in shipped.text

import itertools

import numpy as np
import pytest
from PIL import Image

import trtkit
from tests.support.helpers import command_json, fails
from tests.support.tensors import alarms
from trtkit.examples import scenes

PADDING, SCALE, FORMAT, AXES = CODES = (
    "box-padding-not-removed",
    "box-scale-not-undone",
    "box-format",
    "box-axes-transposed",
)
SIZES = [(1080, 1920), (1080, 810), (200, 1500), (375, 500), (300, 120)]
BLANK = np.zeros((720, 1280, 3), np.uint8)


def right_boxes(size, count=5, seed=0):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 0.6, (count, 2))
    return np.hstack([corners, corners + rng.uniform(0.1, 0.4, (count, 2))]) * (size[::-1] * 2)


def mapped(right, size, mistakes):
    """What a decoder gives that makes these mistakes, from a network that is a little off."""
    gain = 640 / max(size)
    pad = (640 - np.array(size[::-1] * 2) * gain) / 2
    boxes = right * gain + pad + np.random.default_rng(1).normal(0, 0.3, right.shape)
    if FORMAT in mistakes:
        boxes = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])
    if AXES in mistakes:
        boxes = boxes[:, [1, 0, 3, 2]]
    return (boxes - pad * (PADDING not in mistakes)) / (1 if SCALE in mistakes else gain)


def check(boxes, reference=None, size=BLANK.shape[:2]):
    return trtkit.check_boxes(np.zeros(size, np.uint8), boxes, reference)


@pytest.mark.parametrize("mistakes", [(), *zip(CODES), *itertools.combinations(CODES, 2)], ids="+".join)
def test_mistakes_are_named_alone_and_in_pairs(mistakes):
    for seed, size in enumerate(SIZES):
        right = right_boxes(size, 1 + 2 * seed, seed)
        assert alarms(check(mapped(right, size, mistakes)[::-1], right, size)) == set(mistakes), size


def test_missing_and_extra_boxes_do_not_hide_the_mistake():
    size, right = BLANK.shape[:2], right_boxes(BLANK.shape[:2], 8)
    for mistakes in ([], [PADDING]):
        assert check(mapped(right, size, mistakes)[2:], right[:6]).codes == mistakes


def test_other_forms_of_the_mistakes():
    right = right_boxes(BLANK.shape[:2], 9)
    assert check(right / [1280, 720, 1280, 720], right).codes == [SCALE]
    assert check(np.hstack([right[:, :2], right[:, 2:] - right[:, :2]]), right).codes == [FORMAT]
    assert check(right.T, right).codes == [AXES]
    assert check((right / 2 + [0, 140, 0, 140]) * [2, 1.125, 2, 1.125], right).codes == [PADDING]
    assert check(right.astype(int), right).codes == []


def test_boxes_that_nothing_explains():
    right = right_boxes(BLANK.shape[:2])
    for boxes, reference in ((right_boxes(BLANK.shape[:2], seed=5), right), ([], right), (right, [])):
        assert check(boxes, reference).codes == ["boxes-unmatched"]
    assert check([], []).codes == ["nothing-compared"]


def test_without_a_reference_only_impossible_boxes_are_noticed():
    right = np.array([[900, 400, 1200, 700], [10, 10, 200, 90]], float)
    assert check(right).codes == ["weak-evidence"]
    assert check(right[:, [1, 0, 3, 2]]).codes == [AXES, "weak-evidence"]
    for code in (PADDING, FORMAT):
        assert check(mapped(right, BLANK.shape[:2], [code])).codes == [code, "weak-evidence"]


def test_a_model_gives_the_reference(tmp_path):
    image, _ = scenes.digit_scene(2)
    with trtkit.Detector(scenes.digit_yolo()) as detector:
        found = detector(image)
        assert trtkit.check_boxes(image, found, detector).codes == []
    Image.fromarray(image[..., ::-1]).save(path := tmp_path / "scene.png")
    np.savetxt(tmp_path / "boxes.txt", found.boxes + np.array([0, 105, 0, 105]))
    status, data = command_json("check", "boxes", path, tmp_path / "boxes.txt", "--reference", scenes.digit_yolo())
    assert (status, [finding["code"] for finding in data["findings"]]) == (1, [PADDING])
    assert "top = 35" in data["findings"][0]["evidence"]


@pytest.mark.parametrize(
    "text",
    [
        "10.5 20 300 400 0.9 traffic light\n",
        "\ufeffx1,y1,x2,y2,score\r\n10.5,20,300,400,0.9\r\n\r\n",
        "10,5;20;300;400\n;;;\n",
        "label,score,xmin,ymin,xmax,ymax\nbus,0.9,10.5,20,300,400",
        "10,5  20 300 400",
        "```csv\nsep=,\nMy boxes\nx1,y1,x2,y2\n10.5,20,300,400\n```",
        "10,5\t20\t300\t400",
        "# boxes\n[10.5, 20, 300, 400]",
    ],
)
def test_boxes_are_read_from_text(tmp_path, text):
    (path := tmp_path / "boxes.csv").write_bytes(text.encode())
    assert check(path, [[10.5, 20, 300, 400]]).codes == []


def test_bad_boxes_are_refused(tmp_path):
    for boxes in ([[1, 2, 3]], [[1, 2, 3, np.nan]], np.ones((2, 3, 4)), b"1234"):
        with fails("invalid-argument", "boxes must be"):
            check(boxes)
    with fails("input-type"):
        check([[1, 2, 3, 4], [1, 2]])
    for line in ("person 1 2 3 4", '"1,100",2,3,4', "1 100;2;3;4", "#DIV/0!,2,3,4", "1 2 3"):
        (path := tmp_path / "boxes.txt").write_text(f"1 2 3 4\n{line}\n")
        with fails("file-unreadable", "line 2"):
            check(path)


def test_boxes_without_a_partner_are_counted():
    size, right = BLANK.shape[:2], right_boxes(BLANK.shape[:2], 4)
    false = [[k, k, k + 20, k + 20] for k in range(1, 200)]
    for boxes, text in (
        ([*right[:2], *false], "2 missing, 199 extra"),
        ([*right, *false], "0 missing, 199 extra"),
        (right.repeat(5, axis=0), "0 missing, 16 extra"),
        (right[:1], "3 missing, 0 extra"),
    ):
        (finding,) = check(boxes, right)
        assert (finding.code, finding.severity) == ("boxes-unmatched", "error") and text in finding.message
    assert check(mapped(right, size, [PADDING])[:2], right).codes == [PADDING, "boxes-unmatched"]
    nearly = check(right[:3], right)
    assert nearly.to_text() == "The boxes match 3 of 4 reference boxes: 1 missing, 0 extra."
    assert nearly.to_dict() == {"findings": [], "counts": {"given": 3, "expected": 4, "matched": 3}}
    assert "input-skipped" in check(right.repeat(100, axis=0)).codes

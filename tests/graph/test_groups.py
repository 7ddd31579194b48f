"""No group of values can hide behind another, and rounding is not mistaken for a fault."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trtkit
from tests.support import heads, models
from tests.support.heads import in_fp16

PRECISIONS = ("fp32", "fp16", "int8")


def verdict(reference, candidate, precision="fp16", **settings):
    return trtkit.compare(reference, candidate, precision=precision, **settings).verdict


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("mask", [-100, -1e4, -1e9, -np.inf])
@pytest.mark.parametrize("masked", [1, 5, 8])
def test_masked_classes_hide_nothing(precision, mask, masked):
    logits, masks = models.random(200, 10), np.float32([0] * (10 - masked) + [mask] * masked)
    assert verdict(logits + masks, -logits + masks, precision) == "wrong"
    assert verdict(logits + masks, -logits + masks, precision, task="none") == "wrong"
    assert verdict(logits + masks, in_fp16(logits) + masks, precision) == "right"


def test_a_masked_class_hides_no_change_of_a_mask():
    scores = models.random(1, 3, 64, 64)
    scores[:, 2] = -1e4
    result = trtkit.compare(scores, scores[:, [1, 0, 2]], task="segment", precision="int8")
    assert (result.verdict, result.task.passed) == ("wrong", False)


@given(
    st.sampled_from([(64, 12), (2, 12, 40), (2, 40, 12), (1, 12, 9, 9)]),
    st.sampled_from([1e-3, 0.1, 1]),
    st.sampled_from([10, 100, 1e4]),
    st.integers(1, 11),
    st.sampled_from([0, -1]),
    st.sampled_from(PRECISIONS),
)
def test_small_channels_do_not_hide_behind_large_ones(shape, small, ratio, count, factor, precision):
    values = np.moveaxis(models.random(*shape, scale=small), shape.index(12), 0)
    values[count:] *= ratio
    damaged = values.copy()
    damaged[0] *= factor
    reference, candidate = (np.moveaxis(side, 0, shape.index(12)) for side in (values, damaged))
    assert verdict(reference, candidate, precision, task="none") == "wrong"
    assert verdict(reference, reference * np.float32(1.001), precision, task="none") == "right"


@pytest.mark.parametrize("scale", [1e-3, 1, 100])
def test_one_outlier_hides_nothing_in_a_vector(scale):
    values = np.append(models.random(500, scale=scale), np.float32(1000 * max(scale, 1)))
    assert verdict(values, np.append(-values[:-1], values[-1])) == "wrong"


def test_an_offset_hides_nothing():
    values = models.random(500, scale=0.5)
    assert verdict(100 + values, 100 - values) == "wrong"
    assert verdict(100 + values, in_fp16(100 + values)) == "right"


def test_a_short_vector_is_judged_over_all_its_samples():
    text = "(float[1, 5] x) => (float[1, 5] y) { y = Mul(x, k) }"
    good, bad = (models.model(text, k=np.float32([300, 300, 90, 20, last])) for last in (3, 2.5))
    feeds = list(np.random.default_rng(0).uniform(0.5, 1, (12, 1, 5)).astype(np.float32))
    assert "over all inputs" in trtkit.compare(good, bad, feeds, task="none").report[0].evidence


@pytest.mark.parametrize("seed", range(5))
def test_noise_is_no_fault_in_outputs_with_a_tail(seed):
    logits = models.random(16, 200, seed=seed, scale=6) - np.linspace(0, 25, 200, dtype=np.float32)
    noisy = logits + models.random(16, 200, seed=seed + 9, scale=0.015)
    for finish in (
        lambda x: np.maximum(x, 0),
        lambda x: 1 / (1 + np.exp(-x)),
        lambda x: x / (1 + np.exp(-x)),
        lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
    ):
        assert verdict(finish(logits), in_fp16(finish(noisy))) == "right"


def test_background_does_not_hide_the_loss_of_a_small_object():
    mask = np.zeros((1, 256, 256), np.int64)
    mask[0, :12, :12] = 1
    nibbled = mask.copy()
    nibbled[0, 0, :3] = 0
    assert (verdict(mask, 0 * mask), verdict(mask, nibbled)) == ("wrong", "right")


def test_a_rare_class_does_not_vanish_behind_the_mean():
    scores = np.zeros((1, 30, 60, 60), np.float32)
    scores[0, np.arange(60) // 2 % 29, np.arange(60)] = 5
    scores[0, 29, :6, :6] = 5.01
    lost = scores.copy()
    lost[0, 29, :6, :6] = 4.99
    result = trtkit.compare(scores, lost, task="segment", precision="int8")
    assert result.task.figures["dice"] > 0.95 and "class 29 only at Dice 0.0000" in result.report[0].evidence


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_grey_image_is_not_failed_as_a_mask_full_of_ties(precision):
    grey = np.repeat(np.random.default_rng(0).uniform(0.2, 1, (1, 1, 64, 64)).astype(np.float32), 3, axis=1)
    sides = (models.head({"y": grey + models.random(*grey.shape, seed=seed, scale=3e-4)}) for seed in range(2))
    assert trtkit.compare(*sides, precision=precision).passed


def test_ties_are_excused_only_up_to_a_cap():
    scores = np.tile(np.float32([5, 4.99, 0]), (200, 1)) + models.random(200, 1)
    for count, expected in ((3, "right"), (30, "wrong"), (200, "wrong")):
        tipped = scores.copy()
        tipped[:count, 1] += 0.02
        assert verdict(scores, tipped) == expected
    assert verdict(scores[:1], tipped[:1]) == "not established"


def test_a_tie_is_the_same_before_and_after_a_softmax():
    logits = np.float32([[9, 8.95, 0], [0, 9, 1]])
    for other, passes in ((9.01, True), (12, False)):
        tipped = logits.copy()
        tipped[0, 1] = other
        reference = logits - np.float32([[0, 0 if passes else 2, 0], [0, 0, 0]])
        for finish in (lambda x: x, lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True)):
            assert trtkit.compare(finish(reference), finish(tipped), precision="fp16").task.passed == passes


def test_probabilities_are_held_to_the_error_of_their_logits():
    def softmax(x):
        return np.exp(x) / np.exp(x).sum(1, keepdims=True)

    logits = models.random(1, 1000, scale=2)
    assert verdict(softmax(logits), softmax(logits + models.random(1, 1000, seed=1, scale=0.04))) == "right"
    tail_lost = np.where(softmax(logits) < 0.005, 0, softmax(logits))
    assert verdict(softmax(logits), tail_lost) == verdict(softmax(logits), softmax(0.9 * logits)) == "wrong"


# Detection heads


def damages(task, first):
    """By name: the columns, and what happens to them. The extra columns begin at `first`."""
    found = {
        "scores zeroed": (slice(4, first if first != 6 else 5), lambda x: 0 * x),
        "scores a little lower": (slice(4, first if first != 6 else 5), lambda x: 0.93 * x),
        "boxes moved by 2 pixels": (slice(0, 4, 2) if first == 6 else slice(0, 1), lambda x: x + 2),
    }
    return (
        found
        | {
            "detect": {},
            "pose": {
                "keypoints moved by 3 pixels": (slice(first, None, 3), lambda x: x + 3),
                "one keypoint lost": (slice(first + 3, first + 5), lambda x: 0 * x),
                "visibility zeroed": (slice(first + 2, None, 3), lambda x: 0 * x),
            },
            "segment": {
                "coefficients negated": (slice(first, None), np.negative),
                "one zeroed": (slice(-1, None), lambda x: 0 * x),
            },
            "obb": {"angles turned by 6 degrees": (slice(first, None), lambda x: x + 0.1)},
        }[task]
    )


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("form", ["raw", "transposed", "final"])
@pytest.mark.parametrize("task", heads.CLASSES)
def test_every_part_of_every_head_is_judged(task, form, named):
    rows = heads.final(task) if form == "final" else heads.raw(task).transpose(0, 2, 1)
    metadata = {"task": task, "names": str(list(map(str, range(heads.CLASSES[task]))))} if named else {}

    def compared(candidate):
        sides = [side.transpose(0, 2, 1) if form == "raw" else side for side in (rows, candidate)]
        reference, other = (models.head({"output0": side}, 320, metadata) for side in sides)
        return trtkit.compare(reference, other, precision="fp16")

    sound = compared(in_fp16(rows))
    assert sound.passed and sound.task.agreed >= 25, sound
    for name, (columns, change) in damages(task, 6 if form == "final" else 4 + heads.CLASSES[task]).items():
        damaged = rows.copy()
        damaged[..., columns] = change(rows[..., columns])
        assert compared(damaged).verdict == "wrong", name


def test_boxes_are_matched_one_to_one():
    rows = np.zeros((1, 300, 6), np.float32)
    rows[0, :3] = [[0, 0, 50, 50, 0.9, 1], [99, 99, 150, 150, 0.8, 2], [200, 9, 250, 50, 0.7, 3]]
    twins = rows.copy()
    twins[0, :20] = rows[0, [0] * 18 + [1, 2]]
    assert trtkit.compare(rows, twins, precision="int8").task.summary.startswith("3 boxes match, 0 missing, 17 extra")
    assert trtkit.compare(twins, rows, precision="int8").task.figures["missing"] == 17


def test_a_fault_in_a_third_of_the_boxes_is_found():
    rows = heads.final("detect")
    for column, change in ((0, 2), (4, -0.02), (5, 0.5)):
        damaged = rows.copy()
        damaged[0, :10, column] += change
        assert verdict(rows, damaged) == "wrong"


def test_only_a_few_boxes_may_cross_the_threshold():
    rows = heads.final("detect")
    rows[0, 20:30, 4] = 0.252
    for count, expected in ((1, "right"), (10, "wrong")):
        lower = rows.copy()
        lower[0, 30 - count : 30, 4] = 0.248
        assert verdict(rows, lower) == expected


def test_a_box_at_the_threshold_of_a_model_s_own_nms_may_vanish():
    rows = heads.final("detect")
    rows[0, 29, 4], rows[0, 30:] = 0.252, 0
    fewer = rows.copy()
    fewer[0, 29] = 0
    assert verdict(rows, fewer) == "right"
    fewer[0, 28] = 0
    assert verdict(rows, fewer) == "wrong"


@pytest.mark.parametrize("form", [heads.raw, heads.final])
def test_zeroed_scores_are_found_even_if_nothing_was_detected(form):
    faint, scores = form("detect"), np.s_[:, 4:] if form is heads.raw else np.s_[..., 4]
    faint[scores] *= 0.1
    silent = faint.copy()
    silent[scores] = 0
    assert (verdict(faint, in_fp16(faint)), verdict(faint, silent)) == ("not established", "wrong")

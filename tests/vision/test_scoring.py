"""The accuracy metrics against reference scorers, and labels in memory."""

import contextlib
import copy
import io

import numpy as np
import pytest
from pycocotools import coco, cocoeval

import trtkit
from tests.support import datasets, models
from tests.support.helpers import fails
from trtkit import Detections, examples
from trtkit.examples import scenes
from trtkit.measure.accuracy import mean_average_precision
from trtkit.vision.classify.task import accuracy
from trtkit.vision.detect.average_precision import BoxScorer, TrueBoxes
from trtkit.vision.tasks import TASKS


def random_pairs(seed, count=30):
    """With crowds, tied scores, repeated detections, empty images, and a class that is never labelled."""
    rng, pairs = np.random.default_rng(seed), []
    for _ in range(count):
        labelled, strays = rng.integers(0, 7, 2)
        corners = rng.integers(0, 60, (labelled + strays, 2))
        boxes = np.hstack([corners, corners + rng.integers(5, 50, corners.shape)]).astype(np.float32)
        classes = np.concatenate([rng.integers(0, 4, labelled), rng.integers(0, 5, strays)])
        truth = TrueBoxes(boxes[:labelled], classes[:labelled], rng.random(labelled) < 0.15)
        picked = rng.integers(0, max(len(boxes), 1), 2 * len(boxes))
        moved = boxes[picked] + rng.integers(-2, 3, (len(picked), 4)).astype(np.float32)
        pairs.append((Detections(moved, rng.random(len(picked)).round(1).astype(np.float32), classes[picked]), truth))
    return pairs


def reference(pairs, dataset_class=coco.COCO, evaluator=cocoeval.COCOeval):
    """mAP50-95, mAP50 and each class's AP, from a library's own evaluation of the whole set with its defaults."""
    labels, found = [], []
    for image, (detections, truth) in enumerate(pairs):
        for rows, source, key, values in (
            (labels, truth, "iscrowd", truth.crowds.astype(int)),
            (found, detections, "score", detections.scores),
        ):
            for (x1, y1, x2, y2), number, value in zip(source.boxes.tolist(), source.class_ids, values, strict=True):
                box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), key: value.item()}
                rows.append({"id": len(rows) + 1, "image_id": image, "category_id": int(number), **box})
    with contextlib.redirect_stdout(io.StringIO()):
        true = dataset_class()
        true.dataset = {"info": {}, "images": [{"id": image} for image in range(len(pairs))], "annotations": labels}
        true.dataset["categories"] = [{"id": number} for number in range(80)]
        true.createIndex()
        scorer = evaluator(true, true.loadRes(copy.deepcopy(found)), "bbox")
        scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    classes = scorer.eval["precision"][:, :, :, 0, -1].mean(axis=(0, 1))
    return scorer.stats[0], scorer.stats[1], classes[classes >= 0]


def scored(pairs):
    scorer = BoxScorer()
    for pair in pairs:
        scorer.add(*pair)
    return scorer


@pytest.mark.parametrize("library", ["pycocotools", "faster_coco_eval"])
@pytest.mark.parametrize("seed", range(3))
def test_map_equals_the_reference_scorers(seed, library):
    module, pairs = pytest.importorskip(library), random_pairs(seed)
    classes = () if library == "pycocotools" else (module.COCO, module.COCOeval_faster)
    whole, half, by_class = reference(pairs, *classes)
    scorer = scored(pairs)
    assert 0.05 < whole < half < 0.95
    assert scorer.metrics() == pytest.approx({"map50_95": whole, "map50": half}, abs=1e-9)
    np.testing.assert_allclose(scorer.unweighted()[1], by_class, atol=1e-9)


def test_a_weight_counts_an_image_that_many_times():
    rng = np.random.default_rng(0)
    pairs = [
        (Detections(found.boxes, rng.random(len(found), np.float32), found.class_ids), truth)
        for found, truth in random_pairs(5)
    ]
    weights = rng.integers(0, 4, (3, len(pairs)), np.int32)
    expected = [reference([pairs[index] for index in np.arange(len(pairs)).repeat(row)])[0] for row in weights]
    np.testing.assert_allclose(scored(pairs).weighted(weights)[0], expected, atol=1e-9)


@pytest.mark.slow
def test_real_detections_score_as_in_pycocotools_and_ultralytics(yolo, test_data, monkeypatch):
    pairs, add = [], BoxScorer.add
    monkeypatch.setattr(BoxScorer, "add", lambda scorer, *pair: (pairs.append(pair), add(scorer, *pair)))
    result = trtkit.evaluate(yolo(), test_data("data/coco_val128"), pictures=0)
    metrics, (whole, half, _) = result.models[0].metrics, reference(pairs)
    assert (result.images, sum(item.labelled for item in result.models[0].classes)) == (128, 898)
    assert metrics == pytest.approx({"map50_95": whole, "map50": half}, abs=0.002)
    assert metrics["map50_95"] == pytest.approx(0.471, abs=0.02)


def test_every_box_of_a_dense_image_is_scored():
    corners = np.arange(150)[:, None] * 20 + np.array([0, 0, 10, 10])
    truth = Detections(corners.astype(np.float32), np.ones(150), np.zeros(150, int))
    assert mean_average_precision([(truth, truth)]) == 1
    with fails("nothing-compared"):
        mean_average_precision([(truth, truth[:0])])


@pytest.fixture(scope="module")
def detector():
    with trtkit.Detector(scenes.digit_yolo()) as pipeline:
        yield pipeline


def test_a_detector_is_scored_on_labels_in_memory_as_evaluate_does(detector, tmp_path):
    images, labels = zip(*datasets.digit_scenes(8), strict=True)
    metrics = trtkit.evaluate(scenes.digit_yolo(), datasets.yolo(tmp_path)).models[0].metrics
    backwards = [Detections(item.boxes, item.scores, 9 - item.class_ids, scenes.NAMES[::-1]) for item in labels]
    rows = [np.column_stack([item.boxes, item.class_ids]) for item in labels]
    lists = [[[*box, name] for box, name in zip(item.boxes.tolist(), item.labels, strict=True)] for item in labels]
    texts = {TASKS["detect"].score(detector, images, form) for form in (labels, backwards, rows, lists)}
    assert texts == {"against the true boxes, mAP50-95 {map50_95:.4f} and mAP50 {map50:.4f}".format(**metrics)}
    assert "mAP50-95 0." in TASKS["detect"].score(detector, images[:2], [labels[0], []])


@pytest.mark.parametrize(
    ("labels", "fragment"),
    [
        ([3], "not of shape ()"),
        ([np.zeros((2, 4))], "not of shape (2, 4)"),
        ([[[3, 0.5, 0.5, 0.1, 0.1]]], "x1, y1, x2, y2"),
        ([[[0.1, 0.1, 0.5, 0.5, 3]]], "in pixels"),
        ([[[0, 0, 9, 9, 10]]], "no class 10"),
        ([[[0, 0, 9, 9, "cat"]]], "no class `cat`"),
        ([[], []], "1 image and 2 box labels"),
        ([], "1 image and 0 box labels"),
        ("labels/", "must be a list"),
    ],
)
def test_boxes_that_do_not_fit_are_refused(detector, labels, fragment):
    with fails("invalid-argument", fragment):
        TASKS["detect"].score(detector, [datasets.digit_scenes(8)[0][0]], labels)


def test_class_labels_are_numbers_digits_or_names():
    images, labels = (part[:20] for part in datasets.digits())
    words, score = [scenes.NAMES[label].title() for label in labels], TASKS["classify"].score
    with trtkit.Classifier(examples.mnist_model(), names=scenes.NAMES) as classifier:
        predicted = np.array([classifier(image).class_id for image in images])
        expected = f"{np.count_nonzero(predicted == labels)} of 20 samples classified correctly"
        for form in (labels, labels.astype(float), labels.astype(str), words, [np.asarray(word) for word in words]):
            assert score(classifier, list(images), form) == accuracy(predicted, form, scenes.NAMES) == expected
        for wrong, fragment in (("cat", "no class `cat`"), (10, "no class 10"), (0.5, "0.5"), ([1, 0], "shape (2,)")):
            with fails("invalid-argument", "labels[0]", fragment):
                score(classifier, [images[0]], [wrong])
    with fails("invalid-argument", "no class names"):
        accuracy(predicted, words)
    with fails("invalid-argument", "19 labels"):
        accuracy(predicted, labels[1:])


def test_true_masks_in_memory():
    (images, masks), score = zip(*datasets.nuclei(6), strict=True), TASKS["segment"].score
    with trtkit.Segmenter(examples.unet_model()) as segmenter:
        dice = np.mean([segmenter(image).dice(mask) for image, mask in datasets.nuclei(6)])
        for form in (masks, [mask * 255 for mask in masks], [mask > 0 for mask in masks]):
            assert f"mean Dice {dice:.4f}" in score(segmenter, images, form)
        for wrong, fragment in ((masks[0].T, "(48, 64), not (64, 48)"), (masks[0] * 7, "value 7"), (1, "not ()")):
            with fails("invalid-argument", fragment):
                score(segmenter, images[:1], [wrong])
        with fails("invalid-argument", "6 images and 5 true masks"):
            score(segmenter, images, masks[:5])
    with trtkit.Segmenter(models.painter()) as segmenter:
        green = np.full((32, 32, 3), (0, 255, 0), np.uint8)
        assert "Dice 1.0000" in score(segmenter, [green], [np.where(np.eye(32), 255, 1)])

"""The mAP of masks, keypoints and oriented boxes, against pycocotools, Ultralytics and OpenCV on the same input."""

import contextlib
import copy
import io

import numpy as np
import pytest
from pycocotools import coco, cocoeval
from pycocotools import mask as coco_mask

from tests.support import datasets, digit_heads
from trtkit import Detections
from trtkit.vision.datasets.dataset import Problems
from trtkit.vision.detect import run_lengths
from trtkit.vision.detect.coco_labels import CocoDataset
from trtkit.vision.detect.head_scorers import InstanceMaskScorer, OrientedScorer, PoseScorer, UprightScorer
from trtkit.vision.detect.masks import Masks
from trtkit.vision.detect.outlines import rectangle_corners
from trtkit.vision.detect.true_boxes import Head, TrueBoxes, smallest_rectangle
from trtkit.vision.images import Frame

SIZE = 70, 90


def ellipse(box):
    y, x = np.indices(SIZE) + 0.5
    return np.square((x - box[0]) / box[2] * 2 - 1) + np.square((y - box[1]) / box[3] * 2 - 1) < 1


def random_set(seed, count=20):
    """COCO labels and results: polygons in parts, both kinds of run lengths, crowds, hidden points and tied scores."""
    rng, labels, results = np.random.default_rng(seed), [], []
    for image in range(count):
        for _ in range(rng.integers(0, 6)):
            box = np.concatenate([rng.uniform(-5, 55, 2), rng.uniform(12, 45, 2)]).round(2)
            turns = np.linspace(0, 2 * np.pi, 12, endpoint=False)
            ring = (box[:2] + box[2:] * (1 + np.column_stack([np.cos(turns), np.sin(turns)])) / 2).round(2)
            form = rng.choice(["one", "two", "text", "counts"])
            parts = {"one": [ring], "two": [ring[:6], ring[6:]]}.get(form, ())
            outline = [part.ravel().tolist() for part in parts] or digit_heads.run_lengths(ellipse(box), form)
            points = np.column_stack([box[:2] + box[2:] * rng.random((17, 2)), rng.integers(0, 3, 17)])
            points[:, 2] *= rng.random() > 0.2
            ids = {"image_id": image, "category_id": int(rng.integers(3))}
            label = {"id": len(labels) + 1, "bbox": box.tolist(), "iscrowd": int(rng.random() < 0.15), **ids}
            label |= {"segmentation": outline, "area": box[2] * box[3] * rng.uniform(0.3, 0.9)}
            label |= {"keypoints": points.ravel().tolist(), "num_keypoints": int(np.count_nonzero(points[:, 2]))}
            labels.append(label)
            for _ in range(rng.integers(0, 4)):
                moved, guess = box + rng.normal(0, 1.5, 4), points + rng.normal(0, rng.uniform(0, 3), (17, 3))
                results.append(ids | {"score": round(rng.random(), 1), "box": moved, "keypoints": guess.ravel()})
    content = {"info": {}, "annotations": labels, "categories": [{"id": n, "name": f"c{n}"} for n in range(3)]}
    content["images"] = [{"id": n, "file_name": f"{n}.png", "height": 70, "width": 90} for n in range(count)]
    return content, results


def as_detections(results):
    boxes = np.reshape([item["box"] for item in results], (-1, 4))
    return Detections(
        np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
        np.float32([item["score"] for item in results]),
        np.array([item["category_id"] for item in results], int),
        keypoints=np.reshape([item["keypoints"] for item in results], (-1, 17, 3)),
        masks=Masks.from_array(np.reshape(list(map(ellipse, boxes)), (-1, *SIZE))),
    )


def reference(content, results, kind):
    found = []
    for item in results:
        shape = {"segmentation": digit_heads.run_lengths(ellipse(item["box"]))} if kind == "segm" else {}
        found.append({key: item[key] for key in ("image_id", "category_id", "score", "keypoints")} | shape)
    with contextlib.redirect_stdout(io.StringIO()):
        true = coco.COCO()
        true.dataset = copy.deepcopy(content)
        true.createIndex()
        scorer = cocoeval.COCOeval(true, true.loadRes(found), kind)
        scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    return scorer.stats[:2], scorer.eval["precision"][:, :, :, 0, -1].mean(axis=(0, 1))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kind", "head", "scorer_class"),
    [("segm", Head("masks"), InstanceMaskScorer), ("keypoints", Head("pose", 17), PoseScorer)],
)
def test_a_coco_file_scores_as_in_pycocotools(seed, kind, head, scorer_class, tmp_path):
    (content, results), scorer, frame = random_set(seed), scorer_class(), Frame(np.zeros(SIZE, np.uint8))
    datasets.write(tmp_path / "0.png", np.zeros(SIZE, np.uint8))
    dataset = CocoDataset(datasets.write_json(tmp_path / "labels.json", content), Problems(), head)
    for image in range(len(content["images"])):
        scorer.add(as_detections([item for item in results if item["image_id"] == image]), dataset.truth(image, frame))
    whole, by_class = reference(content, results, kind)
    assert 0.05 < whole[0] < whole[1] < 0.95
    np.testing.assert_allclose(list(scorer.metrics().values()), whole, atol=1e-9)
    np.testing.assert_allclose(scorer.unweighted()[1], by_class, atol=1e-9)


def test_run_lengths_are_those_of_pycocotools():
    rng = np.random.default_rng(0)
    masks = np.array([rng.random((37, 41)) < share for share in (0, 0.002, 0.1, 0.5, 0.98, 1)])
    masks[2, :, :9] = masks[2, 30:] = False
    for mask, rle in zip(masks, run_lengths.from_masks(Masks.from_array(masks)), strict=True):
        assert rle == coco_mask.encode(np.asfortranarray(mask, np.uint8))
        assert run_lengths.from_counts(rle["counts"].decode(), mask.shape) == rle
        np.testing.assert_array_equal(run_lengths.to_masks([None, rle], mask.shape)[1], mask)


def test_masks_are_scored_without_being_expanded():
    size, windows = (60_000, 70_000), np.array([[50_000, 40_000, 50_020, 40_010]])  # 4 GB for one whole mask
    found = Detections(windows * 1.0, np.ones(1), np.zeros(1, int))
    found.masks, scorer = Masks.from_crops(size, windows, [np.ones((10, 20), bool)]), InstanceMaskScorer()
    scorer.add(found, TrueBoxes.of(found, Head("masks").shapes(found, size)))
    assert scorer.metrics() == {"mask_map50_95": 1, "mask_map50": 1}


def test_the_smallest_rectangle_is_that_of_opencv():
    cv2, rng = pytest.importorskip("cv2"), np.random.default_rng(0)
    for count in (4, 4, 5, 8, 30, 200):
        points = np.float32(rng.normal(0, (30, 10), (count, 2)) @ rng.normal(size=(2, 2)))
        ours, (_, sides, _) = smallest_rectangle(points.astype(float)), cv2.minAreaRect(points)
        assert ours[2] * ours[3] == pytest.approx(sides[0] * sides[1], rel=1e-4)
        corners = np.float32(rectangle_corners(ours[None])[0])
        assert min(cv2.pointPolygonTest(corners, point, True) for point in points.tolist()) > -1e-3
    for flat in ([[1, 1]] * 4, [[0, 0], [3, 4], [6, 8]]):
        assert np.prod(smallest_rectangle(np.array(flat, float))[2:4]) == pytest.approx(0)


def oriented(rows):
    corners = rectangle_corners(rows)
    boxes = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    return Detections(boxes, np.ones(len(rows)), np.zeros(len(rows), int), oriented=rows)


def test_overlaps_are_those_of_ultralytics():
    metrics, torch = pytest.importorskip("ultralytics.utils.metrics"), pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    true = oriented(rng.uniform((0, 0, 10, 10, -1), (40, 40, 60, 30, 2), (9, 5)))
    found = oriented(true.oriented + rng.normal(0, (2, 2, 2, 2, 0.2), (9, 5)))
    outlines = [Head("obb").outlined([corners], SIZE) for corners in true.polygons]
    expected = metrics.batch_probiou(found.oriented, true.oriented)
    np.testing.assert_allclose(OrientedScorer().overlaps(found, TrueBoxes.of(true, outlines)), expected, atol=1e-6)
    for count, sigmas in ((17, metrics.OKS_SIGMA), (5, np.ones(5) / 5)):
        true.keypoints = np.dstack([rng.uniform(0, 40, (9, count, 2)), np.tile(np.arange(count) % 3, (9, 1))])
        found.keypoints = true.keypoints + rng.normal(0, 3, (9, count, 3))
        areas = 0.53 * np.prod(true.boxes[:, 2:] - true.boxes[:, :2], axis=1)
        expected = metrics.kpt_iou(*map(torch.tensor, (true.keypoints, found.keypoints, areas)), sigmas).T
        ours = PoseScorer().overlaps(found, TrueBoxes.of(true, Head("pose", count).shapes(true, SIZE)))
        np.testing.assert_allclose(ours, expected, atol=1e-6)


def test_a_turned_square_shows_in_the_upright_boxes():
    true, found = (oriented(np.array([[40, 40, 20, 20, angle]])) for angle in (0, np.pi / 4))
    scorers = OrientedScorer(), UprightScorer()
    for scorer in scorers:
        scorer.add(found, TrueBoxes.of(true, list(true.oriented)))
    assert scorers[0].metrics()["map50_95"] == 1 and scorers[1].metrics()["upright_map50_95"] < 0.2

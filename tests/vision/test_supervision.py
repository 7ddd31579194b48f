"""`Detections.to_supervision`, with the real library and Roboflow's trackers."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.support.detections import HEADS, NAMES, SIZE, made
from tests.support.helpers import fails

sv = pytest.importorskip("supervision")


def from_ultralytics(found):
    """The same detections as Ultralytics' own `Results`."""
    torch = pytest.importorskip("torch")
    results = pytest.importorskip("ultralytics.engine.results")
    ends = [found.scores, found.class_ids]
    parts = {"masks": found.masks, "keypoints": found.keypoints, "boxes": np.column_stack([found.boxes, *ends])}
    if found.oriented is not None:
        parts = {"obb": np.column_stack([found.oriented, *ends])}
    tensors = {name: torch.tensor(np.asarray(part, np.float32)) for name, part in parts.items() if part is not None}
    return results.Results(np.zeros((*SIZE, 3), np.uint8), "", dict(enumerate(NAMES)), **tensors)


@pytest.mark.parametrize("head", HEADS)
def test_it_is_what_supervision_makes_of_ultralytics_results(head):
    found = made(head)
    ours, theirs = found.to_supervision(), sv.Detections.from_ultralytics(from_ultralytics(found))
    assert np.allclose(ours.xyxy, theirs.xyxy, atol=1e-3) and np.allclose(ours.confidence, theirs.confidence)
    assert np.array_equal(ours.class_id, theirs.class_id) and np.array_equal(ours.mask, theirs.mask)
    assert ours["class_name"].tolist() == theirs["class_name"].tolist()
    assert head == "pose" or ours.data.keys() == theirs.data.keys()
    if head == "obb":
        assert np.allclose(ours[sv.config.ORIENTED_BOX_COORDINATES], theirs["xyxyxyxy"], atol=1e-3)
    assert not np.shares_memory(ours.xyxy, found.boxes)


def test_keypoints_come_out_as_supervisions_own():
    found = made("pose")
    ours = sv.KeyPoints.from_detections(found.to_supervision())
    theirs = sv.KeyPoints.from_ultralytics(from_ultralytics(found))
    for name in ("xy", "keypoint_confidence", "detection_confidence", "class_id"):
        assert np.allclose(getattr(ours, name), getattr(theirs, name)), name
    assert ours.visible.sum(axis=1).tolist() == [16, 16]


@pytest.mark.parametrize("head", HEADS)
def test_a_tracker_and_the_annotators_take_it(head):
    tracker = pytest.importorskip("trackers").ByteTrackTracker(track_activation_threshold=0.5)
    found, blank = replace(made(head), scores=np.float32([0.9, 0.8])), np.zeros((*SIZE, 3), np.uint8)
    tracks = [tracker.update(replace(found, boxes=found.boxes + step).to_supervision()) for step in range(4)]
    assert sorted(tracks[-1].tracker_id) == sorted(tracks[-2].tracker_id) == [0, 1]
    empty = tracker.update(found[:0].to_supervision())
    annotator = {"masks": sv.MaskAnnotator, "obb": sv.OrientedBoxAnnotator, "pose": sv.EdgeAnnotator}
    for tracked in (tracks[-1], empty):
        drawn = sv.KeyPoints.from_detections(tracked) if head == "pose" else tracked
        assert annotator.get(head, sv.BoxAnnotator)().annotate(blank.copy(), drawn).any() == bool(len(tracked))
        assert sv.LabelAnnotator().annotate(blank.copy(), tracked).any() == bool(len(tracked))


def test_without_supervision_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "supervision", None)
    with fails("package-missing", "pip install supervision"):
        made("boxes").to_supervision()

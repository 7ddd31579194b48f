"""Pictures of masks, poses and oriented boxes."""

from dataclasses import replace

import numpy as np
import pytest

import trtkit
from tests.support.detections import HEADS, SIZE, made
from trtkit.vision.detect import drawing
from trtkit.vision.draw import class_colour, draw_labels, outline_boxes, resized

GREY = np.full((*SIZE, 3), 100, np.uint8)
GREY.flags.writeable = False


def changed(found, scale=1.0):
    return (drawing.draw(found, resized(GREY, scale), scale=scale) != 100).any(axis=2)


def draw_boxes(bgr, boxes, class_ids, names, scores=None, zoom=1):
    picture = outline_boxes(bgr, boxes, list(map(class_colour, class_ids)), zoom)
    draw_labels(picture, boxes, class_ids, names, scores, zoom)
    return picture


def test_boxes_alone_are_drawn_with_or_without_scores():
    found = made("boxes")
    assert (found.draw(GREY) == draw_boxes(GREY, found.boxes, [0, 2], found.labels, found.scores)).all()
    plain = drawing.draw(found, GREY, zoom=2, scores=False)
    assert (plain == draw_boxes(GREY, found.boxes, [0, 2], found.labels, zoom=2)).all()


@pytest.mark.parametrize("scale", [1, 0.5, 2.3])
def test_masks_are_translucent_and_keep_their_holes(scale):
    found = made("masks")
    painted = drawing.paint_masks(resized(GREY, scale), found.masks, [(200, 0, 0)] * 2, scale)
    expected = resized(np.asarray(found.masks).any(axis=0).astype(np.uint8), scale, smooth=False)
    assert ((painted != 100).any(axis=2) != expected).mean() <= (0 if scale == 1 else 0.01)
    picture = drawing.draw(found, resized(GREY, scale), scale=scale)
    assert (picture[round(140 * scale), round(70 * scale)] == 50 + np.array(class_colour(0)[::-1]) // 2).all()
    assert (picture[round(105 * scale), round(65 * scale)] == 100).all()


@pytest.mark.parametrize("scale", [1, 2])
def test_only_confident_keypoints_are_drawn_and_only_17_are_joined(scale):
    found = made("pose")
    points = (found.keypoints[0, :, :2] * scale).round().astype(int)
    marked, (x, y) = changed(found, scale), (points[13] + points[15]) // 2
    assert marked[points[:, 1], points[:, 0]].tolist() == [True] * 16 + [False]
    assert marked[y - 1 : y + 2, x - 1 : x + 2].any()
    assert not changed(replace(found, keypoints=found.keypoints[:, :16]), scale)[y, x]


def test_an_oriented_box_is_drawn_rotated_without_its_upright_box():
    found = made("obb")[0]
    marked, corners = changed(found), found.polygons[0]
    for x, y in ((corners + np.roll(corners, 1, axis=0)) / 2).round().astype(int):
        assert marked[y, x]
    left, _, _, bottom = found.boxes[0].astype(int)
    assert not marked[bottom - 10 : bottom + 2, left - 2 : left + 10].any()
    assert "radians" in found.to_html()


@pytest.mark.parametrize("head", HEADS)
def test_every_view_takes_every_head(head):
    found = made(head, image=GREY)
    for result in (found, found[:0]):
        assert "<img" in result.to_html()
        assert "<b>owl" not in trtkit.viz.detections(GREY, result, truth=result)._repr_html_()
        for image in (GREY[:1, :1], GREY[:90, :70], GREY[::-1, :, ::-1], np.asfortranarray(GREY)):
            assert result.draw(image).shape == image.shape


def test_figures_show_the_heads():
    axes = {head: trtkit.viz.detections(GREY, made(head)).figure.axes[0] for head in HEADS}
    assert [len(axes[head].lines) > 0 for head in HEADS] == [False, False, True, False]
    assert [np.ptp(axes[head].images[0].get_array()) > 0 for head in HEADS] == [False, True, False, False]
    assert np.allclose(axes["obb"].patches[-1].get_xy()[:4], made("obb").polygons[0], atol=1e-3)
    assert all(part.get_xlim() == (0, 300) for part in axes.values())


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e30])
def test_wild_numbers_are_drawn_without_error(value):
    pose, rotated = made("pose"), made("obb")
    pose.keypoints[0, :5, :2] = rotated.oriented[0] = value
    for found in (pose, rotated):
        assert found.draw(GREY).shape == GREY.shape
        assert trtkit.viz.detections(GREY, found)._repr_html_()


def test_check_boxes_says_that_it_ignores_angles():
    found = made("obb")
    assert trtkit.check_boxes(GREY, found.boxes, found).codes == ["check-skipped"]
    assert trtkit.check_boxes(GREY[:150, :250], found).ok  # oriented boxes are not clipped to the image
    assert trtkit.check_boxes(GREY, made("masks").boxes, made("masks")).codes == []


def test_check_boxes_does_not_take_a_few_pose_rows_for_columns():
    found = made("pose")[[0, 1, 0, 1, 0]]
    rows = np.column_stack([found.boxes, found.scores, found.class_ids, found.keypoints.reshape(5, -1)])
    assert trtkit.check_boxes(GREY, rows, found).codes == []

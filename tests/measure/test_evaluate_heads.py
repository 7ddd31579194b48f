"""`evaluate` on models of masks, keypoints and oriented boxes: the gate, the report, and their labels."""

import json
import pickle

import numpy as np
import onnx
import pytest

import trtkit
from tests.support import datasets, digit_heads
from tests.support.datasets import write, write_json
from tests.support.helpers import called, fails
from trtkit.examples import scenes
from trtkit.findings import notices
from trtkit.vision.tasks import TASKS

KEYS = {"masks": "mask_map50_95", "pose": "pose_map50_95", "obb": "map50_95"}
every_head = pytest.mark.parametrize("head", KEYS)


@pytest.fixture(scope="module")
def models():
    return {head: trtkit.load(digit_heads.model(head)) for head in KEYS}


@pytest.fixture(scope="module")
def expected(models, tmp_path_factory):
    """Each head's metrics on its YOLO labels."""
    return {head: scores(models[head], digit_heads.yolo(tmp_path_factory.mktemp(head), head)) for head in KEYS}


def scores(model, data, *codes):
    result = trtkit.evaluate(model, data, pictures=0)
    assert result.report.codes == list(codes), result.report
    return result.models[0].metrics


def change_lines(root, change, files="*.txt"):
    for path in (root / "labels/val").glob(files):
        write(path, "".join(" ".join(change(line.split())) + "\n" for line in path.read_text().splitlines()))


@every_head
def test_a_fault_that_leaves_the_boxes_fails_the_gate(head, tmp_path, capsys):
    paths, key = [tmp_path / name for name in ("right.onnx", "wrong.onnx")], KEYS[head]
    for path, faulty in zip(paths, (False, True), strict=True):
        onnx.save(digit_heads.model(head, faulty=faulty), path)
    options = "--data", digit_heads.yolo(tmp_path / "data", head), "--max-drop", 0.05, "--pictures", 1
    status, found = called(capsys, "evaluate", *paths, *options, "-o", tmp_path / "out")
    (finding,), title = found["findings"], found["titles"][key]
    assert status == 1 and finding["code"] == "accuracy-drop" and f"{title} to right.onnx" in finding["message"]
    right, wrong = (model["metrics"] for model in found["models"])
    boxes = "upright_map50_95" if head == "obb" else "map50_95"
    assert right[boxes] == wrong[boxes] > 0.5 and right[key] > wrong[key] + 0.15
    compared = {"map50_95": found["models"][1], **found["models"][1]["further"]}
    assert compared[key]["difference"]["excludes_zero"] and not compared[boxes]["difference"]["value"]
    assert np.mean([item["score"] for item in compared[key]["classes"]]) == pytest.approx(wrong[key])
    (picture,) = found["pictures"]
    assert picture["metric"] == title.replace("mAP50-95", "F1") and picture["scores"][0] > picture["scores"][1]
    page = (tmp_path / "out/report.html").read_text()
    assert f"{title} of wrong.onnx by class" in page and f"Difference in {title}" in page


@every_head
def test_the_same_model_passes(head, models, tmp_path):
    result = trtkit.evaluate([models[head]] * 2, digit_heads.yolo(tmp_path, head, 2), max_drop=0)
    assert result.passed and not result.report.codes and not result.pictures
    for text in (result.headline(), pickle.loads(pickle.dumps(result)).to_text()):
        assert all(result.titles[key] in text for key in result.models[0].compared())
    json.dumps(result.to_dict(), allow_nan=False)


def test_a_pickle_without_further_metrics_opens_whole(tmp_path):
    result = trtkit.evaluate(scenes.digit_yolo(), datasets.yolo(tmp_path, 2), pictures=0)
    expected = result.to_text(), result.to_dict()
    del vars(result.models[0])["further"]
    again = pickle.loads(pickle.dumps(result))
    assert (again.to_text(), again.to_dict()) == expected


@every_head
def test_labels_of_boxes_score_the_boxes_with_a_warning(head, models, tmp_path):
    write_json(tmp_path / "coco/labels.json", datasets.coco(tmp_path / "coco"))
    for data in (datasets.yolo(tmp_path / "yolo"), tmp_path / "coco"):
        result = trtkit.evaluate(models[head], data, pictures=1)
        (finding,) = (finding for finding in result.report if finding.code == "head-not-scored")
        assert finding.severity == "warning" and "not scored" in finding.message
        assert result.titles == {"map50_95": "mAP50-95", "map50": "mAP50"} and result.models[0].score > 0.05


@pytest.mark.parametrize("head", ["masks", "pose"])
def test_a_plain_detector_reads_such_labels_as_boxes(head, expected, tmp_path):
    boxes = {key: expected[head][key] for key in ("map50_95", "map50")}
    assert scores(scenes.digit_yolo(), digit_heads.yolo(tmp_path, head)) == pytest.approx(boxes)


def test_a_model_that_lost_its_head_fails_the_gate(models, tmp_path):
    pair, data = [models["masks"], scenes.digit_yolo()], digit_heads.yolo(tmp_path, "masks", 2)
    for given, max_drop, severity in ((pair, 0.5, "error"), (pair, None, "warning"), (pair[::-1], 0.5, "warning")):
        (finding,) = trtkit.evaluate(given, data, max_drop=max_drop, pictures=0).report
        assert (finding.code, finding.severity) == ("head-not-scored", severity) and "masks" in finding.evidence


def test_the_head_can_be_named(expected, tmp_path, capsys):
    onnx.save(digit_heads.model("obb", metadata=False), path := tmp_path / "bare.onnx")
    words = "evaluate", path, "--data", digit_heads.yolo(tmp_path / "data", "obb"), "--pictures", 0
    assert called(capsys, *words, "--head", "obb")[1]["models"][0]["metrics"] == expected["obb"]


def test_keypoints_that_are_not_numbers_are_wrong(models, tmp_path):
    broken = datasets.then(
        digit_heads.model("pose"), "Mul", np.where(np.arange(29) >= 14, np.nan, 1).astype("f4")[:, None]
    )
    result = trtkit.evaluate([models["pose"], broken], digit_heads.yolo(tmp_path, "pose"), max_drop=0.1, pictures=1)
    assert result.models[1].metrics["pose_map50"] == 0 and result.report.codes == ["accuracy-drop"]


@every_head
def test_coco_labels_score_as_yolo_labels_do(head, models, expected, tmp_path):
    content = digit_heads.coco(tmp_path / "val2017", head)
    if head == "pose":
        write_json(tmp_path / "annotations/instances_val2017.json", datasets.coco(tmp_path / "val2017"))
    write_json(tmp_path / f"annotations/{'person_keypoints' if head == 'pose' else 'instances'}_val2017.json", content)
    found = scores(models[head], tmp_path)
    assert found[KEYS[head]] == pytest.approx(expected[head][KEYS[head]]) and found.keys() == expected[head].keys()


def test_run_lengths_are_read_as_text_or_as_numbers(models, tmp_path):
    forms = [digit_heads.coco(tmp_path, "masks", 2, form) for form in ("text", "counts", "counts")]
    for item in forms[2]["annotations"]:
        item["segmentation"] = {key: list(map(str, value)) for key, value in item["segmentation"].items()}
    first, *others = (scores(models["masks"], write_json(tmp_path / "a.json", content)) for content in forms)
    assert others == [first, first] and first["mask_map50_95"] > 0.5


@pytest.mark.slow
@every_head
def test_deploy_scores_the_head(head, expected, tmp_path):
    onnx.save(digit_heads.model(head), path := tmp_path / "model.onnx")
    (images, labels), data = zip(*digit_heads.labels(head), strict=True), digit_heads.yolo(tmp_path / "data", head)
    options = {"precision": "fp32", "flavour": "tensorrt", "images": list(images)}
    result = trtkit.deploy(path, tmp_path / "out", labels=labels, data=data, **options)
    title = {"masks": "mask", "pose": "pose", "obb": "oriented"}[head] + " mAP50-95"
    assert title in result.stage("check").summary and title in result.stage("evaluate").summary
    assert f"{title} {expected[head][KEYS[head]]:.4f}" in result.html.read_text()
    result = trtkit.deploy(path, tmp_path / "out", labels=[truth for _, truth in datasets.digit_scenes(8)], **options)
    assert "head-not-scored" in result.report.codes and "not scored" in result.stage("check").summary


@every_head
def test_labels_in_memory_score_as_files_do(head, models, expected, tmp_path):
    images, labels = zip(*digit_heads.labels(head), strict=True)
    metrics = expected[head]
    if head == "masks":
        metrics = scores(models[head], write_json(tmp_path / "a.json", digit_heads.coco(tmp_path, head, form="text")))
    with trtkit.Detector(models[head]) as detector, notices.collecting() as noticed:
        assert f"mAP50-95 {metrics[KEYS[head]]:.4f}" in TASKS["detect"].score(detector, images, labels)
        assert not list(noticed)
        assert "not scored" in TASKS["detect"].score(detector, images, [truth for _, truth in datasets.digit_scenes(8)])
        assert [finding.code for finding in noticed] == ["head-not-scored"]
        wrong = labels[0][:]
        wrong.masks = np.zeros((len(wrong), 5, 5))
        wrong.keypoints = wrong.oriented = np.zeros((len(wrong), 2))
        with fails("invalid-argument", "labels[0]", {"masks": "(5, 5)", "pose": "(n, 5, 3)", "obb": "angle"}[head]):
            TASKS["detect"].score(detector, images[:1], [wrong])


@pytest.mark.parametrize(
    ("head", "form"), [("masks", "polygons"), ("masks", "counts"), ("pose", ""), ("obb", "polygons")]
)
@pytest.mark.parametrize("orientation", [6, 8])
def test_shapes_are_turned_with_their_photo(head, form, orientation, models, tmp_path):
    content = digit_heads.coco(tmp_path, head, 2, form)
    upright = scores(models[head], write_json(tmp_path / "a.json", content))

    def stored(points):
        x, y = np.transpose(points)
        return np.column_stack([y, 200 - x] if orientation == 6 else [120 - y, x])

    for item, (image, _) in zip(content["images"], datasets.digit_scenes(2), strict=True):
        undo = datasets.write_turned(tmp_path / item["file_name"], image, orientation)
        item.update(height=200, width=120)
    masks = [mask for _, truth in digit_heads.labels("masks", 2) for mask in truth.masks]
    for item, mask in zip(content["annotations"], masks, strict=True):
        corners = stored(np.cumsum(np.reshape(item["bbox"], (2, 2)), axis=0))
        item["bbox"] = [*corners.min(axis=0), *np.ptp(corners, axis=0)]
        if head == "pose":
            points = np.reshape(item["keypoints"], (-1, 3))
            item["keypoints"] = np.column_stack([stored(points[:, :2]), points[:, 2]]).ravel().tolist()
        elif form == "counts":
            item["segmentation"] = digit_heads.run_lengths(undo(mask), form)
        else:
            item["segmentation"] = [stored(np.reshape(item["segmentation"], (-1, 2))).ravel().tolist()]
    assert scores(models[head], write_json(tmp_path / "a.json", content), "labels-interpreted") == pytest.approx(
        upright
    )


@pytest.mark.parametrize("values", [2, 3])
def test_keypoints_with_or_without_visibility_and_kpt_shape(values, models, expected, tmp_path):
    assert scores(models["pose"], digit_heads.yolo(tmp_path, "pose", values=values)) == expected["pose"]
    write(tmp_path / "data.yaml", f"val: images/val\nnames: {datasets.NAMES}")
    assert scores(models["pose"], tmp_path, "labels-interpreted") == expected["pose"]


@pytest.mark.parametrize(("values", "hidden"), [(3, ["0", "0", "0"]), (2, ["-1", "-1"])])
def test_a_point_that_is_not_labelled_does_not_count(values, hidden, models, tmp_path):
    data = digit_heads.yolo(tmp_path, "pose", 2, values)
    # Only the middle point is left, which no swap moves.
    change_lines(data, lambda words: [*words[:5], *hidden * 4, *words[-values:]])
    result = trtkit.evaluate([models["pose"], digit_heads.model("pose", faulty=True)], data, max_drop=0)
    assert result.passed and result.models[1].metrics["pose_map50"] > 0.9


def test_the_data_can_give_its_own_sigmas(models, expected, tmp_path):
    config = digit_heads.yolo(tmp_path, "pose") / "data.yaml"
    text = config.read_text()
    assert scores(models["pose"], write(config, f"{text}kpt_oks_sigmas: {[0.2] * 5}")) == expected["pose"]
    strict = scores(models["pose"], write(config, f"{text}kpt_oks_sigmas: {[0.03] * 5}"))
    assert strict["pose_map50_95"] < expected["pose"]["pose_map50_95"] - 0.1
    for wrong in ("[0.1]", "0.1", "[a, b, c, d, e]", [0] * 5):
        with fails("dataset-invalid", "5 positive numbers"):
            scores(models["pose"], write(config, f"{text}kpt_oks_sigmas: {wrong}"))


def test_another_skeleton_is_not_scored(models, tmp_path):
    data = digit_heads.yolo(tmp_path / "yolo", "pose")
    change_lines(data, lambda words: words[:-3])
    write(data / "data.yaml", (data / "data.yaml").read_text().replace("[5, 3]", "[4, 3]"))
    content = digit_heads.coco(tmp_path / "coco", "pose")
    for item in content["annotations"]:
        del item["keypoints"][-3:]
    for labels in (data, write_json(tmp_path / "coco/a.json", content)):
        result = trtkit.evaluate(models["pose"], labels, pictures=0)
        assert set(result.report.codes) == {"head-not-scored"} and "the model 5" in str(result.report)
        assert list(result.titles) == ["map50_95", "map50"]


@every_head
def test_an_object_with_only_a_box_counts_neither_way(head, models, tmp_path):
    data, (image, truth) = digit_heads.yolo(tmp_path, head), datasets.digit_scenes(8)[0]
    if head == "obb":
        corners = np.array(next(digit_heads.labels(head))[1].polygons)
        truth = trtkit.Detections(np.hstack([corners.min(axis=1), corners.max(axis=1)]), truth.scores, truth.class_ids)
    write(data / "labels/val/0.txt", "\n".join(datasets.yolo_lines(truth, image.shape)))
    result = trtkit.evaluate(models[head], data, pictures=2, confidence=0.5)  # above every stray detection
    (finding,) = result.report
    assert finding.code == "head-not-scored" and f"leaves out {len(truth)} of" in finding.message
    (data / "labels/val/0.txt").unlink(), (data / "images/val/0.png").unlink()
    without = trtkit.evaluate(models[head], data, pictures=0, confidence=0.5)
    assert result.models[0].metrics[KEYS[head]] == pytest.approx(without.models[0].metrics[KEYS[head]])


@pytest.mark.parametrize(
    ("head", "change", "fragment"),
    [
        ("pose", lambda words: words[:-1], "a pose 20, but this has 19"),
        ("pose", lambda words: words[:-2], "a pose 20, but this has 18"),
        ("pose", lambda words: [*words[:-3], "120", "45", "2"], "fractions of the image"),
        ("pose", lambda words: [*words[:-1], "7"], "visibility of 0, 1 or 2"),
        ("masks", lambda words: words[:-1], "a polygon 7, 9 or more"),
        ("obb", lambda words: [*words[:-1], "57"], "fractions of the image"),
    ],
)
def test_a_malformed_line_is_named(head, change, fragment, models, tmp_path):
    change_lines(digit_heads.yolo(tmp_path, head, 3), change, "1.txt")
    (finding,) = trtkit.evaluate(models[head], tmp_path, pictures=0).report
    assert finding.code == "labels-malformed" and finding.where.endswith("1.txt:1") and fragment in finding.evidence


def test_the_corner_of_an_oriented_box_may_leave_the_image(models, tmp_path):
    write(digit_heads.yolo(tmp_path, "obb", 3) / "labels/val/1.txt", "3 -0.1 0.2 0.1 0.1 0.2 0.3 0 0.4")
    scores(models["obb"], tmp_path)


@pytest.mark.parametrize(
    ("head", "change", "fragment"),
    [
        ("masks", {"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, "lists of x and y"),
        ("masks", {"segmentation": "mask.png"}, "lists of x and y"),
        ("masks", {"segmentation": [[1, 2, 3, 4, 5, 1e12]]}, "far outside"),
        ("masks", {"segmentation": [[1, 2, 3, 4, 5, None]]}, "no number"),
        ("masks", {"segmentation": [[0.1, 0.1, 0.5, 0.1, 0.5, 0.5]]}, "fractions"),
        ("masks", {"segmentation": {"size": [200, 120], "counts": [24000]}}, "height and width, [120, 200]"),
        ("masks", {"segmentation": {"size": [120, 200], "counts": [5, 5]}}, "cover 10 pixels"),
        ("masks", {"segmentation": {"size": [120, 200], "counts": [24005, -5]}}, "not run lengths"),
        ("masks", {"segmentation": {"size": [120, 200], "counts": "b'é'"}}, "compressed run lengths"),
        ("pose", {"keypoints": [1, 2, 2, 3]}, "a visibility for each point"),
        ("pose", {"keypoints": [0.5, 0.5, 2] * 5}, "fractions"),
        ("pose", {"area": "large"}, "`area`"),
    ],
)
def test_a_malformed_annotation_is_named(head, change, fragment, models, tmp_path):
    content = digit_heads.coco(tmp_path, head, 3)
    content["annotations"][1] |= change
    (finding,) = trtkit.evaluate(models[head], write_json(tmp_path / "a.json", content), pictures=0).report
    assert finding.code == "labels-malformed" and finding.where.endswith("[1]") and fragment in finding.evidence

"""An engine beside its ONNX model, for each task."""

import pickle

import pytest

import trtkit
from tests.support import datasets
from tests.support.helpers import command_json
from trtkit import examples
from trtkit.examples import scenes

pytestmark = pytest.mark.gpu


def side_by_side(model, engine, data, floor, limit):
    result = trtkit.evaluate([model, engine], data, max_drop=limit)
    print(result)
    reference, built = result.models
    assert "ONNX Runtime" in reference.backend and "TensorRT" in built.backend
    assert result.passed and result.left_out == 0 and reference.score > floor
    assert built.metrics == pytest.approx(reference.metrics, abs=limit)
    assert pickle.loads(pickle.dumps(result)).headline() == result.headline()


def test_a_classifier(engines, tmp_path):
    data = datasets.class_folders(tmp_path, 500)
    side_by_side(examples.mnist_model(), engines("mnist"), data, 0.97, 0.005)


def test_a_segmenter(engines, tmp_path):
    """The crops are as large as the engine's smallest input, so that neither side pads them."""
    image, mask = examples.nuclei()
    for y in (0, 128, 256):
        for x in (0, 128, 256):
            datasets.write(tmp_path / f"images/{y}-{x}.png", image[y : y + 256, x : x + 256])
            datasets.write(tmp_path / f"masks/{y}-{x}.png", mask[y : y + 256, x : x + 256] * 255)
    side_by_side(examples.unet_model(), engines("unet"), tmp_path, 0.8, 0.005)


def test_a_detector_and_the_gate(engines, tmp_path):
    data, engine = datasets.yolo(tmp_path / "set", 100), engines("digit_yolo")
    side_by_side(scenes.digit_yolo(), engine, data, 0.7, 0.01)
    blind = tmp_path / "blind.onnx"
    blind.write_bytes(datasets.blind_detector(7).SerializeToString())
    status, found = command_json("evaluate", engine.path, blind, "--data", data, "--max-drop", 0.01, "-o", tmp_path)
    assert status == 1 and found["findings"][0]["code"] == "accuracy-drop"
    assert "seven" in found["findings"][0]["evidence"] and len(found["pictures"]) == 6

"""The quick part of the mutation benchmark: the bundled models, and a few faults in real YOLO heads."""

import pytest

pytest.importorskip("torchvision")

from benchmarks.mutations import subjects
from benchmarks.mutations.__main__ import engine_comparison, sound_conversions, trials

BUNDLED = ["mnist", "mnist-masked", "unet", "digit-yolo"]


def bundled(name):
    return next(subject for subject in subjects.bundled() if subject.name == name)


def check(subject, count):
    harmful = [trial for trial in trials(subject, count) if trial.changes_result]
    assert len(harmful) >= count // 8
    assert [trial.fault for trial in harmful if not {"fp32", "fp16"} <= trial.failed_at] == []
    assert [(name, result) for name, result in sound_conversions(subject) if result.verdict != "right"] == []


@pytest.mark.parametrize("name", BUNDLED)
def test_faults_in_the_bundled_models_fail_and_fp16_passes(name):
    check(bundled(name), 27)


@pytest.mark.parametrize("name", ["yolov8n-seg", "yolo11n-pose"])
@pytest.mark.slow
def test_faults_in_real_heads_fail_and_fp16_passes(name, test_data, bus):
    (subject,) = subjects.yolo_subjects(test_data(f"data/models/{name}_dequantised.onnx"), [bus, bus])
    check(subject, 9)


@pytest.mark.gpu
@pytest.mark.parametrize("name", BUNDLED)
def test_sound_fp16_engines_pass(name, tmp_path):
    (subject := bundled(name)).save(tmp_path)
    result = engine_comparison(subject, tmp_path / f"{name}.onnx", "fp16", 0)
    assert result.verdict == "right", result

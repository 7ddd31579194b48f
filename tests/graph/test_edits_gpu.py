"""Edited models, as engines."""

import numpy as np
import pytest

import trtkit
from tests.support import models
from tests.support.engines import X, wrapped_yolo
from trtkit import examples

pytestmark = pytest.mark.gpu


def test_naive_fp16_overflows_and_the_careful_conversion_does_not(engines):
    naive, careful = (
        trtkit.compare(models.overflowing("rms"), engines(name), X) for name in ("naive_fp16", "careful_fp16")
    )
    print(naive, careful, engines("naive_fp16"), engines("careful_fp16"), sep="\n")
    assert careful.passed and not naive.passed
    assert set(engines("careful_fp16").record.layer_precisions) == {"fp16", "fp32"}


def test_int8_runs_and_keeps_its_accuracy(engines):
    digits, labels = examples.mnist_digits()
    assert engines("mnist_int8").record.layer_precisions["int8"] >= 2
    for name in ("mnist_fp32", "mnist_int8"):
        with trtkit.load(engines(name)) as runner:
            accuracy = (runner.run(digits)["logits"].argmax(1) == labels).mean()
            timing = trtkit.benchmark(runner, digits, transfers=False)
            assert trtkit.compare(examples.mnist_model(), runner, digits).passed
        print(f"{name}: accuracy {accuracy:.3f}, {timing.median_ms:.4f} ms for 1,000 digits")
        assert accuracy > 0.98


def test_a_fixed_model_computes_what_the_original_did(engines):
    x = models.random(3, 8, 16)
    expected = np.concatenate([trtkit.load(models.transformer_block()).run(item[None])["y"] for item in x])
    assert trtkit.compare(expected, engines("fixed_block"), x).passed


def test_pixels_in_and_boxes_out(engines):
    pictures = [np.random.default_rng(seed).integers(0, 256, (2, 64, 96, 3), np.uint8) for seed in range(5)]
    result = trtkit.compare(wrapped_yolo(), engines("wrapped_yolo"), [*pictures, pictures[0] * 0], precision="fp16")
    print(result, engines("wrapped_yolo"), sep="\n")
    assert result.passed and result.task.agreed > 100


def test_compare_walks_an_engine(engines):
    result = trtkit.compare(models.two_inputs(), engines("two_inputs"), locate=True)
    assert result.passed
    found = trtkit.compare(
        examples.mnist_model(), engines("mnist_fp32"), examples.mnist_digits()[0], atol=0, locate=True
    )
    assert found.report[0].code == "first-divergence" and "Conv" in found.report[0].where, found

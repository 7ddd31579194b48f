import numpy as np
import onnx
import onnx.reference
import pytest

import trtkit
from tests.support import models
from trtkit.graph import external_data, fp16
from trtkit.graph import source as sources


def converted(model):
    before = model.SerializeToString()
    result, _ = fp16.convert(sources.read(model))
    assert model.SerializeToString() == before
    onnx.checker.check_model(result, full_check=True)
    return result


def evaluate(model, **feeds):
    """ONNX's own evaluator, which unlike ONNX Runtime really computes in FP16."""
    return onnx.reference.ReferenceEvaluator(model).run(None, feeds)[0]


def test_weights_halve_while_inputs_and_outputs_stay():
    result, x = converted(models.conv()), models.random(1, 3, 8, 8)
    assert [tensor.data_type for tensor in result.graph.initializer] == [onnx.TensorProto.FLOAT16]
    assert evaluate(result, x=x).dtype == np.float32
    assert 0 < np.abs(evaluate(result, x=x) - evaluate(models.conv(), x=x)).max() < 0.05


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (models.branching(), np.array([1, 2, 3, 4], np.float32)),
        (models.model("(int64[1] x) => (float[1] y) { f = Cast<to = 1>(x) y = Add(f, f) }"), np.array([4097])),
        (models.model("(float[1] x) => (float[1] y) { y = Mul(x, big) }", big=np.float32(1e6)), np.ones(1, np.float32)),
        (models.model("(float[1] x) => (float[1] y) { x_fp16 = Neg(x) y = Add(x, x_fp16) }"), np.ones(1, np.float32)),
        (
            models.model('(float[2] x) => (float[4] y) { y = Resize(x, "", s) }', s=np.array([2], np.float32)),
            np.array([1, 2], np.float32),
        ),
    ],
    ids=["control flow", "index arithmetic", "large constant", "name clash", "resize scales"],
)
def test_what_must_stay_exact_does(model, x):
    np.testing.assert_array_equal(evaluate(converted(model), x=x), evaluate(model, x=x))


def test_a_converted_yolo_finds_the_same_boxes(yolo, bus):
    result = trtkit.compare(yolo(), converted(onnx.load(yolo())), images=bus)
    assert (result.passed, result.precision, result.task.agreed) == (True, "fp16", 5)


def test_weights_past_the_limit_are_saved_beside_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(external_data, "INLINE_LIMIT", 1000)
    saved = sources.read(sources.save(models.conv(), tmp_path / "m.onnx"))
    assert len(saved.files) == 2
    assert saved.copy() == models.conv()

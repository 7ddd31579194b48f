import os

import numpy as np
import pytest

import trtkit
from tests.support import models, runner_contract
from tests.support.helpers import LFS_POINTER, fails, prefixed
from trtkit import examples
from trtkit.cuda.driver import find_gpu
from trtkit.engine import plan


class TestOnnxRunner(runner_contract.RunnerContract):
    @pytest.fixture
    def runner(self):
        with trtkit.load(models.two_inputs()) as runner:
            yield runner


def test_the_bundled_model_is_really_trained():
    digits, labels = examples.mnist_digits()
    with trtkit.load(examples.mnist_model()) as runner:
        assert "ONNX Runtime" in runner.backend
        assert (runner.run(digits)["logits"].argmax(1) == labels).mean() > 0.98
    assert np.bincount(labels).tolist() == [100] * 10


def test_wrong_shapes_get_the_likely_fix():
    with trtkit.load(models.conv()) as runner:
        with fails("shape-mismatch", "array[None]"):
            runner.run(models.random(3, 8, 8))
        with fails("shape-mismatch", "transpose(0, 3, 1, 2)"):
            runner.run(models.random(1, 8, 8, 3))
        with fails("invalid-argument", "CPU"):
            runner.run(models.random(1, 3, 8, 8), device=True)


def test_an_output_never_aliases_an_input():
    array = models.random(4)
    with trtkit.load(models.model("(float[4] x) => (float[4] x) {}")) as runner:
        assert not np.shares_memory(runner.run(array)["x"], array)


@pytest.fixture(scope="module")
def engine():
    return trtkit.build(models.conv()).path.read_bytes()


@pytest.mark.rtx
def test_an_ultralytics_prefix_is_read_and_skipped(engine, tmp_path):
    (tmp_path / "a.engine").write_bytes(prefixed(engine, task="detect", names={"1": "dog", "0": "cat"}, imgsz=[8, 8]))
    found = plan.read(tmp_path / "a.engine")
    assert found.content() == engine
    assert found.metadata == {"names": ["cat", "dog"], "task": "detect", "imgsz": [8, 8]}


@pytest.mark.rtx
def test_a_truncated_engine_is_named_without_a_gpu(engine, tmp_path):
    for content in (engine[:-1], engine[:20], prefixed(engine, a=1)[:-1], prefixed(engine, a="b" * 99)[:50]):
        (tmp_path / "a.engine").write_bytes(content)
        with fails("engine-file-invalid", "truncated"):
            trtkit.load(tmp_path / "a.engine")


def test_a_real_8_5_header(engine_from_8_5, tmp_path):
    assert plan.read(engine_from_8_5).version == "8.5.3.1"
    (tmp_path / "a.engine").write_bytes(engine_from_8_5.read_bytes()[:-1])
    with fails("engine-file-invalid", "truncated"):
        plan.read(tmp_path / "a.engine")


@pytest.mark.parametrize(
    ("content", "code", "text"),
    [
        (b"", "engine-file-invalid", "empty"),
        (LFS_POINTER, "git-lfs-pointer", "git lfs pull"),
        (models.conv().SerializeToString(), "engine-file-invalid", "an ONNX model"),
        (b"hello" * 40, "engine-file-invalid", "not a TensorRT engine"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_no_engine(tmp_path, content, code, text):
    (tmp_path / "a.engine").write_bytes(content)
    with fails(code, text):
        trtkit.load(tmp_path / "a.engine")


@pytest.mark.rtx
@pytest.mark.skipif(find_gpu() is not None, reason="needs a machine with no GPU")
def test_an_engine_never_falls_back_to_the_cpu(engine, tmp_path):
    (tmp_path / "no-suffix").write_bytes(engine)
    with fails("no-gpu"):
        trtkit.load(tmp_path / "no-suffix")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_named_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.onnx")
    for action in (trtkit.load, trtkit.lint, trtkit.inspect):
        with fails("file-unreadable", "is a pipe"):
            action(tmp_path / "a.onnx")

"""What TensorRT 8 computes for attributes that its parser does not read, and `lint` with the real parser."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trtkit
from tests.support import models
from trtkit.linter.lint import lint
from trtkit.releases import targets

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not targets.resolve(None).within("8.5-8.6"), reason="needs TensorRT 8.5 or 8.6"),
]


def scatter(attribute):
    text = f"(float[6] x) => (float[6] y) {{ y = ScatterND{attribute}(x, indices, updates) }}"
    return models.model(text, indices=np.array([[1], [4]]), updates=np.float32([10, 20]))


def resize(attribute):
    text = f'(float[1, 1, 16, 16] x) => (float[1, 1, 4, 4] y) {{ y = Resize<mode = "linear"{attribute}>(x, "", s) }}'
    return models.model(text, 18, s=np.float32([1, 1, 0.25, 0.25]))


# The model with the attribute, the model without it, and the input's shape.
PAIRS = {
    "scatter": (scatter('<reduction = "add">'), scatter(""), (6,)),
    "resize": (resize(", antialias = 1"), resize(""), (1, 1, 16, 16)),
}


def refused():
    text = """(float[1, 1, 8, 8] x) => (float[1, 1, 6, 6] y) {
        a = Relu(x) y = MaxPool<kernel_shape = [2, 2], dilations = [2, 2]>(a) }"""
    proto = models.model(text)
    proto.graph.node[1].name = "pool"
    return proto


def upsampling():
    text = """(float[1, 1, 3, 3] x) => (float[1, 2, 10, 8] y) {
        y = ConvTranspose<output_padding = [1, 1], strides = [3, 2]>(x, w) }"""
    return models.model(text, w=models.random(1, 2, 3, 3))


@pytest.fixture(scope="module")
def jobs():
    """Three builds, side by side; the other two jobs end in the parser."""
    with ThreadPoolExecutor(5) as pool:
        started = {name: pool.submit(trtkit.build, pair[0]) for name, pair in PAIRS.items()}
        started["healthy"] = pool.submit(lint, models.conv("n, 3, 8, 8"), judge="builder", timeout=300)
        started["refused"] = pool.submit(lint, refused(), judge="builder", timeout=300)
        started["upsampling"] = pool.submit(lint, upsampling(), judge="parser", timeout=300)
    return lambda name: started[name].result()


def output(runnable, x):
    with trtkit.load(runnable) as runner:
        return runner.run({"x": x})["y"]


@pytest.mark.parametrize("name", PAIRS)
def test_the_engine_computes_the_model_without_the_attribute(name, jobs):
    asked, plain, shape = PAIRS[name]
    x = models.random(*shape)
    computed = output(jobs(name), x)
    np.testing.assert_allclose(computed, output(plain, x), atol=1e-5)
    assert np.abs(computed - output(asked, x)).max() > 0.1
    assert lint(asked, judge="tables").codes[0] == "attribute-ignored"


@pytest.mark.parametrize("name", ["healthy", "upsampling"])
def test_lint_accepts_a_healthy_model(name, jobs):
    assert jobs(name).findings == ()


def test_lint_names_the_refused_node(jobs):
    (finding,) = jobs("refused")
    assert (finding.code, finding.where) == ("unsupported-attribute", "node `pool` (MaxPool)")
    assert "dilations other than 1" in finding.evidence

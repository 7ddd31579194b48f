"""On random small graphs, each edit keeps the outputs or refuses. The judge here is fresh input, not the edit's own."""

import collections
import math

import numpy as np
import pytest

import trtkit
from tests.support.models import model
from trtkit.graph import source as sources
from trtkit.graph.edits import axes, boundaries, constants, operators, opsets, precision, preprocess, verification

SHAPE = (1, 3, 4, 6)


def random_graph(seed):
    generator = np.random.default_rng(seed)
    lines, weights, tensors = [], {}, [("x", SHAPE)]

    def constant(value):
        weights[name := f"k{len(weights)}"] = value
        return name

    def floats(*shape):
        return constant((generator.standard_normal(shape) / 2).astype(np.float32))

    for step in range(generator.integers(3, 9)):
        x, shape = tensors[-1]
        axis, order = int(generator.integers(1, len(shape))), [0, *(1 + generator.permutation(len(shape) - 1)).tolist()]
        regrouped = [(1, math.prod(shape)), (1, shape[1], math.prod(shape[2:])), (1, 1, *shape[1:])][
            generator.integers(3)
        ]
        twin = next(name for name, other in tensors if other == shape)
        choices = [
            (f"{generator.choice(['Relu', 'Tanh', 'Gelu', 'Mish', 'HardSwish', 'Identity'])}({x})", shape),
            (f"Add({x}, {twin})", shape),
            (f"Softmax<axis = {axis}>({x})", shape),
            (f"Transpose<perm = {order}>({x})", tuple(shape[index] for index in order)),
            (f"Reshape({x}, {constant(np.array(regrouped))})", regrouped),
            (f"LayerNormalization<epsilon = 0.01>({x}, {floats(shape[-1])})", shape),
            (f"MatMul({x}, {floats(shape[-1], 4)})", (*shape[:-1], 4)),
            (f"ReduceMean({x}, {constant(np.array([axis]))})", (*shape[:axis], 1, *shape[axis + 1 :])),
            (f"Gather<axis = {axis}>({x}, {constant(np.array([-1, 0]))})", (*shape[:axis], 2, *shape[axis + 1 :])),
            (f"Concat<axis = 1>({floats(1, 1, *shape[2:])}, {x})", (1, shape[1] + 1, *shape[2:])),
            (f"Mul({x}, c{step})", shape),
        ]
        text, result = choices[generator.integers(len(choices))]
        lines += [f"c{step} = Neg({floats(shape[-1])})"] * (f"c{step}" in text) + [f"t{step} = {text}"]
        tensors.append((f"t{step}", result))
    used = {
        name: value for name, value in weights.items() if any(f"{name}{end}" in line for line in lines for end in ",)")
    }
    last, shape = tensors[-1]
    return model(f"(float{list(SHAPE)} x) => (float{list(shape)} {last}) {{ {' '.join(lines)} }}", 20, **used)


def run(proto, x):
    with trtkit.load(proto) as runner:
        return next(iter(runner.run(x).values()))


def fresh(count, seed=99):
    return np.random.default_rng(seed).uniform(-2, 2, (count, *SHAPE[1:])).astype(np.float32)


SAMPLES = [{"x": fresh(1, seed)} for seed in range(8)]
EDITS = {
    "fold": (constants.fold,),
    "simplify": (constants.simplify,),
    "narrow": (constants.narrow,),
    "rename": (boundaries.rename, {"x": "t0", "t0": "x"}),
    "expose": (boundaries.expose, ["t1"]),
    "extract": (boundaries.extract, ["x"], []),
    "rewrite": (operators.decompose, {"Gelu", "Mish", "HardSwish", "LayerNormalization"}),
    "lower": (opsets.lower, 13),
    "batch": (axes.resize, {0: None}),
    "size": (axes.resize, {2: None, 3: None}),
    "pixels": (preprocess.preprocess, False, 1 / 64, (2,), (1,)),
    "fp16": (precision.to_half, SAMPLES, []),
    "int8": (precision.to_int8, SAMPLES, []),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_keeps_outputs_or_refuses(name):
    transform, *arguments = EDITS[name]
    outcomes = collections.Counter()
    for seed in range(40):
        original = random_graph(seed)
        untouched = original.SerializeToString()
        try:
            draft = transform(sources.read(original), *arguments)
            verified = verification.check(sources.read(original), draft, None)
        except trtkit.TrtkitError as problem:
            assert problem.code in ("edit-changed-outputs", "edit-impossible"), (seed, problem)
            outcomes["refused"] += 1
            continue
        assert verified.differences and original.SerializeToString() == untouched, (seed, verified)
        x = given = fresh(5 if name == "batch" else 1)
        if name == "pixels":
            given = ((x + 2) * 64).astype(np.uint8).transpose(0, 2, 3, 1)
            x = (given.transpose(0, 3, 1, 2) / 64 - 2).astype(np.float32)
        expected = np.concatenate([run(original, item[None]) for item in x])
        share = {"fp16": 0.03, "int8": 0.25}.get(name, 1e-4)
        assert np.abs(run(draft.model, given) - expected).max() <= share * np.abs(expected).max() + 1e-6, seed
        outcomes["kept"] += 1
    assert outcomes["kept"] >= (8 if name in ("size", "int8") else 40), outcomes

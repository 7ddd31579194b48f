"""A real build and run of a tiny model, by the same code as `build` and `load`."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from trtkit.engine import build_job, plan
from trtkit.engine.trt_runner import TrtRunner
from trtkit.findings import failure
from trtkit.isolation.job import stage

# Small whole numbers, so that TF32 arithmetic gives the exact answer too.
_WEIGHTS = (np.arange(16, dtype=np.float32) % 5 - 2).reshape(4, 4, 1, 1)
_INPUT = (np.arange(256, dtype=np.float32) % 7 - 3).reshape(1, 4, 8, 8)


def probe(flavour: str, run: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        model = Path(name) / "trial.onnx"
        model.write_bytes(_model())
        build_job.build(str(model), name, flavour, {}, [], [], [], None)
        engine = plan.read(Path(name) / "engine")
        if not run:
            return
        stage("run")
        with TrtRunner(engine, device=0, plugins=[], cuda_graphs=False) as runner:
            actual = np.array(runner.run({"x": _INPUT})["y"])
    expected = np.maximum(np.einsum("oc,nchw->nohw", _WEIGHTS[:, :, 0, 0], _INPUT), 0)
    if not np.allclose(actual, expected, atol=1e-2):
        evidence = f"the largest difference is {np.abs(actual - expected).max():g}"
        raise failure("output-mismatch", "the trial engine ran, but its answer is wrong", evidence=evidence)


def _model() -> bytes:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, _INPUT.shape) for name in "xy")
    nodes = [helper.make_node("Conv", ["x", "w"], ["c"], kernel_shape=[1, 1]), helper.make_node("Relu", ["c"], ["y"])]
    graph = helper.make_graph(nodes, "trial", [x], [y], [numpy_helper.from_array(_WEIGHTS, "w")])
    return bytes(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]).SerializeToString()
    )

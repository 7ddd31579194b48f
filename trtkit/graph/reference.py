"""Running a model in ONNX Runtime, the reference."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx

from trtkit.findings import failure
from trtkit.graph.external_data import INLINE_LIMIT
from trtkit.graph.shape_inference import element_types
from trtkit.graph.source import Source
from trtkit.graph.surgery import set_nodes
from trtkit.graph.traversal import Names

Feeds = dict[str, np.ndarray]


def runtime() -> Any:
    """The `onnxruntime` module. Its wheels come late for a new Python, where trtkit installs without it."""
    try:
        import onnxruntime
    except ImportError as problem:
        raise failure(
            "reference-unavailable",
            "ONNX Runtime, which runs ONNX models, cannot be imported",
            evidence=str(problem),
            help="pip install onnxruntime; if there is none for this Python yet, use an older Python",
        ) from None
    return onnxruntime


def open_session(source: Source, *, optimise: bool = True) -> tuple[Any, str]:
    """A CPU session, and the name of what runs it."""
    onnxruntime = runtime()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Idle workers would otherwise spin, and slow whatever the caller does between runs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Fused integer kernels saturate on CPUs without VNNI. In float, Q/DQ nodes give the same result on every CPU.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    content = str(source.files[0]) if source.files else source.proto.SerializeToString()
    if source.precision == "fp16" and sum(path.stat().st_size for path in source.files) < INLINE_LIMIT:
        content = _with_real_halves(source.copy()).SerializeToString()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as problem:  # ONNX Runtime's exceptions share no narrower base
        invalid = type(problem).__name__ in ("InvalidGraph", "InvalidProtobuf") or "InferenceError" in str(problem)
        raise failure(
            "onnx-invalid" if invalid else "reference-unavailable",
            f"ONNX Runtime cannot load {source.name}",
            evidence=str(problem).strip(),
        ) from None
    return session, f"ONNX Runtime {onnxruntime.__version__} on the CPU"


class Evaluator:
    """Runs a model exactly as written, and gives `extra` tensors too."""

    def __init__(self, source: Source, extra: Iterable[str] = ()) -> None:
        self.source = source
        model = source.copy()
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in extra if name not in source.outputs)
        self._names = [value.name for value in model.graph.output]
        self._session, _ = open_session(Source(model), optimise=False)

    def __call__(self, feeds: Feeds) -> Feeds:
        try:
            results = self._session.run(
                self._names, {name: np.asarray(feeds[name], order="C") for name in self.source.inputs}
            )
        except Exception as problem:  # ONNX Runtime's exceptions share no narrower base
            shapes = ", ".join(f"`{name}` {array.shape}" for name, array in feeds.items())
            raise failure(
                "run-failed", f"ONNX Runtime cannot run it on {shapes}", evidence=str(problem).strip()
            ) from None
        return {
            name: result for name, result in zip(self._names, results, strict=True) if isinstance(result, np.ndarray)
        }


def _with_real_halves(model: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX Runtime's CPU kernels compute FP16 operators in FP32 and pass the results on unrounded, hiding overflow.

    Two Identity nodes after a tensor make it really be stored in FP16; a lone one would be widened too.
    """
    types, names, nodes = element_types(model), Names(model), []
    for node in model.graph.node:
        nodes.append(node)
        for position, name in enumerate(node.output):
            if types.get(name) == onnx.TensorProto.FLOAT16:
                node.output[position] = unrounded = names.fresh(f"{name}_unrounded")
                stored = names.fresh(f"{name}_stored")
                nodes += [onnx.helper.make_node("Identity", [a], [b]) for a, b in ((unrounded, stored), (stored, name))]
    set_nodes(model.graph, nodes)
    return model

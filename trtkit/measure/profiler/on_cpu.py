"""Timing the nodes of an ONNX model in ONNX Runtime."""

from __future__ import annotations

import collections
import contextlib
import itertools
import json
import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from trtkit.cuda.arrays import to_host
from trtkit.engine.runner import Runner, feed_arrays
from trtkit.files import scratch_folder
from trtkit.graph import source as sources
from trtkit.graph.reference import runtime, session_options, without_plugins
from trtkit.graph.topology import Topology
from trtkit.graph.traversal import reads
from trtkit.measure.profiler.layers import Layer
from trtkit.measure.profiler.nodes import node_name
from trtkit.measure.profiler.result import TimeProfile

_WARMUP = 2
_TYPES = {"int8": "int8", "uint8": "int8", "float16": "fp16", "bfloat16": "bf16", "float": "fp32"}


def measure(runner: Runner, source: sources.Source, feeds: Any, runs: int) -> TimeProfile:
    with contextlib.closing(runner.timings(feeds, transfers=True)) as timings:
        samples = list(itertools.islice(timings, _WARMUP, _WARMUP + runs))
    arrays = {name: np.asarray(to_host(array), order="C") for name, array in feed_arrays(runner, feeds).items()}
    with scratch_folder() as folder:
        optimised, events = _traced(source, arrays, runs, folder)
    return TimeProfile(
        name=runner.name,
        backend=runner.backend,
        layers=_layers(source.proto.graph, optimised, events),
        stages={"model": statistics.median(samples)},
        samples_ms=samples,
        shapes={name: array.shape for name, array in arrays.items()},
    )


def _traced(
    source: sources.Source, arrays: Mapping[str, np.ndarray], runs: int, folder: Path
) -> tuple[onnx.GraphProto, list[dict[str, Any]]]:
    """The graph that ONNX Runtime made of the model, and its trace."""
    onnxruntime = runtime()
    model = without_plugins(source).copy()
    for node in model.graph.node:
        node.name = node_name(node)
    options = session_options()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "trace")
    # The last level changes memory layouts and renames every tensor, after which nothing maps back to the model.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
    path = sources.save(model, folder / "model.onnx")
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    for _ in range(_WARMUP + runs):
        session.run(None, arrays)
    trace = Path(session.end_profiling()).read_text(encoding="utf-8", errors="replace")
    del session  # Windows cannot remove files that it has open
    return onnx.load(options.optimized_model_filepath, load_external_data=False).graph, _events(trace)


def _events(trace: str) -> list[dict[str, Any]]:
    """One event is one line. Some versions do not escape names, and a line that this breaks is skipped."""
    events = []
    for line in trace.splitlines():
        if "_kernel_time" in line:
            with contextlib.suppress(ValueError):
                events.append(json.loads(line.rstrip(","), strict=False))
    return events


def _layers(original: onnx.GraphProto, optimised: onnx.GraphProto, events: list[dict[str, Any]]) -> list[Layer]:
    traced = collections.defaultdict(list)
    for event in events:
        traced[event["name"].removesuffix("_kernel_time")].append(event)
    topology = Topology(original.node)
    kept = {name for node in optimised.node for name in (*reads(node), *node.output)}
    layers = []
    for node in optimised.node:
        own = traced[node.name][_WARMUP:]
        fused = sorted(topology.ancestors(node.output, stop=kept), reverse=True)  # the nodes fused into this one
        layers.append(
            Layer(
                node.name,
                statistics.median(event["dur"] for event in own) / 1000 if own else None,
                kind=node.op_type,
                precision=_precision(own[0]["args"]) if own else "",
                nodes=tuple(node_name(topology.nodes[index]) for index in fused),
                inputs=tuple(reads(node)),
                outputs=tuple(node.output),
            )
        )
    return layers


def _precision(details: Mapping[str, Any]) -> str:
    tensors = [*details.get("input_type_shape", ())[:1], *details.get("output_type_shape", ())]
    return next((precision for kind, precision in _TYPES.items() if any(kind in item for item in tensors)), "")

"""The `Runner` of a model in two parts: a head, and a tail that runs in ONNX Runtime on the CPU."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from trtkit.cuda.arrays import DeviceArray, DeviceView, to_host
from trtkit.cuda.driver import Context
from trtkit.cuda.memory import DeviceMemory
from trtkit.cuda.streams import Stream
from trtkit.engine.onnx_runner import OnnxRunner
from trtkit.engine.runner import Runner, check_target, feed_arrays, host_milliseconds
from trtkit.engine.trt_runner import TrtRunner
from trtkit.findings import Report, failure, markup, note
from trtkit.findings.terminal import plural
from trtkit.graph.outputs.tolerance import TOLERANCES
from trtkit.graph.tail import Tail
from trtkit.graph.tail_names import is_boundary
from trtkit.graph.tensors import TensorSpec


class TailRunner(Runner):
    """It has the inputs and outputs of the model before the cut. `head` and `tail` are the runners of its parts."""

    def __init__(self, head: Runner, tail: Tail) -> None:
        tail.check_fit(head.name, head.inputs, head.outputs)
        self.head, self.tail = head, OnnxRunner(tail.source)
        self.name, self.path, self.tail.name = head.name, head.path, f"the tail of {head.name}"
        self.inputs = {name: _as_given(head.inputs.get(name, spec), spec) for name, spec in tail.inputs.items()}
        self.outputs = self.tail.outputs | {name: spec for name, spec in head.outputs.items() if not is_boundary(name)}
        self.backend = f"{head.backend}, then its tail in {self.tail.backend}"
        self.precision = max(head.precision, self.tail.precision, key=list(TOLERANCES).index) if head.precision else ""
        self.profiles, self._value_ranges, self.metadata = head.profiles, head._value_ranges, head.metadata
        size = f"it has {plural(len(tail.source.proto.graph.node), 'node')}"
        said = note("tail-on-cpu", f"{self.tail.name} runs in {self.tail.backend}", evidence=size)
        self.report = Report([*(finding for finding in head.report if finding.code != "head-only"), said])

    def run(self, feeds: Any, *, device: bool = False, out: Mapping[str, Any] | None = None) -> dict[str, Any]:
        arrays, targets = feed_arrays(self, feeds), self._targets(out)
        cuda = self._cuda() if device or any(isinstance(target, DeviceView) for target in targets.values()) else None
        made = self.head.run(self.head_feeds(arrays))
        known = {**made, **arrays}
        self._check_boundary(made)
        made |= self.tail.run(
            {name: to_host(known[name]).astype(spec.dtype, copy=False) for name, spec in self.tail.inputs.items()}
        )
        results = {name: made[name] for name in self.outputs}
        for name, target in targets.items():
            check_target(name, target, results[name].shape)
        for name, result in results.items():
            if isinstance(given := targets.get(name), np.ndarray):
                given[...] = result
                results[name] = given
            elif cuda and (device or given is not None):
                results[name] = _uploaded(cuda, result, given)
        return results

    def head_feeds(self, feeds: Any) -> dict[str, Any]:
        """The feeds that `head` takes. An INT64 array has to be on the host to be narrowed for TensorRT 8."""
        arrays = feed_arrays(self, feeds)
        return {
            name: arrays[name] if arrays[name].dtype == spec.dtype else to_host(arrays[name])
            for name, spec in self.head.inputs.items()
        }

    def timings(self, feeds: Any, *, transfers: bool) -> Generator[float, None, None]:
        """Both parts, by the host's clock. The copies always count, since the tail cannot run without them."""
        while True:
            yield host_milliseconds(lambda: self.run(feeds))

    def close(self) -> None:
        self.head.close()
        self.tail.close()

    def _repr_html_(self) -> str:
        rows = [("model", self.name), ("head", self.head.backend), ("tail", self.tail.backend)]
        rows += [("input", str(spec)) for spec in self.inputs.values()]
        rows += [("output", str(spec)) for spec in self.outputs.values()]
        return markup.fragment(markup.table((), rows) + "".join(finding.to_html() for finding in self.report))

    def _cuda(self) -> Context:
        if not isinstance(self.head, TrtRunner):
            message = f"{self.name} runs on the CPU, so it cannot leave outputs on the GPU"
            raise failure("invalid-argument", message, help="build an engine from it, and load that")
        return self.head.engine.cuda

    def _check_boundary(self, made: Mapping[str, np.ndarray]) -> None:
        for name, spec in self.tail.inputs.items():
            if name in made and not spec.accepts(made[name].shape):
                raise failure(
                    "tail-invalid",
                    f"{self.tail.name} was cut for other sizes than its head now gives",
                    evidence=f"the tail reads {spec}, and the head gave {made[name].shape}",
                    help="change the batch or size of the original model, and cut it afterwards",
                )


def _as_given(spec: TensorSpec, original: TensorSpec) -> TensorSpec:
    """A head's input, with the type that it had before TensorRT 8 narrowed it."""
    return replace(spec, dtype=original.dtype) if (spec.dtype, original.dtype) == (np.int32, np.int64) else spec


def _uploaded(cuda: Context, array: np.ndarray, target: DeviceView | None) -> Any:
    packed = np.asarray(array, order="C")
    with cuda:
        stream = Stream(cuda)
        if target is None:
            target = DeviceView.of(DeviceArray(DeviceMemory(cuda, packed.nbytes), packed.shape, packed.dtype))
        if packed.nbytes:
            target.join(stream)
            stream.copy(target.pointer, packed.ctypes.data, packed.nbytes)
            stream.synchronize()
    return target.owner

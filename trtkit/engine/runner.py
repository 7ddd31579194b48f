"""`Runner`: the interface that engines and ONNX models share."""

from __future__ import annotations

import abc
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from trtkit.cuda.arrays import DeviceView, as_array
from trtkit.engine.profiles import Profile, opt_shapes, unknown_input
from trtkit.findings import Finding, Report, TrtkitError, error, failure
from trtkit.graph.samples import random_feeds
from trtkit.graph.tensors import TensorSpec

if TYPE_CHECKING:
    from trtkit.graph.source import Source

Array = np.ndarray | DeviceView
_R = TypeVar("_R", bound="Runner")


class Runner(abc.ABC):
    """A loaded engine or ONNX model, as `load` returns it. Any number of threads may call `run` at once.

    Attributes:
        name: the file's name, or "the model".
        path: the file; None for a model in memory.
        inputs, outputs: a `TensorSpec` by name, in the model's order.
        backend: what runs it, such as "TensorRT 8.5.3.1 on NVIDIA H200". It names ONNX Runtime too if the model's
            tail runs there.
        precision: "fp32", "fp16" or "int8"; "" if that is unknown.
        profiles: an engine's optimisation profiles: for each, the `min`, `opt` and `max` shape by input name.
        metadata: class `names`, `task` and `imgsz`, where the exporter recorded them.
        report: warnings from loading.
        source: the ONNX model, if that is what runs; None for an engine, or a model with a tail.
    """

    name: str
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]
    backend: str
    precision: str
    profiles: list[Profile]
    metadata: dict[str, Any]
    report: Report
    path: Path | None
    source: Source | None = None  # the ONNX model, if that is what runs
    _value_ranges: Sequence[Profile] = ()  # of the shape tensors

    @abc.abstractmethod
    def run(self, feeds: Any, *, device: bool = False, out: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Run the model once, and return every output by name.

        Args:
            feeds: an array for each input name, or a bare array if there is one input. Arrays may be on the host
                or on the GPU (torch, CuPy, pycuda or trtkit).
            device: leave the outputs on the GPU, as `DeviceArray`s.
            out: arrays, host or device, to write some or all of the outputs into.

        Returns:
            The outputs by name. They are complete, and later runs do not overwrite them.

        Raises:
            TrtkitError: `input-name`, `input-type`, `shape-mismatch` or `shape-out-of-profile` for wrong feeds,
                `run-failed`, or `runner-closed`.
        """

    @abc.abstractmethod
    def timings(self, feeds: Any, *, transfers: bool) -> Generator[float, None, None]:
        """Run the model repeatedly, and time each run. `trtkit.benchmark` adds warm-up and statistics.

        Args:
            feeds: the input, as `run` takes it.
            transfers: for an engine, include the copies to and from the GPU.

        Yields:
            The milliseconds of each run, without end.
        """

    @abc.abstractmethod
    def close(self) -> None:
        """Free the model's memory. Outputs already returned stay valid."""

    def sample(self, shapes: Mapping[str, Sequence[int]] | None = None) -> dict[str, np.ndarray]:
        """Generate seeded random input for `run`.

        Args:
            shapes: a shape by input name. By default the model's static shape, the first profile's `opt` shape, or
                a batch of one.

        Returns:
            An array for each input name.

        Raises:
            TrtkitError: `input-name` for an unknown name, or `input-shape-not-set` if a shape cannot be guessed.
        """
        for name in shapes or ():
            if name not in self.inputs:
                raise TrtkitError(unknown_input(name, self.inputs, self.name))
        shapes = {**opt_shapes(self.profiles), **(shapes or {})}
        return random_feeds(self.inputs, self.metadata, shapes, values=opt_shapes(self._value_ranges))

    def __enter__(self: _R) -> _R:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, specs.values())) for specs in (self.inputs, self.outputs))
        return f"<Runner {self.name}, {self.backend}: {inputs} -> {outputs}>"

    def _targets(self, out: Mapping[str, Any] | None) -> dict[str, Array]:
        targets = {}
        for name, value in (out or {}).items():
            if name not in self.outputs:
                raise failure(
                    "invalid-argument", f"there is no output named `{name}`", evidence=f"outputs: {list(self.outputs)}"
                )
            target = targets[name] = as_array(value)
            if isinstance(target, DeviceView):
                usable = target.contiguous
            else:
                usable = target is value and target.flags.c_contiguous and target.flags.writeable
            if not usable or target.dtype != self.outputs[name].dtype:
                message = f"out[{name!r}] must be a contiguous, writable {self.outputs[name].dtype.name} array"
                raise failure("invalid-argument", message)
        return targets


def feed_arrays(runner: Runner, feeds: Any) -> dict[str, Array]:
    """The feeds in the model's order, after checking their names, types and shapes."""
    if not isinstance(feeds, Mapping):
        if len(runner.inputs) != 1:
            message = f"{runner.name} has {len(runner.inputs)} inputs, so they must be given by name"
            raise failure("input-name", message, help=f"pass a dict with the keys {list(runner.inputs)}")
        feeds = dict.fromkeys(runner.inputs, feeds)
    if feeds.keys() != runner.inputs.keys():
        unknown = [unknown_input(name, runner.inputs, runner.name) for name in feeds if name not in runner.inputs]
        missing = [
            error("input-name", f"input `{name}` was not given", where=runner.name, evidence=f"expected: {spec}")
            for name, spec in runner.inputs.items()
            if name not in feeds
        ]
        raise TrtkitError(unknown or missing)
    arrays = {name: _typed(runner, spec, as_array(feeds[name])) for name, spec in runner.inputs.items()}
    for name, array in arrays.items():
        if not runner.inputs[name].accepts(array.shape):
            raise TrtkitError(_wrong_shape(runner.inputs[name], array.shape, runner.name))
    return arrays


def _typed(runner: Runner, spec: TensorSpec, array: Array) -> Array:
    if array.dtype == spec.dtype:
        return array
    if isinstance(array, np.ndarray):
        # TensorRT 8 turns INT64 inputs into INT32; the same feeds should serve the model and its engine.
        narrowed = (array.dtype.name, spec.dtype.name) == ("int64", "int32")
        if array.dtype.name == spec.dtype.name or (narrowed and np.array_equal(array.astype(spec.dtype), array)):
            return array.astype(spec.dtype)
    advice = f"convert it to {spec.dtype.name}"
    if array.dtype == np.uint8 and spec.dtype.kind == "f":
        advice += ", and scale the pixels as they were scaled in training"
    message = f"input `{spec.name}` is {array.dtype.name}, but must be {spec.dtype.name}"
    raise failure("input-type", message, where=runner.name, help=advice)


def check_target(name: str, target: Array, shape: tuple[int, ...]) -> None:
    if target.shape != shape:
        raise failure("shape-mismatch", f"out[{name!r}] has shape {target.shape}, but the output has {shape}")


def closed_error(name: str) -> TrtkitError:
    return failure("runner-closed", f"{name} has been closed", help="load it again")


def _wrong_shape(spec: TensorSpec, shape: tuple[int, ...], where: str) -> Finding:
    rank = len(spec.shape or ())
    message = f"input `{spec.name}` has the wrong " + ("shape" if len(shape) == rank else "number of axes")
    if spec.accepts((1, *shape)):
        advice = "add the batch axis: array[None]"
    elif len(shape) == 4 and spec.accepts((shape[0], shape[3], shape[1], shape[2])):
        advice = "put the channels first: array.transpose(0, 3, 1, 2)"
    else:
        advice = "give it the model's shape, or export the model with dynamic axes"
    return error("shape-mismatch", message, where=where, evidence=f"{shape}; expected: {spec.shape}", help=advice)


def host_milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000

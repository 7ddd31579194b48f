"""One thread's share of an engine runner: an execution context, its buffers and its captured graph."""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from trtkit.cuda.arrays import DeviceArray, DeviceView
from trtkit.cuda.driver import Context
from trtkit.cuda.memory import Buffer, DeviceMemory, PinnedMemory, Pool, host_array
from trtkit.cuda.streams import Replayer
from trtkit.engine.context import Execution, LateOutput
from trtkit.engine.runner import Array, check_target
from trtkit.engine.runtime import Engine
from trtkit.graph.tensors import Shape

_ALIGNMENT = 256  # what TensorRT asks of every address
_PINNED_LIMIT = 256 << 20  # a caller who keeps more results than this gets ordinary memory for the rest


class Results:
    """Memory for outputs, which comes back when the caller drops them."""

    def __init__(self, cuda: Context) -> None:
        self.cuda = cuda
        self.device = Pool(lambda size: DeviceMemory(cuda, size))
        self._pinned = Pool(lambda size: PinnedMemory(cuda, size))

    def on_device(self, shape: Shape, dtype: np.dtype[Any]) -> DeviceArray:
        return DeviceArray(self.device.borrow(math.prod(shape) * dtype.itemsize), shape, dtype)

    def on_host(self, shape: Shape, dtype: np.dtype[Any]) -> np.ndarray:
        size = math.prod(shape) * dtype.itemsize
        if size < 1 << 16 or self._pinned.lent_bytes() + size > _PINNED_LIMIT:
            return np.empty(shape, dtype)
        return host_array(self._pinned.borrow(size), shape, dtype)

    def close(self) -> None:
        self.device.close()
        self._pinned.close()


class Worker:
    def __init__(self, engine: Engine, profile: int, results: Results, cuda_graphs: bool) -> None:
        self._engine, self._results = engine, results
        self.execution = Execution(engine, profile)
        self.stream = self.execution.stream
        self._buffers: dict[str, Buffer] = collections.defaultdict(lambda: Buffer(engine.cuda))
        self._staging = Buffer(engine.cuda)
        self._addresses: dict[str, int] = {}
        self._configured: object = None
        self._shapes: dict[str, Shape] = {}
        self._late: dict[str, LateOutput] = {}
        self._held: dict[str, np.ndarray] = {}
        # Capturing costs several runs, so wait until the same shapes and addresses have come up twice.
        self.replayer = Replayer(self.stream, enabled=cuda_graphs and not engine.on_host, direct_runs=2)

    def enqueue(
        self, arrays: Mapping[str, Array], values: Mapping[str, Shape], targets: Mapping[str, Array], device: bool
    ) -> dict[str, Any]:
        """Queue the copies and the engine. The outputs are ready once the stream has been synchronised."""
        for name, array in arrays.items():
            self._bind(name, self._input_address(name, array))
        self._configure({name: array.shape for name, array in arrays.items()}, values)
        places = {name: self._place(name, shape, targets.get(name), device) for name, shape in self._shapes.items()}
        self.launch()
        return {name: self._deliver(name, place, targets.get(name), device) for name, place in places.items()}

    def launch(self) -> None:
        """Queue the engine alone, on whatever its buffers hold."""
        if self._late or not (self.replayer.graph or self.execution.capturable()):
            self.execution.enqueue()
        else:
            self.replayer.run(self.execution.enqueue)

    def _bind(self, name: str, address: int) -> None:
        if self._addresses.get(name) != address:
            self.replayer.reset()
            self.execution.bind(name, address)
            self._addresses[name] = address

    def _in_place(self, array: DeviceView) -> bool:
        return array.contiguous and array.pointer % _ALIGNMENT == 0 and array.join(self.stream)

    def _input_address(self, name: str, array: Array) -> int:
        if isinstance(array, DeviceView):
            if self._in_place(array):
                return array.pointer
            address = self._buffers[name].reserve(array.nbytes)
            array.pack(self.stream, address, self._staging)
            return address
        if name in self._engine.on_host:
            return self._hold(name, array).ctypes.data
        packed = np.asarray(array, order="C")  # a temporary is safe: CUDA has read pageable memory when it returns
        address = self._buffers[name].reserve(packed.nbytes)
        self.stream.upload(address, packed.ctypes.data, packed.nbytes)
        return address

    def _hold(self, name: str, array: np.ndarray) -> np.ndarray:
        """A copy of a host tensor that is aligned, and that lives until the next run."""
        block = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
        held = self._held[name] = np.ndarray(array.shape, array.dtype, block, -block.ctypes.data % _ALIGNMENT)
        held[...] = array
        return held

    def _configure(self, shapes: dict[str, Shape], values: Mapping[str, Shape]) -> None:
        if self._configured == (shapes, values):
            return
        self._configured = None
        self.replayer.reset()
        self._shapes = self.execution.set_shapes(shapes)
        for name, shape in self._shapes.items():
            if -1 in shape and name not in self._late:
                self._late[name] = self.execution.allocate_on_demand(name, self._results.device)
        self._configured = (shapes, values)

    def _place(self, name: str, shape: Shape, target: Array | None, device: bool) -> Any:
        """Bind where the engine writes an output: a caller's array, a new one, or this worker's buffer (None)."""
        if name in self._late:
            return None
        dtype, place = self._engine.outputs[name].dtype, None
        if target is not None:
            check_target(name, target, shape)
        if name in self._engine.on_host:
            address = self._hold(name, np.zeros(shape, dtype)).ctypes.data
        elif isinstance(target, DeviceView) and self._in_place(target):
            address, place = target.pointer, target.owner
        elif device and target is None:
            place = self._results.on_device(shape, dtype)
            address = place.pointer
        else:
            address = self._buffers[name].reserve(math.prod(shape) * dtype.itemsize)
        self._bind(name, address)
        return place

    def _deliver(self, name: str, place: Any, target: Array | None, device: bool) -> Any:
        if place is not None:
            return place
        shape, dtype = self._shapes[name], self._engine.outputs[name].dtype
        if name in self._late:
            self.stream.synchronize()
            made = DeviceArray(self._late[name].take(), self._late[name].shape, dtype)
            if device and target is None:
                return made
            shape, source = made.shape, made.pointer
        else:
            source = self._addresses[name]
        if target is None:
            target = (
                DeviceView.of(self._results.on_device(shape, dtype)) if device else self._results.on_host(shape, dtype)
            )
        check_target(name, target, shape)
        if name in self._engine.on_host:
            self.stream.synchronize()
        if isinstance(target, DeviceView):
            target.join(self.stream)
        self.stream.copy(
            target.pointer if isinstance(target, DeviceView) else target.ctypes.data, source, target.nbytes
        )
        if name in self._late:
            self.stream.synchronize()  # `made` goes back to the pool now
        return target.owner if isinstance(target, DeviceView) else target

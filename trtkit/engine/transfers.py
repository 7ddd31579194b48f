"""Copying a run's inputs to the GPU, and its outputs to where the caller wants them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from trtkit.cuda.arrays import DeviceArray, DeviceView
from trtkit.cuda.driver import Context
from trtkit.cuda.memory import Buffer, DeviceMemory, PinnedMemory, Pool, host_array
from trtkit.engine.context import ExecutionContext
from trtkit.engine.runner import Array, check_target
from trtkit.engine.runtime import Engine
from trtkit.graph.tensors import Shape

_ALIGNMENT = 256  # what TensorRT asks of every address
_PINNED_LIMIT = 256 << 20  # a caller who keeps more results than this gets ordinary memory for the rest


class OutputMemory:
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


class RunContext(ExecutionContext):
    """The per-thread execution context of a `Runner`, which takes and gives arrays on the host or the GPU."""

    def __init__(self, engine: Engine, profile: int, memory: OutputMemory, cuda_graphs: bool) -> None:
        super().__init__(engine, profile, cuda_graphs=cuda_graphs)
        self._memory, self._staging = memory, Buffer(engine.cuda)
        self._held: dict[str, np.ndarray] = {}

    def submit(
        self, arrays: Mapping[str, Array], values: Mapping[str, Shape], targets: Mapping[str, Array], device: bool
    ) -> dict[str, Any]:
        """Queue the copies and the engine. The outputs are ready once the stream has been synchronised."""
        for name, array in arrays.items():
            self.bind(name, self._input_address(name, array))
        self.set_shapes({name: array.shape for name, array in arrays.items()}, values)
        for name, shape in self.output_shapes.items():
            if -1 in shape and name not in self._late:
                self.allocate_on_demand(name, self._memory.device)
        places = {
            name: self._place(name, shape, targets.get(name), device) for name, shape in self.output_shapes.items()
        }
        self.launch()
        return {name: self._deliver(name, place, targets.get(name), device) for name, place in places.items()}

    def _in_place(self, array: DeviceView) -> bool:
        return array.contiguous and array.pointer % _ALIGNMENT == 0 and array.join(self.stream)

    def _input_address(self, name: str, array: Array) -> int:
        if isinstance(array, DeviceView):
            if self._in_place(array):
                return array.pointer
            address = self.bind_buffer(name, array.nbytes)
            array.pack(self.stream, address, self._staging)
            return address
        if name in self.engine.on_host:
            return self._hold(name, array).ctypes.data
        packed = np.asarray(array, order="C")  # a temporary is safe: CUDA has read pageable memory when it returns
        address = self.bind_buffer(name, packed.nbytes)
        self.stream.upload(address, packed.ctypes.data, packed.nbytes)
        return address

    def _hold(self, name: str, array: np.ndarray) -> np.ndarray:
        """A copy of a host tensor that is aligned, and that lives until the next run."""
        block = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
        held = self._held[name] = np.ndarray(array.shape, array.dtype, block, -block.ctypes.data % _ALIGNMENT)
        held[...] = array
        return held

    def _place(self, name: str, shape: Shape, target: Array | None, device: bool) -> Any:
        """Bind where the engine writes an output: a caller's array, a new one, or this context's buffer (None)."""
        if name in self._late:
            return None
        dtype, place = self.engine.outputs[name].dtype, None
        if target is not None:
            check_target(name, target, shape)
        if name in self.engine.on_host:
            address = self._hold(name, np.zeros(shape, dtype)).ctypes.data
        elif isinstance(target, DeviceView) and self._in_place(target):
            address, place = target.pointer, target.owner
        elif device and target is None:
            place = self._memory.on_device(shape, dtype)
            address = place.pointer
        else:
            address = self.bind_buffer(name, math.prod(shape) * dtype.itemsize)
        self.bind(name, address)
        return place

    def _deliver(self, name: str, place: Any, target: Array | None, device: bool) -> Any:
        if place is not None:
            return place
        shape, dtype = self.output_shapes[name], self.engine.outputs[name].dtype
        if name in self._late:
            self.stream.synchronize()
            made = DeviceArray(self._late[name].take(), self._late[name].shape, dtype)
            if device and target is None:
                return made
            shape, source = made.shape, made.pointer
        else:
            source = self.addresses[name]
        if target is None:
            target = (
                DeviceView.of(self._memory.on_device(shape, dtype)) if device else self._memory.on_host(shape, dtype)
            )
        check_target(name, target, shape)
        if name in self.engine.on_host:
            self.stream.synchronize()
        if isinstance(target, DeviceView):
            target.join(self.stream)
        self.stream.copy(
            target.pointer if isinstance(target, DeviceView) else target.ctypes.data, source, target.nbytes
        )
        if name in self._late:
            self.stream.synchronize()  # `made` goes back to the pool now
        return target.owner if isinstance(target, DeviceView) else target

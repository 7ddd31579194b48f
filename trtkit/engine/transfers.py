"""Copy a run's inputs to the GPU, and its outputs to their destinations."""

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

_ALIGNMENT = 256  # TensorRT requires this of every tensor address
_MAX_PINNED_BYTES = 256 << 20  # a caller who keeps more results than this gets pageable memory for the rest


class OutputMemory:
    """Pooled memory for outputs, which is reused once the caller drops them."""

    def __init__(self, cuda: Context) -> None:
        self.cuda = cuda
        self.device = Pool(lambda size: DeviceMemory(cuda, size))
        self._pinned = Pool(lambda size: PinnedMemory(cuda, size))

    def on_device(self, shape: Shape, dtype: np.dtype[Any]) -> DeviceArray:
        return DeviceArray(self.device.borrow(math.prod(shape) * dtype.itemsize), shape, dtype)

    def on_host(self, shape: Shape, dtype: np.dtype[Any]) -> np.ndarray:
        size = math.prod(shape) * dtype.itemsize
        if size < 1 << 16 or self._pinned.used_bytes() + size > _MAX_PINNED_BYTES:
            return np.empty(shape, dtype)
        return host_array(self._pinned.borrow(size), shape, dtype)

    def close(self) -> None:
        self.device.close()
        self._pinned.close()


class RunContext(ExecutionContext):
    """The per-thread execution context of a `Runner`, which accepts and returns host or device arrays."""

    def __init__(self, engine: Engine, profile: int, memory: OutputMemory, cuda_graphs: bool) -> None:
        super().__init__(engine, profile, cuda_graphs=cuda_graphs)
        self._memory, self._staging = memory, Buffer(engine.cuda)
        self._host_copies: dict[str, np.ndarray] = {}

    def submit(
        self, arrays: Mapping[str, Array], values: Mapping[str, Shape], targets: Mapping[str, Array], device: bool
    ) -> dict[str, Any]:
        """Queue the copies and the engine. The outputs are ready once the stream has been synchronised."""
        for name, array in arrays.items():
            self.bind(name, self._input_address(name, array))
        self.set_shapes({name: array.shape for name, array in arrays.items()}, values)
        for name, shape in self.output_shapes.items():
            if -1 in shape and name not in self._on_demand:
                self.allocate_on_demand(name, self._memory.device)
        bound = {
            name: self._destination(name, shape, targets.get(name), device)
            for name, shape in self.output_shapes.items()
        }
        self.launch()
        return {name: self._copy_output(name, array, targets.get(name), device) for name, array in bound.items()}

    def _usable_in_place(self, array: DeviceView) -> bool:
        return array.contiguous and array.pointer % _ALIGNMENT == 0 and array.join(self.stream)

    def _input_address(self, name: str, array: Array) -> int:
        if isinstance(array, DeviceView):
            if self._usable_in_place(array):
                return array.pointer
            address = self.bind_buffer(name, array.nbytes)
            array.pack(self.stream, address, self._staging)
            return address
        if name in self.engine.on_host:
            return self._host_copy(name, array).ctypes.data
        packed = np.asarray(array, order="C")  # a temporary is safe: CUDA has read pageable memory when it returns
        address = self.bind_buffer(name, packed.nbytes)
        self.stream.upload(address, packed.ctypes.data, packed.nbytes)
        return address

    def _host_copy(self, name: str, array: np.ndarray) -> np.ndarray:
        """A copy of a host tensor that is aligned, and that lives until the next run."""
        block = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
        aligned = self._host_copies[name] = np.ndarray(array.shape, array.dtype, block, -block.ctypes.data % _ALIGNMENT)
        aligned[...] = array
        return aligned

    def _destination(self, name: str, shape: Shape, target: Array | None, device: bool) -> Any:
        """Bind where the engine writes an output: a caller's array, a new one, or this context's buffer (None)."""
        if name in self._on_demand:
            return None
        dtype, destination = self.engine.outputs[name].dtype, None
        if target is not None:
            check_target(name, target, shape)
        if name in self.engine.on_host:
            address = self._host_copy(name, np.zeros(shape, dtype)).ctypes.data
        elif isinstance(target, DeviceView) and self._usable_in_place(target):
            address, destination = target.pointer, target.owner
        elif device and target is None:
            destination = self._memory.on_device(shape, dtype)
            address = destination.pointer
        else:
            address = self.bind_buffer(name, math.prod(shape) * dtype.itemsize)
        self.bind(name, address)
        return destination

    def _copy_output(self, name: str, destination: Any, target: Array | None, device: bool) -> Any:
        if destination is not None:
            return destination
        shape, dtype = self.output_shapes[name], self.engine.outputs[name].dtype
        if name in self._on_demand:
            self.stream.synchronize()
            produced = DeviceArray(self._on_demand[name].take(), self._on_demand[name].shape, dtype)
            if device and target is None:
                return produced
            shape, source = produced.shape, produced.pointer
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
        if name in self._on_demand:
            self.stream.synchronize()  # `produced` goes back to the pool now
        return target.owner if isinstance(target, DeviceView) else target

"""Device memory, pinned host memory, and memory pools."""

from __future__ import annotations

import collections
import math
import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from trtkit.cuda.driver import Context, check, context
from trtkit.cuda.streams import Resource


class Memory(Resource):
    pointer: int
    size: int


class DeviceMemory(Memory):
    def __init__(self, context: Context, size: int) -> None:
        self.size = max(size, 1)  # TensorRT rejects a null address, even for an empty tensor
        super().__init__(context, check(context.api.cuMemAlloc(self.size)), context.api.cuMemFree)
        self.pointer = int(self.handle)


class PinnedMemory(Memory):
    """Page-locked host memory: copies to and from it are asynchronous, and kernels can address it."""

    def __init__(self, context: Context, size: int) -> None:
        self.size = max(size, 1)
        flags = context.api.CU_MEMHOSTALLOC_PORTABLE | context.api.CU_MEMHOSTALLOC_DEVICEMAP
        super().__init__(context, check(context.api.cuMemHostAlloc(self.size, flags)), context.api.cuMemFreeHost)
        self.pointer = int(self.handle)

    def device_pointer(self) -> int:
        return int(check(self._api.cuMemHostGetDevicePointer(self.pointer, 0)))


class Buffer:
    """Device memory that grows to the largest size requested."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.memory: DeviceMemory | None = None

    def reserve(self, size: int) -> int:
        """The address of at least `size` bytes. Growing moves the buffer and drops its content."""
        if self.memory is None or self.memory.size < size:
            self.memory = None  # free the old block before asking for a larger one
            self.memory = DeviceMemory(self._context, size)
        return self.memory.pointer


class PooledBlock:
    """A block from a `Pool`. It returns to the pool when the last array that uses it is freed."""

    def __init__(self, memory: Memory, released: collections.deque[Memory]) -> None:
        self.memory, self.pointer, self._released = memory, memory.pointer, released

    def __del__(self) -> None:
        self._released.append(self.memory)  # takes no lock: this can run inside the pool's own methods


class Pool:
    """Recycles blocks, so that results can belong to the caller without an allocation for each."""

    def __init__(self, allocate: Callable[[int], Memory], max_spare: int = 32) -> None:
        self._allocate, self._max_spare = allocate, max_spare
        self._released: collections.deque[Memory] = collections.deque()
        self._spare: list[Memory] = []
        self._lock = threading.Lock()
        self._used = 0

    def used_bytes(self) -> int:
        with self._lock:
            self._collect()
            return self._used

    def borrow(self, size: int) -> PooledBlock:
        size = _rounded(size)
        with self._lock:
            self._collect()
            memory = next((block for block in reversed(self._spare) if block.size == size), None)
            if memory is None:
                memory = self._allocate(size)
            else:
                self._spare.remove(memory)
            self._used += size
            return PooledBlock(memory, self._released)

    def close(self) -> None:
        """Free the spare blocks. Those in use are freed along with their arrays."""
        with self._lock:
            self._collect()
            self._spare.clear()
            self._released = collections.deque()

    def _collect(self) -> None:
        while self._released:
            self._spare.append(self._released.popleft())
            self._used -= self._spare[-1].size
        del self._spare[: -self._max_spare]


def _rounded(size: int) -> int:
    """Round up to one of four sizes per power of two, so that changing shapes find a block to reuse."""
    step = max(4096, 1 << max(size.bit_length() - 3, 0))
    return max(1, -(-size // step)) * step


class _HostView:
    def __init__(self, owner: Memory | PooledBlock, size: int) -> None:
        self.owner = owner
        self.__array_interface__ = {"data": (owner.pointer, False), "shape": (size,), "typestr": "|u1", "version": 3}


def host_array(owner: PinnedMemory | PooledBlock, shape: Sequence[int], dtype: np.dtype[Any]) -> np.ndarray:
    """A NumPy array over pinned memory, which lives as long as the array or any view of it."""
    return np.asarray(_HostView(owner, math.prod(shape) * dtype.itemsize)).view(dtype).reshape(shape)


def pinned_empty(shape: int | Sequence[int], dtype: DTypeLike = np.uint8, *, device: int = 0) -> np.ndarray:
    """Allocate an uninitialised NumPy array in pinned (page-locked) memory. Decode frames into one for fast uploads.

    Args:
        shape: the array's shape.
        dtype: its NumPy type.
        device: the index of the GPU whose CUDA context allocates it.

    Returns:
        A NumPy array. The memory is freed with the array and its last view.

    Raises:
        TrtkitError: `no-gpu` without a usable GPU, `package-missing` without cuda-bindings, or `out-of-memory`.

    Example:
        >>> import trtkit  # needs a GPU
        >>> frame = trtkit.pinned_empty((720, 1280, 3))
        >>> frame.shape, frame.dtype.name
        ((720, 1280, 3), 'uint8')
    """
    extents = tuple(shape) if isinstance(shape, Sequence) else (operator.index(shape),)
    kind = np.dtype(dtype)
    with context(device) as current:
        return host_array(PinnedMemory(current, math.prod(extents) * kind.itemsize), extents, kind)

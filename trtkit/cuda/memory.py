"""Device and pinned host memory, and pools that lend it to arrays."""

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
        self.size = max(size, 1)  # TensorRT refuses a null address, even for an empty tensor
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
    """Device memory that grows to the largest size asked of it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.memory: DeviceMemory | None = None

    def reserve(self, size: int) -> int:
        """The address of at least `size` bytes. Growing moves the buffer and drops its content."""
        if self.memory is None or self.memory.size < size:
            self.memory = None  # free the old block before asking for a larger one
            self.memory = DeviceMemory(self._context, size)
        return self.memory.pointer


class Loan:
    """A block of a `Pool`, which gets it back when the last array that uses it is gone."""

    def __init__(self, memory: Memory, returns: collections.deque[Memory]) -> None:
        self.memory, self.pointer, self._returns = memory, memory.pointer, returns

    def __del__(self) -> None:
        self._returns.append(self.memory)  # takes no lock: this can run inside the pool's own methods


class Pool:
    """Recycles blocks, so that results can belong to the caller without an allocation for each."""

    _SPARE_BLOCKS = 32

    def __init__(self, allocate: Callable[[int], Memory]) -> None:
        self._allocate = allocate
        self._returns: collections.deque[Memory] = collections.deque()
        self._spare: list[Memory] = []
        self._lock = threading.Lock()
        self._lent = 0

    def lent_bytes(self) -> int:
        with self._lock:
            self._collect()
            return self._lent

    def borrow(self, size: int) -> Loan:
        size = _rounded(size)
        with self._lock:
            self._collect()
            memory = next((block for block in reversed(self._spare) if block.size == size), None)
            if memory is None:
                memory = self._allocate(size)
            else:
                self._spare.remove(memory)
            self._lent += size
            return Loan(memory, self._returns)

    def close(self) -> None:
        """Free the spare blocks. Those on loan are freed when their arrays go."""
        with self._lock:
            self._collect()
            self._spare.clear()
            self._returns = collections.deque()

    def _collect(self) -> None:
        while self._returns:
            self._spare.append(self._returns.popleft())
            self._lent -= self._spare[-1].size
        del self._spare[: -self._SPARE_BLOCKS]


def _rounded(size: int) -> int:
    """Sizes come in four steps to each doubling, so that changing shapes find a block to reuse."""
    step = max(4096, 1 << max(size.bit_length() - 3, 0))
    return max(1, -(-size // step)) * step


class _HostView:
    def __init__(self, owner: Memory | Loan, size: int) -> None:
        self.owner = owner
        self.__array_interface__ = {"data": (owner.pointer, False), "shape": (size,), "typestr": "|u1", "version": 3}


def host_array(owner: PinnedMemory | Loan, shape: Sequence[int], dtype: np.dtype[Any]) -> np.ndarray:
    """A NumPy array over pinned memory, which lives as long as the array or any view of it."""
    return np.asarray(_HostView(owner, math.prod(shape) * dtype.itemsize)).view(dtype).reshape(shape)


def pinned_empty(shape: int | Sequence[int], dtype: DTypeLike = np.uint8, *, device: int = 0) -> np.ndarray:
    """An uninitialised NumPy array in pinned memory. Decode frames straight into one for the fastest upload."""
    extents = tuple(shape) if isinstance(shape, Sequence) else (operator.index(shape),)
    kind = np.dtype(dtype)
    with context(device) as current:
        return host_array(PinnedMemory(current, math.prod(extents) * kind.itemsize), extents, kind)

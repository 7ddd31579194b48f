"""Arrays on the GPU: those trtkit returns, and those of torch, CuPy or pycuda that it is given."""

from __future__ import annotations

import ctypes
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from trtkit.cuda.compiler import Kernel
from trtkit.cuda.driver import Context, api, check, context
from trtkit.cuda.memory import Buffer, DeviceMemory, PooledBlock
from trtkit.cuda.streams import Stream
from trtkit.findings import failure

_LEGACY_STREAM = 1


class DeviceArray:
    """A contiguous array in GPU memory. `torch.as_tensor(array, device="cuda")` and `cupy.asarray` share its memory.

    `Runner.run(..., device=True)` returns these, and `empty` and `from_numpy` create them.

    Attributes:
        pointer: the device address of the first element.
        shape: the array's shape.
        dtype: its NumPy type.
        nbytes: its size in bytes.
    """

    def __init__(self, memory: DeviceMemory | PooledBlock, shape: Sequence[int], dtype: DTypeLike) -> None:
        self._memory = memory
        self.pointer: int = memory.pointer
        self.shape: tuple[int, ...] = tuple(shape)
        self.dtype = np.dtype(dtype)

    @classmethod
    def empty(cls, shape: Sequence[int], dtype: DTypeLike, *, device: int = 0) -> DeviceArray:
        """Allocate an uninitialised array.

        Args:
            shape: the array's shape.
            dtype: its NumPy type.
            device: the GPU's index.

        Returns:
            The new `DeviceArray`.
        """
        with context(device) as current:
            return cls(DeviceMemory(current, math.prod(shape) * np.dtype(dtype).itemsize), shape, dtype)

    @classmethod
    def from_numpy(cls, array: ArrayLike, *, device: int = 0) -> DeviceArray:
        """Copy a host array to the GPU.

        Args:
            array: a NumPy array, or anything that converts to one.
            device: the GPU's index.

        Returns:
            A `DeviceArray` with the same shape, type and values. The copy has finished.
        """
        source = np.asarray(array, order="C")
        result = cls.empty(source.shape, source.dtype, device=device)
        with context(device) as current:
            stream = Stream(current)
            stream.upload(result.pointer, source.ctypes.data, source.nbytes)
            stream.synchronize()
        return result

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = (self.pointer if self.nbytes else 0, False)
        return {"shape": self.shape, "typestr": self.dtype.str, "data": data, "strides": None, "version": 3}

    def numpy(self) -> np.ndarray:
        """Copy the array to the host, and return it as a NumPy array."""
        return DeviceView.of(self).numpy()

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"


class _Strided(ctypes.Structure):
    _fields_ = (
        ("extents", ctypes.c_int64 * 8),
        ("strides", ctypes.c_int64 * 8),
        ("rank", ctypes.c_int),
        ("item_size", ctypes.c_int),
    )


class DeviceView:
    """A view of any device array through `__cuda_array_interface__`. It keeps its owner alive."""

    def __init__(self, owner: Any, interface: dict[str, Any]) -> None:
        self.owner = owner
        self.pointer = int(interface["data"][0] or 0)
        self.shape: tuple[int, ...] = tuple(map(int, interface["shape"]))
        self.dtype = owner.dtype if isinstance(owner, DeviceArray) else np.dtype(interface["typestr"])
        self.nbytes: int = math.prod(self.shape) * self.dtype.itemsize
        packed = tuple(math.prod(self.shape[axis + 1 :]) * self.dtype.itemsize for axis in range(len(self.shape)))
        self.strides: tuple[int, ...] = tuple(interface.get("strides") or packed)
        self.contiguous = self.strides == packed or all(
            extent == 1 or stride == expected
            for extent, stride, expected in zip(self.shape, self.strides, packed, strict=True)
        )
        self._stream = interface.get("stream")

    @classmethod
    def of(cls, owner: Any) -> DeviceView:
        return cls(owner, owner.__cuda_array_interface__)

    def join(self, stream: Stream) -> bool:
        """Order `stream` after the work that fills this array. True if the stream's kernels can address it."""
        if not self.nbytes:
            return False
        driver = stream.context.api
        owning_context = check(
            driver.cuPointerGetAttribute(driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_CONTEXT, self.pointer)
        )
        if int(owning_context) in (0, int(stream.context.handle)):  # memory from a stream-ordered pool has no context
            stream.wait_for(self._producer_stream())
        else:
            check(driver.cuCtxPushCurrent(owning_context))
            try:
                check(driver.cuCtxSynchronize())
            finally:
                driver.cuCtxPopCurrent()
        address = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_POINTER
        status, local = driver.cuPointerGetAttribute(address, self.pointer)
        return not status and int(local) == self.pointer

    def address(self, stream: Stream, staging: Buffer, *, copy: bool = False) -> int:
        """Where the stream's kernels find the first element: in place, or in a copy with the same strides."""
        if self.join(stream) and not copy:
            return self.pointer
        offset, size = span(self.shape, self.strides, self.dtype.itemsize)
        target = staging.reserve(size)
        stream.copy(target, self.pointer + offset, size)
        return target - offset

    def pack(self, stream: Stream, target: int, staging: Buffer) -> None:
        """Copy the elements to `target` in row-major order."""
        if self.contiguous or not self.nbytes:
            self.join(stream)
            stream.copy(target, self.pointer, self.nbytes)
            return
        count, source = math.prod(self.shape), self.address(stream, staging)
        layout = _Strided(self.shape, self.strides, len(self.shape), self.dtype.itemsize)
        Kernel(stream.context, Path(__file__).with_name("gather.cu"), "gather").launch(
            stream,
            (-(-count // 256), 1, 1),
            (256, 1, 1),
            [ctypes.c_uint64(target), ctypes.c_uint64(source), layout, ctypes.c_int64(count)],
        )

    def numpy(self) -> np.ndarray:
        if not self.nbytes:
            return np.empty(self.shape, self.dtype)
        offset, size = span(self.shape, self.strides, self.dtype.itemsize)
        block = np.empty(size, np.uint8)
        with self._device_context() as current:
            stream = Stream(current)
            self.join(stream)
            stream.download(block.ctypes.data, self.pointer + offset, size)
            stream.synchronize()
        return np.asarray(np.ndarray(self.shape, self.dtype, block, -offset, self.strides), order="C")

    def _device_context(self) -> Context:
        ordinal = api().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        return context(int(check(api().cuPointerGetAttribute(ordinal, self.pointer))))

    def _producer_stream(self) -> int:
        if self._stream:
            return int(self._stream)
        torch = sys.modules.get("torch")
        if torch and isinstance(self.owner, torch.Tensor):  # torch names no stream in its interface
            return int(torch.cuda.current_stream(self.owner.device).cuda_stream) or _LEGACY_STREAM
        return _LEGACY_STREAM


def span(shape: Sequence[int], strides: Sequence[int], item_size: int) -> tuple[int, int]:
    """The byte range of a strided array: its offset from the first element, and its length."""
    lowest = size = 0
    for extent, stride in zip(shape, strides, strict=True):
        reach = (extent - 1) * stride
        lowest += min(reach, 0)
        size += abs(reach)
    return lowest, size + item_size


def as_array(value: Any) -> np.ndarray | DeviceView:
    """A NumPy array or a view of a device array, for whichever `value` is."""
    if isinstance(value, np.ndarray | DeviceView):
        return value
    if getattr(value, "requires_grad", False):
        value = value.detach()
    interface = getattr(value, "__cuda_array_interface__", None)
    if interface is not None:
        return DeviceView(value, interface)
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as problem:
        raise failure("input-type", f"a {type(value).__name__} is not an array", evidence=str(problem)) from None


def to_host(value: Any) -> np.ndarray:
    array = as_array(value)
    return array if isinstance(array, np.ndarray) else array.numpy()

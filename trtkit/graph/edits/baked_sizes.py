"""Fix nodes with hard-coded batch or image sizes.

Shapes are inferred with each input axis multiplied by its prime in `PRIMES`. The factor by which an axis of any tensor
grows then shows which input axes it depends on.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import numpy_helper

from trtkit.findings import failure
from trtkit.graph.shape_inference import Stepper, extents, static_shape
from trtkit.graph.surgery import Writer, attributes, prune, set_nodes
from trtkit.graph.tensors import Shape
from trtkit.graph.traversal import label

PRIMES = {0: 11, 2: 13, 3: 17}  # by input axis
_BATCH, _HEIGHT, _WIDTH = PRIMES.values()


class SizeFixer:
    """`old` has every tensor's original type, `probes` the enlarged input types, and `name` is the reference input."""

    def __init__(
        self, model: onnx.ModelProto, old: Mapping[str, onnx.TypeProto], probes: Mapping[str, onnx.TypeProto], name: str
    ) -> None:
        self._model, self._old, self._name = model, old, name
        self._input = extents(old[name]) or ()
        self._write = Writer(model)
        self.probe = Stepper(model, probes)
        self._outside: dict[int, int] = {}  # by size of an axis merged with the batch, the factor outside the batch

    def run(self) -> list[str]:
        changes, fixers = [], {"Reshape": self._reshape, "Resize": self._resize}
        for node in self._model.graph.node:
            self._write.prefix = node.name or node.output[0]
            grown = any(self._factors(name) for name in node.input)
            if grown and fixers.get(node.op_type, self._constants)(node):
                changes.append(f"fixed the hard-coded size in {label(node)}")
            elif message := self.probe.step(node):
                raise failure(
                    "edit-impossible",
                    "the model has weights or constants that fit only the size it was exported at",
                    where=label(node),
                    evidence=message,
                    help="export it again with that axis dynamic, or at the size you need",
                )
            self._write.nodes.append(node)
        set_nodes(self._model.graph, self._write.take())
        prune(self._model.graph)
        return changes

    def _factors(self, name: str) -> dict[int, int]:
        """The growth factor of each axis of a tensor that changed; -1 if it is not a whole number."""
        old_shape, new_shape = extents(self._old.get(name)), extents(self.probe.types.get(name))
        if not old_shape or not new_shape:
            return {}
        pairs = [(axis, old, new) for axis, (old, new) in enumerate(zip(old_shape, new_shape, strict=True)) if old > 0]
        return {axis: new // old if new % old == 0 else -1 for axis, old, new in pairs if new > 0 and new != old}

    def _set_probed_shape(self, name: str, shape: list[int], like: str = "") -> None:
        """Record a tensor's probed shape. Its element type is its original one, or that of the constant `like`."""
        elem_type = self.probe.values[like].data_type if like else self._old[name].tensor_type.elem_type
        sizes = [size if size >= 0 else None for size in shape]
        self.probe.types[name] = onnx.helper.make_tensor_type_proto(elem_type, sizes)

    def _dynamic_size(self, size: int, factor: int) -> str:
        """A one-element tensor that computes `size` at run time, scaled with the input axes that `factor` encodes."""
        write, result, divisor = self._write, self._write.constant([size]), 1
        for axis, prime in PRIMES.items():
            while factor % prime == 0:
                result = write("Mul", result, write("Gather", write("Shape", self._name), write.constant([axis])))
                factor, divisor = factor // prime, divisor * self._input[axis]
        return write("Div", result, write.constant([divisor])) if divisor > 1 else result

    def _shape(self, sizes: Shape, factors: Mapping[int, int]) -> str:
        return self._write(
            "Concat", *(self._dynamic_size(size, factors.get(axis, 1)) for axis, size in enumerate(sizes)), axis=0
        )

    def _reshape(self, node: onnx.NodeProto) -> bool:
        data, result = node.input[0], node.output[0]
        source, target = static_shape(self._old.get(data)), static_shape(self._old.get(result))
        grown, new_shape = self._factors(data), self.probe.shape(data)
        if node.input[1] not in self.probe.values or not (source and target and new_shape):
            return self._dynamic_reshape(node)
        factors: dict[int, int] = {}
        for axis, factor in grown.items():
            shares = []
            if factor > 0 and factor % _BATCH == 0:
                shares.append((self._batch_axis(source, target, axis), _BATCH))
                factor //= _BATCH
            for index, share in [*shares, *_distribute_growth(source, target, axis, factor, self._input)]:
                factors[index] = factors.get(index, 1) * share if share > 0 and factors.get(index, 1) > 0 else -1
        same_prefix = [index for index in factors if source[: index + 1] == target[: index + 1]]
        copied = [index for index in same_prefix if factors[index] == grown.get(index)]
        free = [index for index in factors if index not in copied]
        sizes = [
            new_shape[index] if index in copied else size * max(factors.get(index, 1), 1)
            for index, size in enumerate(target)
        ]
        if len(free) <= 1:
            del node.attribute[:]  # `allowzero` would stop a zero from meaning "copy from the input"
            wildcards = dict.fromkeys(copied, 0) | dict.fromkeys(free, -1)
            node.input[1] = self._write.constant([wildcards.get(index, size) for index, size in enumerate(target)])
            for index in free:
                sizes[index] = math.prod(new_shape) // math.prod(sizes[:index] + sizes[index + 1 :])
        else:
            node.input[1] = self._shape(target, factors)
        self._set_probed_shape(result, sizes)
        return True

    def _batch_axis(self, source: Shape, target: Shape, axis: int) -> int:
        """The axis of a Reshape's `target` that holds the batch, which `source` has in `axis`, alone or merged."""
        batch, last = self._input[0], len(target) - 1
        start = math.prod(source[:axis]) * (1 if source[axis] == batch else self._outside.get(source[axis], 1))
        before = [math.prod(target[:index]) for index in range(len(target) + 1)]
        if alone := [index for index, size in enumerate(target) if (before[index], size) == (start, batch)]:
            return alone[0]
        index = next((index for index in range(last) if before[index + 1] > start), last)
        # A batch of one leaves no trace: in [L, 1, E] to [L, E] it has merged with L, and not with the features.
        if index and batch == 1 and before[index] == start and (index == last or target[index:] == source[axis + 1 :]):
            index -= 1
        self._outside[target[index]] = max(start // before[index], 1)
        return index

    def _dynamic_reshape(self, node: onnx.NodeProto) -> bool:
        """Other axes are dynamic already, so only a batch that stays on the first axis can be tracked."""
        data, target = node.input[0], extents(self._old.get(node.output[0]))
        if self._factors(data) != {0: _BATCH} or not target or target[0] != self._input[0]:
            return False
        del node.attribute[:]
        node.input[1] = self._write(
            "Concat", self._write.constant([0]), self._write.slice(node.input[1], 0, 1, len(target)), axis=0
        )
        self._set_probed_shape(node.output[0], [target[0] * _BATCH, *target[1:]])
        return True

    def _resize(self, node: onnx.NodeProto) -> bool:
        target, grown = static_shape(self._old.get(node.output[0])), self._factors(node.input[0])
        if len(node.input) < 4 or node.input[3] not in self.probe.values or not target or "axes" in attributes(node):
            return False
        # An output sized like the image, or a fraction of it, scales with the image even if its input does not.
        factors = {
            axis: PRIMES[axis] if factor < 0 else factor
            for axis, factor in grown.items()
            if factor > 0 or axis in PRIMES
        }
        node.input[3] = self._shape(target, factors)
        self._set_probed_shape(node.output[0], [size * factors.get(axis, 1) for axis, size in enumerate(target)])
        return True

    def _constants(self, node: onnx.NodeProto) -> bool:
        """A constant that repeats along the batch, such as a class token or a folded Expand, has to grow with it."""
        data = next(name for name in node.input if self._factors(name))
        axis = next((axis for axis, factor in self._factors(data).items() if factor == _BATCH), None)
        old_shape, result = extents(self._old[data]) or (), extents(self._old.get(node.output[0]))
        if axis is None or not result:
            return False
        if node.op_type == "Expand" and node.input[1] in self.probe.values:
            sizes = numpy_helper.to_array(self.probe.values[node.input[1]]).copy()
            if len(sizes) < len(old_shape) - axis or sizes[axis - len(old_shape)] == 1:
                return False
            sizes[axis - len(old_shape)] = 1
            self._replace(node, 1, sizes)
            return not self.probe.step(node)
        fixed = False
        for position, name in enumerate(node.input):
            dims = self.probe.values[name].dims if name in self.probe.values else ()
            if len(dims) == len(old_shape) and dims[axis] == old_shape[axis]:
                fixed |= self._expand_constant(node, position, axis)
        return fixed and not self.probe.step(node)

    def _expand_constant(self, node: onnx.NodeProto, position: int, axis: int) -> bool:
        constant = node.input[position]
        values = numpy_helper.to_array(self.probe.values[constant])
        one = values.take([0], axis)
        joins = node.op_type == "Concat" and attributes(node)["axis"] % values.ndim != axis
        if not (values == one).all():
            return False
        state = node.op_type in ("GRU", "LSTM", "RNN") and position in (5, 6)
        if joins or state or node.op_type in ("GatherElements", "ScatterElements"):
            sizes = tuple(size if index == axis else 1 for index, size in enumerate(values.shape))
            batch = self._shape(sizes, {axis: _BATCH})
            node.input[position] = self._write("Expand", self._write.constant(one, one.dtype), batch)
            probed = [size * _BATCH if index == axis else size for index, size in enumerate(values.shape)]
            self._set_probed_shape(node.input[position], probed, like=constant)
            return True
        if values.shape[axis] > 1 and node.op_type in ("Add", "Sub", "Mul", "Div", "Where", "Min", "Max", "Pow"):
            self._replace(node, position, one)
            return True
        return False

    def _replace(self, node: onnx.NodeProto, position: int, values: np.ndarray) -> None:
        node.input[position] = self._write.constant(values, values.dtype)
        self.probe.define(self._model.graph.initializer[-1])


def _distribute_growth(source: Shape, target: Shape, axis: int, factor: int, image: Shape) -> list[tuple[int, int]]:
    """Which axes of a Reshape's `target` take over the growth of one axis of its `source`, and by how much."""
    if factor == 1:
        return []
    start, before = math.prod(source[:axis]), [math.prod(target[:index]) for index in range(len(target) + 1)]
    end = start * source[axis]
    inside = [index for index in range(len(target)) if before[index] < end and before[index + 1] > start]
    inside = inside or [min(axis, len(target) - 1)]
    if factor == _HEIGHT * _WIDTH and len(image) == 4:
        for index in reversed(inside[:-1]):
            if target[index] * image[3] == target[index + 1] * image[2]:  # two axes with the image's aspect ratio
                return [(index, _HEIGHT), (index + 1, _WIDTH)]
    return [(max(inside, key=lambda index: target[index]), factor)]

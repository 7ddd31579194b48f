"""Mending the nodes that have a batch or an image size written into them. `axes.py` explains the primes."""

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


class Repairer:
    """`old` holds every tensor's type as exported, `probes` the enlarged inputs, and `name` is the input to go by."""

    def __init__(
        self, model: onnx.ModelProto, old: Mapping[str, onnx.TypeProto], probes: Mapping[str, onnx.TypeProto], name: str
    ) -> None:
        self._model, self._old, self._name = model, old, name
        self._input = extents(old[name]) or ()
        self._write = Writer(model)
        self.probe = Stepper(model, probes)
        self._outside: dict[int, int] = {}  # for an axis of this size with the batch merged in, what lies outside it

    def run(self) -> list[str]:
        changes, mend = [], {"Reshape": self._reshape, "Resize": self._resize}
        for node in self._model.graph.node:
            self._write.prefix = node.name or node.output[0]
            grown = any(self._factors(name) for name in node.input)
            if grown and mend.get(node.op_type, self._constants)(node):
                changes.append(f"repaired {label(node)}")
            elif complaint := self.probe.step(node):
                raise failure(
                    "edit-impossible",
                    "the model has weights or constants that fit only the size it was exported at",
                    where=label(node),
                    evidence=complaint,
                    help="export it again with that axis dynamic, or at the size you need",
                )
            self._write.nodes.append(node)
        set_nodes(self._model.graph, self._write.take())
        prune(self._model.graph)
        return changes

    def _factors(self, name: str) -> dict[int, int]:
        """How much each axis of a tensor has grown, for those that have."""
        was, now = extents(self._old.get(name)), extents(self.probe.types.get(name))
        if not was or not now:
            return {}
        pairs = [(axis, old, new) for axis, (old, new) in enumerate(zip(was, now, strict=True)) if 0 < old != new > 0]
        return {axis: new // old if new % old == 0 else -1 for axis, old, new in pairs}

    def _expect(self, name: str, shape: list[int]) -> None:
        self.probe.types[name] = onnx.helper.make_tensor_type_proto(
            self._old[name].tensor_type.elem_type, [size if size >= 0 else None for size in shape]
        )

    def _live(self, size: int, factor: int) -> str:
        """A one-item tensor that holds `size`, scaled as the input axes behind `factor` are at run time."""
        write, made, divisor = self._write, self._write.constant([size]), 1
        for axis, prime in PRIMES.items():
            while factor % prime == 0:
                made = write("Mul", made, write("Gather", write("Shape", self._name), write.constant([axis])))
                factor, divisor = factor // prime, divisor * self._input[axis]
        return write("Div", made, write.constant([divisor])) if divisor > 1 else made

    def _shape(self, sizes: Shape, factors: Mapping[int, int]) -> str:
        return self._write(
            "Concat", *(self._live(size, factors.get(axis, 1)) for axis, size in enumerate(sizes)), axis=0
        )

    def _reshape(self, node: onnx.NodeProto) -> bool:
        data, result = node.input[0], node.output[0]
        source, target, grown = (
            static_shape(self._old.get(data)),
            static_shape(self._old.get(result)),
            self._factors(data),
        )
        now = self.probe.shape(data)
        if node.input[1] not in self.probe.values or not (source and target and now):
            return self._loose_reshape(node)
        factors: dict[int, int] = {}
        for axis, factor in grown.items():
            shares = []
            if factor > 0 and factor % _BATCH == 0:
                shares.append((self._batch_place(source, target, axis), _BATCH))
                factor //= _BATCH
            for place, share in [*shares, *_carried(source, target, axis, factor, self._input)]:
                factors[place] = factors.get(place, 1) * share if share > 0 and factors.get(place, 1) > 0 else -1
        copied = [
            place
            for place in factors
            if source[: place + 1] == target[: place + 1] and factors[place] == grown.get(place)
        ]
        free = [place for place in factors if place not in copied]
        sizes = [
            now[place] if place in copied else size * max(factors.get(place, 1), 1) for place, size in enumerate(target)
        ]
        if len(free) <= 1:
            del node.attribute[:]  # `allowzero` would stop a zero from meaning "as in the input"
            node.input[1] = self._write.constant(
                [0 if place in copied else -1 if place in free else size for place, size in enumerate(target)]
            )
            for place in free:
                sizes[place] = math.prod(now) // math.prod(sizes[:place] + sizes[place + 1 :])
        else:
            node.input[1] = self._shape(target, factors)
        self._expect(result, sizes)
        return True

    def _batch_place(self, source: Shape, target: Shape, axis: int) -> int:
        """The axis of a Reshape's `target` that holds the batch, which `source` has in `axis`, alone or merged."""
        batch, last = self._input[0], len(target) - 1
        start = math.prod(source[:axis]) * (1 if source[axis] == batch else self._outside.get(source[axis], 1))
        before = [math.prod(target[:place]) for place in range(len(target) + 1)]
        if alone := [place for place, size in enumerate(target) if (before[place], size) == (start, batch)]:
            return alone[0]
        place = next((place for place in range(last) if before[place + 1] > start), last)
        # A batch of one leaves no trace: in [L, 1, E] to [L, E] it has merged with L, and not with the features.
        if place and batch == 1 and before[place] == start and (place == last or target[place:] == source[axis + 1 :]):
            place -= 1
        self._outside[target[place]] = max(start // before[place], 1)
        return place

    def _loose_reshape(self, node: onnx.NodeProto) -> bool:
        """Other axes are dynamic already, so only a batch that stays in front can be followed."""
        data, target = node.input[0], extents(self._old.get(node.output[0]))
        if self._factors(data) != {0: _BATCH} or not target or target[0] != self._input[0]:
            return False
        del node.attribute[:]
        node.input[1] = self._write(
            "Concat", self._write.constant([0]), self._write.slice(node.input[1], 0, 1, len(target)), axis=0
        )
        self._expect(node.output[0], [target[0] * _BATCH, *target[1:]])
        return True

    def _resize(self, node: onnx.NodeProto) -> bool:
        target, grown = static_shape(self._old.get(node.output[0])), self._factors(node.input[0])
        if len(node.input) < 4 or node.input[3] not in self.probe.values or not target or "axes" in attributes(node):
            return False
        # What is resized to the size of the image, or of a part of it, follows the image even if its source does not.
        factors = {
            axis: PRIMES[axis] if factor < 0 else factor
            for axis, factor in grown.items()
            if factor > 0 or axis in PRIMES
        }
        node.input[3] = self._shape(target, factors)
        self._expect(node.output[0], [size * factors.get(axis, 1) for axis, size in enumerate(target)])
        return True

    def _constants(self, node: onnx.NodeProto) -> bool:
        """A constant that repeats along the batch, such as a class token or a folded Expand, has to follow it."""
        data = next(name for name in node.input if self._factors(name))
        axis = next((axis for axis, factor in self._factors(data).items() if factor == _BATCH), None)
        was, result = extents(self._old[data]) or (), extents(self._old.get(node.output[0]))
        if axis is None or not result:
            return False
        if node.op_type == "Expand" and node.input[1] in self.probe.values:
            sizes = numpy_helper.to_array(self.probe.values[node.input[1]]).copy()
            if len(sizes) < len(was) - axis or sizes[axis - len(was)] == 1:
                return False
            sizes[axis - len(was)] = 1
            self._replace(node, 1, sizes)
            return not self.probe.step(node)
        mended = False
        for position, name in enumerate(node.input):
            if (
                name in self.probe.values
                and tuple(self.probe.values[name].dims)[axis : axis + 1] == (was[axis],)
                and len(self.probe.values[name].dims) == len(was)
            ):
                mended |= self._follow_batch(node, position, axis)
        return mended and not self.probe.step(node)

    def _follow_batch(self, node: onnx.NodeProto, position: int, axis: int) -> bool:
        values = numpy_helper.to_array(self.probe.values[node.input[position]])
        one, joins = values.take([0], axis), node.op_type == "Concat" and attributes(node)["axis"] % values.ndim != axis
        if not (values == one).all():
            return False
        state = node.op_type in ("GRU", "LSTM", "RNN") and position in (5, 6)
        if joins or state or node.op_type in ("GatherElements", "ScatterElements"):
            batch = self._shape(
                tuple(size if place == axis else 1 for place, size in enumerate(values.shape)), {axis: _BATCH}
            )
            node.input[position] = self._write("Expand", self._write.constant(one, one.dtype), batch)
            sizes = [size * _BATCH if place == axis else size for place, size in enumerate(values.shape)]
            self.probe.types[node.input[position]] = onnx.helper.make_tensor_type_proto(
                onnx.helper.np_dtype_to_tensor_dtype(one.dtype), sizes
            )
            return True
        if values.shape[axis] > 1 and node.op_type in ("Add", "Sub", "Mul", "Div", "Where", "Min", "Max", "Pow"):
            self._replace(node, position, one)
            return True
        return False

    def _replace(self, node: onnx.NodeProto, position: int, values: np.ndarray) -> None:
        node.input[position] = self._write.constant(values, values.dtype)
        self.probe.define(self._model.graph.initializer[-1])


def _carried(source: Shape, target: Shape, axis: int, factor: int, image: Shape) -> list[tuple[int, int]]:
    """Which axes of a Reshape's `target` take over the growth of one axis of its `source`, and by how much."""
    start, before = math.prod(source[:axis]), [math.prod(target[:place]) for place in range(len(target) + 1)]
    shares = []
    if factor != 1:
        inside = [
            place for place in range(len(target)) if before[place] < start * source[axis] and before[place + 1] > start
        ]
        inside = inside or [min(axis, len(target) - 1)]
        pair = [
            place
            for place in inside[:-1]
            if len(image) == 4 and target[place] * image[3] == target[place + 1] * image[2]
        ]
        if factor == _HEIGHT * _WIDTH and pair:
            shares += [(pair[-1], _HEIGHT), (pair[-1] + 1, _WIDTH)]
        else:
            shares.append((max(inside, key=lambda place: target[place]), factor))
    return shares

"""Seeded faults of the kinds that exporters, converters and graph edits cause, from gross to slight."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.mutations.results import channel_groups
from benchmarks.mutations.subjects import Subject
from trtkit.graph.shape_inference import constants
from trtkit.graph.surgery import Writer, attributes, sort


class Mutator:
    """Each `_in_…` method plants one fault in `model` and describes it, or raises `IndexError` if it finds no site."""

    def __init__(self, subject: Subject, outputs: dict[str, np.ndarray], random: np.random.Generator) -> None:
        self.subject, self.outputs, self.random = subject, outputs, random
        self.model = copy.deepcopy(subject.model)
        self.graph, self.write = self.model.graph, Writer(self.model)
        self.stored = constants(self.graph)

    def plant(self, place: str) -> str:
        description: str = getattr(self, f"_in_{place}")()
        self.graph.node.extend(self.write.take())
        del self.graph.value_info[:]
        sort(self.graph)
        return description

    def _pick(self, items: Any) -> Any:
        items = list(items)
        return items[int(self.random.random() * len(items))]

    def _node(self, operators: str, test: Callable[[onnx.NodeProto], Any] = bool) -> onnx.NodeProto:
        return self._pick(node for node in self.graph.node if node.op_type in operators.split() and test(node))

    def _number(self, value: Any) -> str:
        return self.write.constant(value, np.float32)

    def _in_weights(self) -> str:
        node = self._node("Conv ConvTranspose Gemm MatMul", lambda node: node.input[1] in self.stored)
        name = self._pick(name for name in node.input[1:] if name in self.stored)
        values = numpy_helper.to_array(self.stored[name])
        rows = np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
        first, second = self.random.integers(len(values), size=2)
        factor, noise, bits = self._pick([0, 0.5, 0.9, 1.05, 1.2, -1]), self._pick([0.02, 0.1, 0.5]), self._pick([3, 5])
        step = np.abs(values).max() / 2 ** (bits - 1) or 1
        changes = {
            f"times {factor}": values * factor,
            f"with {noise:.0%} noise": values + noise * values.std() * self.random.normal(size=values.shape),
            f"in {bits} bits": np.rint(values / step) * step,
            "with a row zeroed": np.where(rows == first, 0, values),
            "with two rows swapped": np.where(
                rows == first, values[second], np.where(rows == second, values[first], values)
            ),
            "flipped": values[..., ::-1],
            "reshaped instead of transposed": values.T.reshape(values.shape),
        }
        what, changed = self._pick(changes.items())
        node.input[list(node.input).index(name)] = self._number(changed)
        return f"{name} {what}"

    def _in_operator(self) -> str:
        replacements = {
            "Relu": ["Identity", "LeakyRelu", "Elu"],
            "Sigmoid": ["HardSigmoid"],
            "Erf": ["Tanh"],
            "MaxPool": ["AveragePool"],
            "GlobalAveragePool": ["GlobalMaxPool"],
            "Softmax": ["Sigmoid"],
            "Add": ["Sub", "Identity"],
        }
        floats = self._float_activations()
        kind = self._pick(sorted({node.op_type for node in self.graph.node} & set(replacements)))
        node = self._node(kind, lambda node: node.input[0] in floats)
        node.op_type = self._pick(replacements[kind])
        kept = [item for item in node.attribute if item.name in ("kernel_shape", "strides", "pads")]
        del node.attribute[:]
        node.attribute.extend(kept)
        if node.op_type == "Identity":
            del node.input[1:]
        return f"{node.name} as {node.op_type}"

    def _float_activations(self) -> set[str]:
        makers = ("Conv", "Gemm", "MatMul", "Relu", "LayerNormalization", "MaxPool", "Sigmoid", "Softmax")
        found: set[str] = set()
        for node in self.graph.node:
            arithmetic = node.op_type in ("Add", "Mul", "Div", "Concat", "Split", "Resize")
            if node.op_type in makers or (arithmetic and found.intersection(node.input)):
                found.update(node.output)
        return found

    def _in_attribute(self) -> str:
        """An attribute that a parser ignores or misreads."""
        kind = self._pick(
            sorted({node.op_type for node in self.graph.node} & {"Conv", "Resize", "Softmax", "LayerNormalization"})
        )
        node = self._node(kind, lambda node: kind != "Conv" or any(attributes(node).get("pads", ())))
        pads = attributes(node).get("pads", [0] * 4)
        name, value = {
            "Conv": ("pads", [0, 0, pads[0] + pads[2], pads[1] + pads[3]]),
            "Resize": ("mode", "linear"),
            "Softmax": ("axis", -2),
            "LayerNormalization": ("epsilon", self._pick([1e-3, 1e-1])),
        }[kind]
        kept = [item for item in node.attribute if item.name != name]
        del node.attribute[:]
        node.attribute.extend([*kept, helper.make_attribute(name, value)])
        return f"{node.name} with {name}={value}"

    def _in_activation(self) -> str:
        """A range that calibration set too narrow, or a step too coarse."""
        node = self._node("Conv Gemm MatMul")
        name, node.output[0] = node.output[0], self.write.names.fresh("intact")
        if self.random.random() < 0.5:
            limit = self._pick([1, 3, 6])
            self.write.finish(self.write("Clip", node.output[0], self._number(-limit), self._number(limit)), name)
            return f"{node.name} clipped at {limit}"
        step = self._pick([0.25, 1, 2])
        steps = self.write("Round", self.write("Div", node.output[0], self._number(step)))
        self.write.finish(self.write("Mul", steps, self._number(step)), name)
        return f"{node.name} in steps of {step}"

    def _in_input(self) -> str:
        name, sample = self._pick(self.subject.feeds()[0].items())
        axis = self._pick(range(1, sample.ndim))
        order = np.arange(sample.shape[axis])
        changes = {
            f"reversed on axis {axis}": lambda: self.write("Gather", name, self.write.constant(order[::-1]), axis=axis),
            f"rolled on axis {axis}": lambda: self.write(
                "Gather", name, self.write.constant(np.roll(order, 1)), axis=axis
            ),
        }
        if sample.dtype.kind == "f":
            factor = self._pick([255, 0.5, 0.9, 255 / 256])
            changes[f"times {factor:.3f}"] = lambda: self.write("Mul", name, self._number(factor))
            changes["less 0.1"] = lambda: self.write("Sub", name, self._number(0.1))
        what, change = self._pick(changes.items())
        changed = change()
        for node in self.graph.node:
            node.input[:] = [changed if item == name else item for item in node.input]
        return f"{name} {what}"

    def _in_output(self) -> str:
        """One group of an output's channels is damaged, and the others are intact."""
        title, name, axis, channels = self._pick(channel_groups(self.subject, self.outputs))
        if self.random.random() < 0.25:
            channels = [self._pick(channels)]
            title += f" {channels[0]}"
        sample, intact = self.outputs[name], self.write.names.fresh("intact")
        for node in self.graph.node:
            for names in (node.input, node.output):
                names[:] = [intact if item == name else item for item in names]
        size, order = np.abs(sample.take(channels, axis)).mean(), np.arange(sample.shape[axis])
        factor, offset = self._pick([0, 0, -1, 0.5, 0.9, 0.98, 1.1]), self._pick([0.01, 0.03, 0.1, 1]) * size
        order[channels] = np.roll(channels, 1)
        changes = {
            f"times {factor}": lambda: self.write("Mul", intact, self._number(factor)),
            f"plus {offset:.3g}": lambda: self.write("Add", intact, self._number(offset)),
            "rolled": lambda: self.write("Gather", intact, self.write.constant(order), axis=axis),
            "frozen": lambda: self._number(sample[:1]),
        }
        what, change = self._pick(changes.items())
        chosen = np.isin(np.arange(len(order)), channels).reshape(-1, *[1] * (sample.ndim - axis - 1))
        self.write.finish(self.write("Where", self.write.constant(chosen, bool), change(), intact), name)
        return f"{title} {what}"


_PLACES = ("weights", "output", "operator", "output", "attribute", "weights", "output", "activation", "input")


def mutants(subject: Subject, outputs: dict[str, np.ndarray], seed: int) -> Iterator[tuple[str, onnx.ModelProto]]:
    """Distinct faulty models, each with its description. `outputs` are the intact model's, on any input."""
    random, seen = np.random.default_rng([seed, *subject.name.encode()]), set()
    for place in _PLACES * 1000:
        mutator = Mutator(subject, outputs, random)
        try:
            description = mutator.plant(place)
        except IndexError:
            continue
        if description not in seen:
            seen.add(description)
            yield description, mutator.model

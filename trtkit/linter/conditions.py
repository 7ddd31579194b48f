"""The conditions that a rule in `releases/tables` can name. Each public function here is one.

It takes the node and the rule's argument, and returns whether the condition holds.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

from trtkit.graph import initializers
from trtkit.linter.facts import NodeFacts, Origin


def _as_list(node: NodeFacts, name: str) -> list[Any]:
    value = node.attributes.get(name, [])
    return value if isinstance(value, list) else [value]


def _constant_values(node: NodeFacts, index: int) -> list[Any]:
    array = initializers.values(node[index].tensor, math.inf)
    return node[index].items if array is None else list(array.astype(float).ravel().tolist())


def opset_from(node: NodeFacts, opset: int) -> bool:
    return node.opset >= opset


def opset_below(node: NodeFacts, opset: int) -> bool:
    return node.opset < opset


def not_set(node: NodeFacts, name: str) -> bool:
    """The attribute is 0 or left out."""
    return not node.attributes.get(name)


def fills_with(node: NodeFacts, name: str) -> bool:
    return "value" in node.attributes and initializers.type_name(node.attributes["value"].data_type) == name


def has(node: NodeFacts, names: str) -> bool:
    """Any of these attributes."""
    return any(name in node.attributes for name in names.split())


def lacks(node: NodeFacts, names: str) -> bool:
    return not has(node, names)


def among(node: NodeFacts, choices: dict[str, list[Any]]) -> bool:
    return any(value in values for name, values in choices.items() for value in _as_list(node, name))


def other_than(node: NodeFacts, choices: dict[str, list[Any]]) -> bool:
    return any(value not in values for name, values in choices.items() for value in _as_list(node, name))


def below_one(node: NodeFacts, names: str) -> bool:
    return any(isinstance(value, int) and value < 1 for name in names.split() for value in _as_list(node, name))


def matches(node: NodeFacts, patterns: dict[str, str]) -> bool:
    return any(re.search(pattern, str(node.attributes.get(name, ""))) for name, pattern in patterns.items())


def given(node: NodeFacts, indices: list[int]) -> bool:
    """Any of these inputs."""
    return any(map(node.has, indices))


def absent(node: NodeFacts, indices: list[int]) -> bool:
    return not given(node, indices)


def skips_an_input(node: NodeFacts, _: bool) -> bool:
    return None in node.inputs


def outputs_over(node: NodeFacts, count: int) -> bool:
    return any(node.proto.output[count:])


def computed(node: NodeFacts, indices: list[int]) -> bool:
    """Any of these inputs is produced by a node other than Constant, or is an input of the model."""
    return any(node[index].origin > Origin.STORED for index in indices)


def not_from_constants(node: NodeFacts, indices: list[int]) -> bool:
    return any(node[index].origin > Origin.CONSTANTS for index in indices)


def variable(node: NodeFacts, indices: list[int]) -> bool:
    """Any of these inputs is not known when the engine is built."""
    return any(node[index].origin > Origin.SHAPES for index in indices)


def empty(node: NodeFacts, index: int) -> bool:
    return node[index].size == 0


def dynamic(node: NodeFacts, index: int) -> bool:
    return node[index].shape is not None and node[index].static is None


def dynamic_axis(node: NodeFacts, name: str) -> bool:
    """The first input is dynamic on the axis that this attribute names, which is 1 if it is left out."""
    return node[0].shape is not None and node[0].axis(node.attributes.get(name, 1)) is None


def rank_other_than(node: NodeFacts, ranks: dict[str, list[int]]) -> bool:
    return any(node[int(index)].rank not in (None, *allowed) for index, allowed in ranks.items())


def types(node: NodeFacts, names: dict[str, str]) -> bool:
    """Any of these inputs has one of the types listed for it."""
    return any(node[int(index)].type_name in listed.split() for index, listed in names.items())


def holds(node: NodeFacts, tests: dict[str, str]) -> bool:
    """Any of these inputs is known to hold a value of the kind named for it."""
    kinds: dict[str, Callable[[float], bool]] = {
        "zero": lambda value: value == 0,
        "nonzero": lambda value: value != 0,
        "negative": lambda value: value < 0,
        "not positive": lambda value: not value > 0,
    }
    return any(any(map(kinds[kind], _constant_values(node, int(index)))) for index, kind in tests.items())


def depends_on_shapes(node: NodeFacts, index: int) -> bool:
    return node[index].origin == Origin.SHAPES


def k_over(node: NodeFacts, limit: int) -> bool:
    return max([*node[1].items, *_as_list(node, "k")], default=0) > limit


def negative_pads(node: NodeFacts, _: bool) -> bool:
    pads = node[1].items if node[1].origin == Origin.STORED else []
    return min([*pads, *_as_list(node, "pads")], default=0) < 0


def reduces_some_axes(node: NodeFacts, _: bool) -> bool:
    """The axes input asks for something other than a reduction over every axis."""
    if not node.has(1) or node[1].size == 0:
        return bool(node.attributes.get("noop_with_empty_axes"))
    shape, axes = node[0].shape, node[1].items
    if not shape or not axes:
        return node[1].size is None or node[1].size != node[0].rank
    return len({axis % len(shape) for axis in axes}) < len(shape)


def part_of_shape(node: NodeFacts, _: bool) -> bool:
    return node.attributes.get("start", 0) != 0 or node.attributes.get("end", math.inf) < (node[0].rank or 99)


def uneven_split(node: NodeFacts, _: bool) -> bool:
    return bool((node[0].axis(node.attributes.get("axis", 0)) or 0) % len(node.proto.output))


def wrong_output_count(node: NodeFacts, name: str) -> bool:
    return bool(node.attributes.get(name, len(node.proto.output)) != len(node.proto.output))


def partial_axes(node: NodeFacts, _: bool) -> bool:
    """`axes` is given, and is not every axis in order."""
    axes, rank = node.attributes.get("axes"), node[0].rank
    return bool(axes and rank and [axis % rank for axis in axes] != list(range(rank)))


def scales_outer_axes(node: NodeFacts, inner: int) -> bool:
    """Constant scales change an axis before the last `inner`."""
    scales = node[1 if node.opset < 11 or node.op == "Upsample" else 2]
    return "axes" not in node.attributes and any(scale != 1 for scale in scales.items[:-inner])


def directions_differ(node: NodeFacts, _: bool) -> bool:
    lists = [_as_list(node, name) for name in ("activations", "activation_alpha", "activation_beta")]
    both = node.attributes.get("direction") == "bidirectional"
    return both and any(values[: len(values) // 2] != values[len(values) // 2 :] for values in lists)


def indices_exceed_data(node: NodeFacts, _: bool) -> bool:
    pairs = zip(node[1].shape or (), node[0].shape or (), strict=False)
    return any(indices is not None and data is not None and indices > data for indices, data in pairs)


def per_axis(node: NodeFacts, _: bool) -> bool:
    return (node[1].size or 1) > 1


def inputs_over(node: NodeFacts, count: int) -> bool:
    return len(node.inputs) > count


def sizes_differ(node: NodeFacts, indices: list[int]) -> bool:
    return len({node[index].static for index in indices} - {None}) > 1

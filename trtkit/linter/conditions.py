"""The tests that a rule in `tables/` can put to a node. Each takes the node and the rule's argument."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

from trtkit.graph import initializers
from trtkit.linter.facts import Origin, Step

Condition = Callable[[Step, Any], object]
CONDITIONS: dict[str, Condition] = {}


def _condition(test: Condition) -> Condition:
    CONDITIONS[test.__name__] = test
    return test


def _listed(step: Step, name: str) -> list[Any]:
    value = step.attributes.get(name, [])
    return value if isinstance(value, list) else [value]


def _stored_items(step: Step, index: int) -> list[Any]:
    tensor = step[index].tensor
    array = None if tensor is None else initializers.values(tensor, math.inf)
    return step[index].items if array is None else list(array.astype(float).ravel().tolist())


@_condition
def opset_from(step: Step, opset: int) -> bool:
    return step.opset >= opset


@_condition
def opset_below(step: Step, opset: int) -> bool:
    return step.opset < opset


@_condition
def not_set(step: Step, name: str) -> bool:
    """The attribute is 0 or left out."""
    return not step.attributes.get(name)


@_condition
def fills_with(step: Step, name: str) -> bool:
    return "value" in step.attributes and initializers.type_name(step.attributes["value"].data_type) == name


@_condition
def has(step: Step, names: str) -> bool:
    """Any of these attributes."""
    return any(name in step.attributes for name in names.split())


@_condition
def lacks(step: Step, names: str) -> bool:
    return not has(step, names)


@_condition
def among(step: Step, choices: dict[str, list[Any]]) -> bool:
    return any(value in values for name, values in choices.items() for value in _listed(step, name))


@_condition
def other_than(step: Step, choices: dict[str, list[Any]]) -> bool:
    return any(value not in values for name, values in choices.items() for value in _listed(step, name))


@_condition
def below_one(step: Step, names: str) -> bool:
    return any(isinstance(value, int) and value < 1 for name in names.split() for value in _listed(step, name))


@_condition
def matches(step: Step, patterns: dict[str, str]) -> bool:
    return any(re.search(pattern, str(step.attributes.get(name, ""))) for name, pattern in patterns.items())


@_condition
def given(step: Step, indices: list[int]) -> bool:
    """Any of these inputs."""
    return any(map(step.has, indices))


@_condition
def absent(step: Step, indices: list[int]) -> bool:
    return not given(step, indices)


@_condition
def skips_an_input(step: Step, _: bool) -> bool:
    return None in step.inputs


@_condition
def outputs_over(step: Step, count: int) -> bool:
    return any(step.node.output[count:])


@_condition
def computed(step: Step, indices: list[int]) -> bool:
    """Any of these inputs is made by a node other than Constant, or is an input of the model."""
    return any(step[index].origin > Origin.STORED for index in indices)


@_condition
def not_from_constants(step: Step, indices: list[int]) -> bool:
    return any(step[index].origin > Origin.CONSTANTS for index in indices)


@_condition
def variable(step: Step, indices: list[int]) -> bool:
    """Any of these inputs is not known when the engine is built."""
    return any(step[index].origin > Origin.SHAPES for index in indices)


@_condition
def empty(step: Step, index: int) -> bool:
    return step[index].size == 0


@_condition
def dynamic(step: Step, index: int) -> bool:
    return step[index].shape is not None and step[index].static is None


@_condition
def dynamic_axis(step: Step, name: str) -> bool:
    """The first input is dynamic on the axis that this attribute names, which is 1 if it is left out."""
    return step[0].shape is not None and step[0].axis(step.attributes.get(name, 1)) is None


@_condition
def rank_other_than(step: Step, ranks: dict[str, list[int]]) -> bool:
    return any(step[int(index)].rank not in (None, *allowed) for index, allowed in ranks.items())


@_condition
def types(step: Step, names: dict[str, str]) -> bool:
    """Any of these inputs has one of the types listed for it."""
    return any(step[int(index)].type_name in listed.split() for index, listed in names.items())


@_condition
def holds(step: Step, tests: dict[str, str]) -> bool:
    """Any of these inputs is known to hold a value of the kind named for it."""
    kinds: dict[str, Callable[[float], bool]] = {
        "zero": lambda value: value == 0,
        "nonzero": lambda value: value != 0,
        "negative": lambda value: value < 0,
        "not positive": lambda value: not value > 0,
    }
    return any(any(map(kinds[kind], _stored_items(step, int(index)))) for index, kind in tests.items())


@_condition
def depends_on_shapes(step: Step, index: int) -> bool:
    return step[index].origin == Origin.SHAPES


@_condition
def k_over(step: Step, limit: int) -> bool:
    return max([*step[1].items, *_listed(step, "k")], default=0) > limit


@_condition
def negative_pads(step: Step, _: bool) -> bool:
    return min([*(step[1].items if step[1].origin == Origin.STORED else ()), *_listed(step, "pads")], default=0) < 0


@_condition
def reduces_some_axes(step: Step, _: bool) -> bool:
    """The axes input asks for something other than a reduction over every axis."""
    if not step.has(1) or step[1].size == 0:
        return bool(step.attributes.get("noop_with_empty_axes"))
    shape, axes = step[0].shape, step[1].items
    if not shape or not axes:
        return step[1].size is None or step[1].size != step[0].rank
    return len({axis % len(shape) for axis in axes}) < len(shape)


@_condition
def part_of_shape(step: Step, _: bool) -> bool:
    return step.attributes.get("start", 0) != 0 or step.attributes.get("end", math.inf) < (step[0].rank or 99)


@_condition
def uneven_split(step: Step, _: bool) -> bool:
    return bool((step[0].axis(step.attributes.get("axis", 0)) or 0) % len(step.node.output))


@_condition
def wrong_output_count(step: Step, name: str) -> bool:
    return bool(step.attributes.get(name, len(step.node.output)) != len(step.node.output))


@_condition
def partial_axes(step: Step, _: bool) -> bool:
    """`axes` is given, and is not every axis in order."""
    axes, rank = step.attributes.get("axes"), step[0].rank
    return bool(axes and rank and [axis % rank for axis in axes] != list(range(rank)))


@_condition
def scales_outer_axes(step: Step, inner: int) -> bool:
    """Stored scales change an axis before the last `inner`."""
    scales = step[1 if step.opset < 11 or step.op == "Upsample" else 2]
    return "axes" not in step.attributes and any(scale != 1 for scale in scales.items[:-inner])


@_condition
def directions_differ(step: Step, _: bool) -> bool:
    lists = [_listed(step, name) for name in ("activations", "activation_alpha", "activation_beta")]
    both = step.attributes.get("direction") == "bidirectional"
    return both and any(values[: len(values) // 2] != values[len(values) // 2 :] for values in lists)


@_condition
def indices_exceed_data(step: Step, _: bool) -> bool:
    pairs = zip(step[1].shape or (), step[0].shape or (), strict=False)
    return any(indices is not None and data is not None and indices > data for indices, data in pairs)


@_condition
def per_axis(step: Step, _: bool) -> bool:
    return (step[1].size or 1) > 1


@_condition
def inputs_over(step: Step, count: int) -> bool:
    return len(step.inputs) > count


@_condition
def sizes_differ(step: Step, indices: list[int]) -> bool:
    return len({step[index].static for index in indices} - {None}) > 1

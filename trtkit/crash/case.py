"""A test case: a model with its build options, profiles and input."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
import onnx.parser

from trtkit.engine import profiles
from trtkit.engine.options import Options
from trtkit.engine.profiles import Profile, ShapeRange, Shapes
from trtkit.findings import Report, TrtkitError, failure
from trtkit.graph import source as sources
from trtkit.graph import validation
from trtkit.graph.samples import checked_feeds, random_feeds
from trtkit.graph.shape_inference import extents
from trtkit.graph.source import Source
from trtkit.graph.tensors import Shape
from trtkit.graph.variations import reshaped

Feeds = dict[str, np.ndarray]

_MAX_ITEMS = 1 << 28
_MAX_END_ITEMS = 1 << 24
_KNOWN_GOOD = '<ir_version: 8, opset_import: ["" : 13]> relu (float[1, 8] x) => (float[1, 8] y) { y = Relu(x) }'


@dataclass(frozen=True, eq=False)
class Case:
    """`own_feeds` says that `feeds` are the user's, or computed from them. Without any, random ones are made."""

    source: Source
    options: Options = field(default_factory=Options)
    profiles: list[Profile] = field(default_factory=list)
    values: list[Profile] = field(default_factory=list)
    feeds: Feeds | None = None
    own_feeds: bool = False

    @property
    def model(self) -> onnx.ModelProto:
        return self.source.proto

    def with_model(self, model: onnx.ModelProto) -> Case:
        return replace(self, source=Source(model))

    def sizes(self, which: str = "opt", profile: int = 0) -> dict[str, Shape]:
        """The `min`, `opt` or `max` shapes of the dynamic inputs in a profile."""
        ranges = self.profiles[profile] if self.profiles else {}
        return {name: getattr(limits, which) for name, limits in ranges.items()}

    def static(self) -> Case:
        """The same with each dynamic input fixed at its feed's shape, or else at `opt`."""
        if not self.dynamic_inputs():
            return self
        sizes = {name: array.shape for name, array in self.feeds.items()} if self.feeds else self.sizes()
        return replace(
            self, source=Source(set_input_shapes(self.source.copy(), sizes)), profiles=[], values=self.values[:1]
        )

    def at_ends(self) -> Iterator[tuple[str, Case]]:
        """The same with input at each profile's `min` and `max` shapes, if they are other ones and not too large."""
        sample = None if self.values else self.sample()
        for number, end in itertools.product(range(len(self.profiles)), ("min", "max")) if sample else ():
            sizes = self.sizes(end, number)
            assert sample
            if (
                any(sample[name].shape != size for name, size in sizes.items())
                and sum(map(math.prod, sizes.values())) <= _MAX_END_ITEMS
            ):
                yield f"the {end} shapes of profile {number}", replace(self, feeds=reshaped([sample], sizes))

    def dynamic_inputs(self) -> list[str]:
        return [value.name for value in inputs(self.model) if -1 in (extents(value.type) or ())]

    def sample(self, *, signed: bool = False) -> Feeds | None:
        """The feeds, or else random input. None if the input types or sizes do not allow any."""
        if self.feeds is not None:
            return self.feeds
        try:
            specs, sizes = self.source.inputs, self.sizes()
        except TrtkitError:
            return None
        for name, spec in specs.items():
            shape = sizes.get(name, spec.shape)
            if shape is None or -1 in shape or math.prod(shape) > _MAX_ITEMS or spec.dtype == object:
                return None
        return random_feeds(specs, {}, sizes, values=profiles.opt_shapes(self.values), signed=signed)


def from_arguments(model: sources.Model, options: Options, shapes: Shapes, shape_values: Shapes, feeds: Any) -> Case:
    """The user's case, checked as `build` checks it, except that dynamic inputs may lack shapes."""
    source = sources.read(model)
    Report(validation.extent(source.proto)).require()
    options = options.for_model(source)
    ranges, values = profiles.parse(shapes), profiles.parse(shape_values)
    if ranges or values:
        Report(item for item in profiles.check(source, ranges, values) if item.code != "profile-missing").require()
    samples = checked_feeds(source, feeds) or [{}]
    if len(samples) > 1:
        message = f"triage takes one input, and these feeds make {len(samples)}"
        raise failure("invalid-argument", message, help="give the one that it fails on")
    for name, array in samples[0].items():
        limits = [profile[name] for profile in ranges if name in profile]
        if limits and not any(limit.holds(array.shape) for limit in limits):
            message = f"the feed for `{name}` is {array.shape}, which is outside the given shapes"
            raise failure("shape-out-of-profile", message, evidence="; ".join(map(str, limits)))
    return Case(source, options, ranges, values, samples[0] or None, bool(samples[0]))


def inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Unlike `Source.inputs`, this accepts inputs of any type, since an unusual type may be the cause."""
    stored = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in stored]


def set_input_shapes(model: onnx.ModelProto, sizes: dict[str, Shape]) -> onnx.ModelProto:
    """Write these shapes into a model's inputs, in place."""
    for value in model.graph.input:
        for axis, size in zip(value.type.tensor_type.shape.dim, sizes.get(value.name, ()), strict=False):
            axis.dim_value = size
    return model


def fixed_range(shape: Shape) -> ShapeRange:
    return ShapeRange(shape, shape, shape)


def known_good(case: Case) -> Case:
    """A one-node model that every TensorRT builds, with the options of `case`."""
    return Case(Source(onnx.parser.parse_model(_KNOWN_GOOD)), case.options)

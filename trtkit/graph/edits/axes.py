"""Making the batch or the image size static or dynamic.

A static export has its sizes written into Reshape, Resize and Concat nodes. To find where, the graph is inferred
again with each freed axis multiplied by a prime of its own; the primes in any size then say what it depends on.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx

from trtkit.findings import failure, warning
from trtkit.graph.edits.baked_sizes import PRIMES, Repairer
from trtkit.graph.edits.constants import fold_in_place
from trtkit.graph.edits.draft import Draft, Oracle, Pair
from trtkit.graph.reference import Evaluator, Feeds
from trtkit.graph.samples import varied_feeds
from trtkit.graph.shape_inference import extents, value_types
from trtkit.graph.source import Source
from trtkit.graph.surgery import set_property

Sizes = Mapping[int, int | None]  # by axis; None makes it dynamic

_TITLES = {0: "batch", 2: "height", 3: "width"}
_EXPORT_AGAIN = "export the model again with that axis dynamic, or at the size you need"


@dataclass
class _Batched(Oracle):
    """A batch must give each item the result that it gets alone."""

    advice: str = _EXPORT_AGAIN
    names: tuple[str, ...] = ()
    size: int | None = None

    def feeds(self, before: Source, after: Source) -> list[Feeds]:
        return varied_feeds(before, before.inputs)

    def pairs(self, feeds: Feeds, expected: Feeds, before: Evaluator, after: Evaluator) -> Iterator[Pair]:
        old = len(feeds[self.names[0]])
        for size in [self.size] if self.size else dict.fromkeys([3, 1, old]):
            # Later items are the first ones with their values moved about, so that a mix-up between items shows.
            parts = [
                feeds | {name: np.roll(feeds[name], turn * (1 + feeds[name].size // 7)) for name in self.names}
                for turn in range(-(-size // old))
            ]
            results = [expected, *map(before, parts[1:])]
            got = after(feeds | {name: np.concatenate([part[name] for part in parts])[:size] for name in self.names})
            yield (
                {name: _joined([result[name] for result in results], got[name], old, size) for name in expected},
                got,
            )


def _joined(parts: list[np.ndarray], got: np.ndarray, old: int, size: int) -> np.ndarray:
    """Join along the axis that grew with the batch; an output that did not grow must be the same for every part."""
    for axis, (was, now) in enumerate(zip(parts[0].shape, got.shape, strict=False)):
        if was != now and was * size == now * old:
            return np.concatenate(parts, axis).take(range(now), axis)
    if all(np.array_equal(part, parts[0], equal_nan=part.dtype.kind == "f") for part in parts):
        return parts[-1]
    return np.concatenate([part.ravel() for part in parts])[None]  # a shape that no right answer has


@dataclass
class _Resized(Oracle):
    """The original can only answer at its own size. At another, the new model must at least run."""

    advice: str = _EXPORT_AGAIN
    flexible: onnx.ModelProto = field(default_factory=onnx.ModelProto)

    def feeds(self, before: Source, after: Source) -> list[Feeds]:
        return varied_feeds(before, before.inputs)

    def pairs(self, feeds: Feeds, expected: Feeds, before: Evaluator, after: Evaluator) -> Iterator[Pair]:
        yield (expected, Evaluator(Source(self.flexible))(feeds))
        shapes = {
            name: [
                2 * old if new == -1 and axis > 1 else new if new > 0 else old
                for axis, (old, new) in enumerate(zip(feeds[name].shape, spec.shape or (), strict=True))
            ]
            for name, spec in after.source.inputs.items()
        }
        after({name: np.resize(feeds[name], shape) for name, shape in shapes.items()})


def resize(source: Source, sizes: Sizes) -> Draft:
    batch = 0 in sizes
    current = {
        name: spec.shape for name, spec in source.inputs.items() if spec.shape and (batch or len(spec.shape) == 4)
    }
    if not current:
        raise failure("edit-impossible", "the model has no input " + ("with a batch axis" if batch else "of four axes"))
    first = next(iter(current.values()))
    names = [name for name, shape in current.items() if all(shape[axis] == first[axis] for axis in sizes)]
    if 0 in first:
        raise failure("edit-impossible", "the model's input is empty", evidence=f"shape {first}")
    wanted = {axis: -1 if size is None else size for axis, size in sizes.items()}
    if all(first[axis] == size for axis, size in wanted.items()):
        return Draft(source.copy(), [])
    draft = Draft(source.copy(), [])
    if fixed := [axis for axis, size in wanted.items() if first[axis] not in (-1, size)]:
        draft.changes += _free(draft.model, source, names, fixed)
        draft.oracle = (
            _Batched(names=tuple(names), size=sizes[0]) if batch else _Resized(flexible=Source(draft.model).copy())
        )
        if not batch:
            message = "outputs were compared at the model's old size; at any other, the model was only seen to run"
            draft.findings.append(warning("edit-unchecked", message, help="check its accuracy at the size you use"))
    for value in draft.model.graph.input:
        for axis, size in sizes.items() if value.name in names else ():
            if size is not None:
                _fix_symbol(draft.model, value.type.tensor_type.shape.dim[axis], size)
    _restate_outputs(draft.model)
    if not batch and None not in sizes.values() and "imgsz" in source.metadata:
        set_property(draft.model, "imgsz", str([sizes[2], sizes[3]]))
    described = " and ".join(f"{_TITLES[axis]} {'dynamic' if size is None else size}" for axis, size in sizes.items())
    draft.changes.insert(0, f"made {described} on " + ", ".join(f"`{name}`" for name in names))
    return draft


def _fix_symbol(model: onnx.ModelProto, axis: onnx.TensorShapeProto.Dimension, size: int) -> None:
    symbol, axis.dim_value = axis.dim_param, size
    for value in (*model.graph.input, *model.graph.output) if symbol else ():
        for other in value.type.tensor_type.shape.dim:
            if other.dim_param == symbol:
                other.dim_value = size


def _restate_outputs(model: onnx.ModelProto) -> None:
    del model.graph.value_info[:]
    types = value_types(model)
    for value in model.graph.output:
        for axis, size in zip(value.type.tensor_type.shape.dim, extents(types.get(value.name)) or (), strict=False):
            if size >= 0:
                axis.dim_value = size


def _free(model: onnx.ModelProto, source: Source, names: list[str], axes: list[int]) -> list[str]:
    changes = fold_in_place(model)
    old = value_types(model)
    probes = {}
    for value in model.graph.input:
        probes[value.name] = onnx.TypeProto()
        probes[value.name].CopyFrom(value.type)
        for axis in axes if value.name in names else ():
            probes[value.name].tensor_type.shape.dim[axis].dim_value *= PRIMES[axis]
            value.type.tensor_type.shape.dim[axis].dim_param = _TITLES[axis]
    repairer = Repairer(model, old, probes, names[0])
    changes += repairer.run()
    for value in model.graph.output:
        was, now = extents(old.get(value.name)), extents(repairer.probe.types.get(value.name))
        for index, axis in enumerate(value.type.tensor_type.shape.dim):
            if not (was and now and index < len(now) == len(was)) or now[index] == -1 or was[index] != now[index]:
                same = [
                    _TITLES[own]
                    for own in axes
                    if now and index < len(now) and now[index] == probes[names[0]].tensor_type.shape.dim[own].dim_value
                ]
                axis.dim_param = same[0] if same else axis.dim_param or f"{value.name}_axis{index}"
    del model.graph.value_info[:]
    return changes

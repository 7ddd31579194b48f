"""Further inputs made from the given ones: batches whose items really differ, and other shapes."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from trtkit.graph.tensors import Shape, is_float

_Feeds = dict[str, np.ndarray]

_GAINS = (0.5, 0.8, 0.35, 0.65)
_OFFSETS = (0.05, 0.15, 0.3, 0.0)


def varied(array: np.ndarray, number: int) -> np.ndarray:
    """Variation `number` of an input; 0 is the input itself.

    Its values are moved, and its minimum, maximum, mean and spread all change, so that a model that mixes the items of
    a batch through any of them is found out. It stays within the input's range. Indices and masks are only moved.
    """
    if not number or not array.size:
        return array
    moved = np.roll(array, number * (1 + array.size // 7)).reshape(array.shape)
    if not is_float(array.dtype) and not (array.dtype == np.uint8 and array.max() > 1):
        return moved
    values = moved.astype(np.float32)
    finite = values[np.isfinite(values)]
    if not finite.size or (is_float(array.dtype) and (finite == np.rint(finite)).all() and len(np.unique(finite)) <= 2):
        return moved
    gain, offset = (choices[(number - 1) % len(choices)] for choices in (_GAINS, _OFFSETS))
    low, high = finite.min(), finite.max()
    return np.asarray(low + (values - low) * gain + (high - low) * offset).astype(array.dtype)


def reshaped(samples: Sequence[_Feeds], shapes: Mapping[str, Shape]) -> _Feeds:
    """A feed of these shapes: the samples' items, cut or repeated to size, and then variations of them."""
    feed = dict(samples[0])
    for name, shape in shapes.items():
        items = [item for sample in samples for item in sample[name]]
        rounds = (varied(item, number) for number in itertools.count() for item in items)
        parts = [_fitted(item, shape[1:]) for item in itertools.islice(rounds, shape[0] if items else 0)]
        feed[name] = np.stack(parts) if parts else np.zeros(shape, feed[name].dtype)
    return feed


def _fitted(item: np.ndarray, shape: Shape) -> np.ndarray:
    if not item.size:
        return np.zeros(shape, item.dtype)
    for axis, size in enumerate(shape):
        item = item.take(range(size), axis, mode="wrap")
    return item


def joined(parts: Sequence[np.ndarray], actual: np.ndarray, old: int, size: int) -> np.ndarray:
    """The outputs for batches of `old` items, as one for `size` items, which `actual` claims to be.

    They are joined along the axis that grew with the batch. An output that did not grow must be the same in every part.
    """
    for axis, (before, after) in enumerate(zip(parts[0].shape, actual.shape, strict=False)):
        if before != after and before * size == after * old:
            return np.concatenate(parts, axis).take(range(after), axis)
    if all(np.array_equal(part, parts[0], equal_nan=part.dtype.kind == "f") for part in parts):
        return parts[-1]
    return np.concatenate([part.ravel() for part in parts])[None]  # a shape that no correct output has

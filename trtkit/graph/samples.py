"""Input to try a model on: made up from its tensor specs, or read from the user's files."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trtkit import files
from trtkit.cuda.arrays import to_host
from trtkit.findings import failure
from trtkit.graph.source import Source
from trtkit.graph.tensors import Shape, TensorSpec, is_float

_MOST_ITEMS = 1 << 30


def usual_shape(spec: TensorSpec, metadata: Mapping[str, Any]) -> Shape | None:
    """A batch of one at the model's own size; None if the model leaves more than that open."""
    if spec.shape is None:
        return None
    usual = [1, *[-1] * (len(spec.shape) - 1)]
    if len(spec.shape) == 4 and "imgsz" in metadata:
        usual[2:] = metadata["imgsz"]
    shape = tuple(guess if own == -1 else own for own, guess in zip(spec.shape, usual, strict=False))
    return None if -1 in shape else shape


def random_feeds(
    inputs: Mapping[str, TensorSpec], metadata: Mapping[str, Any], shapes: Mapping[str, Sequence[int]], seed: int = 0
) -> dict[str, np.ndarray]:
    """Seeded input: floats in 0..1, bytes over their whole range, and other integers 0 or 1, which suit any index."""
    generator, feeds = np.random.default_rng(seed), {}
    for name, spec in inputs.items():
        shape = tuple(shapes[name]) if name in shapes else usual_shape(spec, metadata)
        if shape is None:
            message = f"input `{name}` has dynamic axes, so its size cannot be guessed"
            raise failure("input-shape-not-set", message, evidence=str(spec), help="give its shape, or sample input")
        if np.prod(shape, dtype=np.float64) > _MOST_ITEMS:
            raise failure("model-too-large", f"input `{name}` of shape {shape} has over {_MOST_ITEMS:,} items")
        if is_float(spec.dtype):
            values = generator.random(shape, np.float32)
        else:
            values = generator.integers(0, 256 if spec.dtype == np.uint8 else 2, shape, np.uint8)
        feeds[name] = np.asarray(values).astype(spec.dtype)
    return feeds


def varied_feeds(source: Source, inputs: Mapping[str, TensorSpec]) -> list[dict[str, np.ndarray]]:
    """Two random inputs. Dynamic axes differ between them, at multiples of 32, which suit the usual strides.

    The second has values of both signs, since floats in 0..1 would not tell a ReLU from nothing.
    """
    samples = []
    for turn in range(2):
        shapes = {}
        for name, spec in inputs.items():
            guess = [1 + turn, *(64 + 32 * turn for _ in (spec.shape or ())[1:])]
            if len(guess) == 4:
                guess[1] = 3
            if spec.shape is not None:
                shapes[name] = [size if own == -1 else own for own, size in zip(spec.shape, guess, strict=False)]
        feeds = random_feeds(inputs, source.metadata, shapes, seed=turn)
        samples.append(
            {
                name: np.asarray(array * 4 - 2, array.dtype) if turn and is_float(array.dtype) else array
                for name, array in feeds.items()
            }
        )
    return samples


def checked_feeds(source: Source, feeds: Any) -> list[dict[str, np.ndarray]] | None:
    """The user's feeds as a list of dicts that fit the model. An array with more rows than its batch is split."""
    samples = []
    for feed in on_host(feeds) or ():
        named = feed if isinstance(feed, dict) else dict.fromkeys(list(source.inputs)[:1], feed)
        if named.keys() != source.inputs.keys():
            raise failure("input-name", f"the samples give {list(named)}, but the inputs are {list(source.inputs)}")
        for part in batches(named, source.inputs):
            for name, spec in source.inputs.items():
                if part[name].dtype != spec.dtype or not spec.accepts(part[name].shape):
                    code = "input-type" if part[name].dtype != spec.dtype else "shape-mismatch"
                    raise failure(
                        code,
                        f"a sample for `{name}` is {part[name].dtype} {part[name].shape}",
                        evidence=f"needed: {spec}",
                    )
            samples.append(part)
    return samples or None


def batches(feed: dict[str, np.ndarray], inputs: Mapping[str, TensorSpec]) -> list[dict[str, np.ndarray]]:
    """The feed, cut into whole batches if it has more rows than the model's fixed batch."""
    sizes = {(spec.shape or (0,))[0] for spec in inputs.values()}
    counts = {len(array) if array.ndim == len(inputs[name].shape or ()) > 0 else 0 for name, array in feed.items()}
    if len(sizes) != 1 or len(counts) != 1 or not 0 < min(sizes) < min(counts):
        return [feed]
    size = min(sizes)
    return [
        {name: array[start : start + size] for name, array in feed.items()}
        for start in range(0, min(counts) - size + 1, size)
    ]


def as_samples(feeds: Any) -> list[Any]:
    """One feed, or a list of them, as a list."""
    samples = list(feeds) if isinstance(feeds, list | tuple) else [feeds]
    if not samples:
        raise failure("invalid-argument", "the list of sample inputs is empty")
    return samples


def on_host(feeds: Any) -> list[Any] | None:
    """One feed or several, as a list of feeds that hold only NumPy arrays."""
    if feeds is None:
        return None
    return [
        {name: to_host(array) for name, array in feed.items()} if isinstance(feed, Mapping) else to_host(feed)
        for feed in as_samples(feeds)
    ]


def read_arrays(path: files.PathLike) -> np.ndarray | dict[str, np.ndarray]:
    """The array in a `.npy` file, or those in a `.npz` file by name."""
    path = files.readable(path, "file-unreadable")
    try:
        with path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            return content if isinstance(content, np.ndarray) else dict(content)
    except (ValueError, OSError, EOFError, zipfile.BadZipFile) as problem:
        message = f"`{path.name}` is not a whole .npy or .npz file of plain arrays"
        raise failure(
            "file-unreadable", message, evidence=str(problem), help="write it with numpy.save or savez"
        ) from None

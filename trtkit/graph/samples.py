"""Sample inputs for a model: generated from its tensor specs, or read from the user's files."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from trtkit import files
from trtkit.cuda.arrays import to_host
from trtkit.findings import failure, notices, warning
from trtkit.findings.terminal import plural
from trtkit.graph.tensors import Shape, TensorSpec, is_float

if TYPE_CHECKING:
    from trtkit.graph.source import Source

_MAX_ELEMENTS = 1 << 30
_COMMON_SIZES = (256, 224, 32, 1)


def usual_shape(spec: TensorSpec, metadata: Mapping[str, Any]) -> Shape | None:
    """A batch of one at the model's own size; None if any other axis is dynamic."""
    if spec.shape is None:
        return None
    shape = tuple(_resolve_shape(spec.shape, 1, -1, -1, metadata))
    return None if -1 in shape else shape


def guess_shapes(source: Source) -> list[dict[str, list[int]]]:
    """Shapes to try for the dynamic inputs of a model that comes with no profile, likeliest first.

    Each has a batch of one, the model's own image size and channels, and a common size on any other axis.
    """
    from trtkit.graph.shape_inference import extents  # running an engine needs this module, and not ONNX

    graph = source.proto.graph
    weights = {tensor.name: tensor.dims for tensor in graph.initializer}
    shapes = {value.name: extents(value.type) or () for value in graph.input if value.name not in weights}
    channels = {}
    for node in graph.node:
        if node.op_type == "Conv" and len(node.input) > 1 and len(dims := weights.get(node.input[1], ())) > 1:
            channels[node.input[0]] = dims[1] * next((item.i for item in node.attribute if item.name == "group"), 1)
    guesses = []
    for size in _COMMON_SIZES:
        guess = {}
        for name, shape in shapes.items():
            if -1 in shape:
                default_channels = 3 if len(shape) >= 4 and size > 1 else size
                guess[name] = _resolve_shape(shape, 1, channels.get(name, default_channels), size, source.metadata)
        if guess not in guesses:
            guesses.append(guess)
    return guesses


def _resolve_shape(shape: Shape, batch: int, channels: int, other: int, metadata: Mapping[str, Any]) -> list[int]:
    """`shape` with these sizes on its dynamic axes. An image gets the size that `metadata` records, if any."""
    sizes = [batch, channels, *[other] * len(shape)]
    if len(shape) == 4 and "imgsz" in metadata:
        sizes[2:] = metadata["imgsz"]
    return [size if declared < 0 else declared for declared, size in zip(shape, sizes, strict=False)]


def random_feeds(
    inputs: Mapping[str, TensorSpec],
    metadata: Mapping[str, Any],
    shapes: Mapping[str, Sequence[int]],
    *,
    values: Mapping[str, Sequence[int]] | None = None,
    seed: int = 0,
    signed: bool = False,
) -> dict[str, np.ndarray]:
    """Seeded input: floats in 0..1, uint8 over its whole range, and other integers 0 or 1, which are valid indices.

    `values` are for shape tensors. `signed` floats lie in -2..2, which tells a ReLU from an identity.
    """
    generator, feeds = np.random.default_rng(seed), {}
    for name, spec in inputs.items():
        shape = tuple(shapes[name]) if name in shapes else usual_shape(spec, metadata)
        if shape is None:
            message = f"input `{name}` has dynamic axes, so its size cannot be guessed"
            raise failure("input-shape-not-set", message, evidence=str(spec), help="give its shape, or sample input")
        if np.prod(shape, dtype=np.float64) > _MAX_ELEMENTS:
            raise failure("model-too-large", f"input `{name}` of shape {shape} has over {_MAX_ELEMENTS:,} elements")
        if values and name in values:
            array = np.resize(values[name], shape)
        elif is_float(spec.dtype):
            array = generator.random(shape, np.float32)
            array = array * 4 - 2 if signed else array
        else:
            array = generator.integers(0, 256 if spec.dtype == np.uint8 else 2, shape, np.uint8)
        feeds[name] = np.asarray(array).astype(spec.dtype)
    return feeds


def varied_feeds(source: Source, inputs: Mapping[str, TensorSpec]) -> list[dict[str, np.ndarray]]:
    """Two random inputs, the second signed. Dynamic axes differ between them, at multiples of the usual stride, 32."""
    samples = []
    for index, side in enumerate((64, 96)):
        shapes = {
            name: _resolve_shape(spec.shape, 1 + index, 3 if len(spec.shape) == 4 else side, side, {})
            for name, spec in inputs.items()
            if spec.shape is not None
        }
        samples.append(random_feeds(inputs, source.metadata, shapes, seed=index, signed=bool(index)))
    return samples


def checked_feeds(source: Source, feeds: Any) -> list[dict[str, np.ndarray]] | None:
    """The user's feeds as a list of dicts that fit the model. An array with more rows than its batch is split."""
    samples = []
    for feed in on_host(feeds) or ():
        named = feed if isinstance(feed, dict) else dict.fromkeys(list(source.inputs)[:1], feed)
        if named.keys() != source.inputs.keys():
            raise failure("input-name", f"the samples give {list(named)}, but the inputs are {list(source.inputs)}")
        notice_dropped_rows(named, parts := batches(named, source.inputs))
        for part in parts:
            for name, spec in source.inputs.items():
                array = part[name]
                if array.dtype != spec.dtype or not spec.accepts(array.shape):
                    code = "input-type" if array.dtype != spec.dtype else "shape-mismatch"
                    message = f"a sample for `{name}` is {array.dtype} {array.shape}"
                    raise failure(code, message, evidence=f"expected: {spec}")
            samples.append(part)
    return samples or None


def batches(feed: dict[str, np.ndarray], inputs: Mapping[str, TensorSpec]) -> list[dict[str, np.ndarray]]:
    """The feed, split into whole batches if it has more rows than the model's fixed batch."""
    sizes = {(spec.shape or (0,))[0] for spec in inputs.values()}
    ranks_match = all(array.ndim and array.ndim == len(inputs[name].shape or ()) for name, array in feed.items())
    counts = {len(array) for array in feed.values()} if ranks_match else set()
    if len(sizes) != 1 or len(counts) != 1 or not 0 < min(sizes) < min(counts):
        return [feed]
    size = min(sizes)
    return [
        {name: array[start : start + size] for name, array in feed.items()}
        for start in range(0, min(counts) - size + 1, size)
    ]


def row_count(feed: dict[str, np.ndarray]) -> int:
    return next(((array.shape or (1,))[0] for array in feed.values()), 1)


def notice_dropped_rows(feed: dict[str, np.ndarray], parts: list[dict[str, np.ndarray]]) -> None:
    rows, size = row_count(feed), row_count(parts[0])
    if dropped := rows - size * len(parts):
        message = f"left out the last {plural(dropped, 'row')} of {rows:,}, since the model takes batches of {size}"
        notices.notice(warning("input-skipped", message, help=f"give a multiple of {size} rows"))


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
        message = f"`{path.name}` is not a valid .npy or .npz file of plain arrays"
        raise failure(
            "file-unreadable", message, evidence=str(problem), help="write it with numpy.save or savez"
        ) from None

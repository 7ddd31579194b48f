"""Sizes to try for the dynamic axes of a model that comes with no profile."""

from __future__ import annotations

from trtkit.graph.source import Source
from trtkit.linter.facts import Fact

Ranges = dict[str, list[list[int]]]

_SIZES = (256, 224, 32, 1)


def guesses(source: Source) -> list[Ranges]:
    """Likeliest first: a batch of one, the model's own image size and channels, and common sizes for the rest."""
    graph = source.proto.graph
    weights = {tensor.name: tensor.dims for tensor in graph.initializer}
    shapes = {value.name: Fact.declared(value).shape or () for value in graph.input if value.name not in weights}
    channels = {}
    for node in graph.node:
        if node.op_type == "Conv" and len(node.input) > 1 and len(dims := weights.get(node.input[1], ())) > 1:
            channels[node.input[0]] = dims[1] * next((item.i for item in node.attribute if item.name == "group"), 1)
    found: list[Ranges] = []
    for size in _SIZES:
        guess = {}
        for name, shape in shapes.items():
            usual = [1, channels.get(name, 3 if len(shape) >= 4 and size > 1 else size), *[size] * len(shape)]
            if len(shape) == 4 and "imgsz" in source.metadata:
                usual[2:] = source.metadata["imgsz"]
            if None in shape:
                guess[name] = [[other if own is None else own for own, other in zip(shape, usual, strict=False)]] * 3
        if guess not in found:
            found.append(guess)
    return found

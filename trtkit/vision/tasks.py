"""Which pipeline suits a model, and the tensors that it would make from images."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from trtkit.engine.runner import Runner
from trtkit.graph.tensors import TensorSpec, is_float
from trtkit.vision.classify.classifier import USUAL_SIZE, stretched
from trtkit.vision.inputs import Batches, input_size, required_image_input, tuned_shape
from trtkit.vision.letterboxing import letterbox
from trtkit.vision.network import Network
from trtkit.vision.segment.segmenter import OVERLAP, sides_of, usual_stride
from trtkit.vision.segment.tiles import cover
from trtkit.vision.sources import frames


def task_of(inputs: Mapping[str, TensorSpec], outputs: Mapping[str, TensorSpec], metadata: Mapping[str, Any]) -> str:
    """One of "segment", "classify" and, for want of a sign of either, "detect"."""
    if metadata.get("task") == "semantic":
        return "segment"
    if len(inputs) != 1 or not outputs or metadata.get("task") not in (None, "classify"):
        return "detect"
    (image,), first = inputs.values(), next(iter(outputs.values()))
    taken, given = image.shape or (), first.shape or ()
    if len(taken) != 4 or not is_float(first.dtype):
        return "detect"
    if len(given) == 4 and given[2:] == taken[2:]:
        return "segment"
    return "classify" if len(given) == 2 and len(outputs) == 1 else "detect"


def image_feeds(runner: Runner, images: Any, metadata: Mapping[str, Any]) -> Iterator[dict[str, np.ndarray]]:
    """A feed for each image, or for each of its tiles, repeated if the runner takes no batch of one."""
    task = task_of(runner.inputs, runner.outputs, metadata)
    if task == "detect":
        spec = required_image_input(runner)
        size = input_size(spec, metadata, None, tuned_shape(runner, spec.name))
        batch = Batches(runner, spec, size).smallest
        for frame in frames(images):
            yield {spec.name: letterbox(frame, size)[0].astype(spec.dtype).repeat(batch, axis=0)}
        return
    network = Network(runner, 0, 1, task)
    name, stride = network.input.name, usual_stride(network, metadata)
    for frame in frames(images):
        if task == "segment":
            views = [(tile.spot, tile.size) for tile in cover(frame.size, sides_of(network, stride), stride, OVERLAP)]
        else:
            size = input_size(network.input, {**USUAL_SIZE, **metadata}, None, tuned_shape(runner, name))
            views = [(stretched(frame, size), size)]
        for view in views:
            yield {name: network.tensor(frame, *view)}

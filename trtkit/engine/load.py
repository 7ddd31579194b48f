"""`load`: a file to a `Runner`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from trtkit import files
from trtkit.engine import plan
from trtkit.engine.onnx_runner import OnnxRunner
from trtkit.engine.runner import Runner
from trtkit.engine.trt_runner import TrtRunner
from trtkit.files import plugin_files, sniff
from trtkit.graph import source as sources


def is_engine(model: sources.Model) -> bool:
    """By name where the name says, so that nothing stands in silently for what was asked; otherwise by content."""
    if not isinstance(model, str | os.PathLike):
        return False
    suffix = Path(model).suffix.lower()
    if suffix in (*files.ENGINE_SUFFIXES, ".onnx"):
        return suffix != ".onnx"
    return sniff(files.readable(model, "onnx-invalid")) == "engine"


def load(
    model: sources.Model, *, device: int = 0, plugins: Iterable[files.PathLike] = (), cuda_graphs: bool = True
) -> Runner:
    """Load an engine into TensorRT, or an ONNX model into ONNX Runtime on the CPU.

    Loading an engine runs the code in it, so load only engines that you trust.

    Args:
        device: the GPU's number.
        plugins: shared libraries that the engine needs.
        cuda_graphs: replay repeated runs as one CUDA graph, where the engine can be captured.
    """
    if isinstance(model, str | os.PathLike) and is_engine(model):
        return TrtRunner(plan.read(model), device=device, plugins=plugin_files(plugins), cuda_graphs=cuda_graphs)
    return OnnxRunner(sources.read(model))


@contextlib.contextmanager
def opened(model: sources.Model | Runner, *, device: int = 0) -> Iterator[Runner]:
    """A runner for the block. One that the caller made stays open afterwards."""
    if isinstance(model, Runner):
        yield model
    else:
        with load(model, device=device) as runner:
            yield runner

"""`load`: an engine or an ONNX model to a `Runner`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from trtkit import files
from trtkit.engine import plan
from trtkit.engine.onnx_runner import OnnxRunner
from trtkit.engine.runner import Runner
from trtkit.engine.trt_runner import TrtRunner
from trtkit.files import plugin_files, sniff
from trtkit.graph import source as sources


def _is_engine(path: files.PathLike) -> bool:
    """A known suffix decides, so that a misnamed file is an error and not silently run. Otherwise the content does."""
    suffix = Path(path).suffix.lower()
    if suffix in (*files.ENGINE_SUFFIXES, ".onnx"):
        return suffix != ".onnx"
    return sniff(files.readable(path, "onnx-invalid")) == "engine"


def load(
    model: sources.Model, *, device: int = 0, plugins: Iterable[files.PathLike] = (), cuda_graphs: bool = True
) -> Runner:
    """Load an engine into TensorRT, or an ONNX model into ONNX Runtime on the CPU.

    Loading an engine runs the code in it, so load only engines that you trust. An engine never falls back to the CPU.

    Args:
        model: the path of an engine, a `BuiltEngine`, or an ONNX model in any form that `build` takes.
        device: for an engine, the GPU's index.
        plugins: shared libraries that the engine needs.
        cuda_graphs: replay repeated runs as one CUDA graph, where the engine can be captured.

    Returns:
        A `Runner`. Close it, or use it in a `with` block, to free its memory.

    Raises:
        TrtkitError: `file-not-found`; for an ONNX model, `onnx-invalid` or `reference-unavailable`; for an engine,
            `engine-file-invalid`, `engine-version-mismatch`, `engine-device-mismatch`, `no-gpu`, `tensorrt-missing` or
            `plugin-missing`.

    Example:
        >>> import trtkit
        >>> from trtkit import examples
        >>> with trtkit.load(examples.mnist_model()) as runner:
        ...     runner.run(runner.sample())["logits"].shape
        (1, 10)
    """
    if isinstance(model, files.PATHS) and _is_engine(model):
        return TrtRunner(plan.read(model), device=device, plugins=plugin_files(plugins), cuda_graphs=cuda_graphs)
    return OnnxRunner(sources.read(model))


@contextlib.contextmanager
def opened(model: sources.Model | Runner, *, device: int = 0) -> Iterator[Runner]:
    """A runner for the block. One that the caller passed in stays open afterwards."""
    if isinstance(model, Runner):
        yield model
    else:
        with load(model, device=device) as runner:
            yield runner

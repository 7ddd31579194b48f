"""`deploy`: every stage that this machine can run, and one report."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from trtkit import files
from trtkit.deployment import jobs
from trtkit.deployment.result import Deployment
from trtkit.deployment.stages import DeployStages
from trtkit.engine import profiles
from trtkit.engine.options import Options
from trtkit.files import PathLike
from trtkit.findings import failure
from trtkit.graph import source as sources
from trtkit.graph.samples import on_host
from trtkit.isolation.progress import Progress

REQUIREMENTS = ("built", "verified")


def deploy(
    model: sources.Model,
    output: PathLike | None = None,
    *,
    precision: str = "fp16",
    shapes: profiles.Shapes = None,
    feeds: Any = None,
    labels: Any = None,
    images: Any = None,
    plugins: Iterable[PathLike] = (),
    flavour: str | None = None,
    timeout: float | None = 3600,
    progress: Callable[[Progress], None] | None = None,
    require: str | None = None,
) -> Deployment:
    """Export, check, fix, build, verify and benchmark a model, as far as this machine allows, and write an HTML report.

    A stage that fails is recorded in the result and in `report.html`; call `require()` on the result to raise it.
    A stage that needs a GPU or TensorRT is skipped where there is none, unless `require` or `flavour` asks for it.
    Without a GPU, the graph that was built is checked on the CPU.

    Args:
        model: an ONNX model, or the path of Ultralytics weights.
        output: the folder for the engine and the report; by default `NAME-deploy` in the working folder.
        precision: "fp32", "fp16" or "int8". INT8 is calibrated on `feeds` or `images`.
        shapes: as for `build`. By default dynamic axes take the sizes of the samples, or a batch of one.
        feeds: real input to verify on, or a list of inputs.
        labels: the true class of each sample, or the true mask of each image, for accuracy or Dice in the report.
        images: files, folders or arrays to verify a detector, segmenter or classifier on.
        plugins: plugin libraries that the model needs.
        flavour: "tensorrt" or "rtx", if both are installed.
        timeout: seconds for each stage.
        progress: called at the start of each stage, and during the build.
        require: "built" or "verified". It is an error if `deploy` does not get that far, for whatever reason.

    Returns:
        A `Deployment` with the result of each stage, and the paths of the ONNX model, the engine and the report.

    Raises:
        TrtkitError: `invalid-argument`, `file-not-found` or `output-unwritable`, or `onnx-invalid` for an empty file.

    Example:
        >>> import trtkit
        >>> result = trtkit.deploy(trtkit.examples.mnist_model(), "out", precision="fp32")  # needs TensorRT
        >>> result.engine.name, result.stage("build").status
        ('mnist-fp32.engine', 'ok')
    """
    Options(precision)
    if require not in (None, *REQUIREMENTS):
        raise failure("invalid-argument", f"require must be {' or '.join(REQUIREMENTS)}, not {require!r}")
    path = files.readable(model, "onnx-invalid") if isinstance(model, files.PATHS) else None
    stem = path.stem if path else "model"
    folder = Path(f"{stem}-deploy" if output is None else output).expanduser()
    files.check_output(folder / "report.html", [path] if path else [])
    if labels is not None:
        labels = [np.asarray(label) for label in labels]
    if isinstance(images, Iterator):  # they are read more than once, and sent to child processes
        images = list(images)
    samples = jobs.Samples(on_host(feeds), labels, images, {})
    ranges, libraries = profiles.parse(shapes), files.plugin_files(plugins)
    stages = DeployStages(model, folder, stem, precision, ranges, samples, libraries, flavour, timeout, progress)
    result = stages.run(path.name if path else "a model", require)
    files.write(result.html, result.page())
    return result

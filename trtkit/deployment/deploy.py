"""`deploy`: every stage that this machine can run, and one report."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from trtkit import files
from trtkit.deployment import jobs
from trtkit.deployment.result import Deployment
from trtkit.deployment.stages import Flow
from trtkit.engine import profiles
from trtkit.engine.options import Options
from trtkit.files import PathLike, plugin_files
from trtkit.findings import Report
from trtkit.graph import source as sources
from trtkit.graph.samples import on_host
from trtkit.isolation.progress import Progress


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
) -> Deployment:
    """Take an ONNX model or Ultralytics weights as far towards a verified, timed engine as this machine allows.

    A stage that fails is recorded in the result and in `report.html`; call `require()` on the result to raise it.

    Args:
        output: the folder for the engine and the report; by default `NAME-deploy` in the working folder.
        shapes: as for `build`. By default dynamic axes take the sizes of the samples, or a batch of one.
        feeds: real input to verify on, or a list of inputs.
        images: files, folders or arrays to verify a detector, segmenter or classifier on.
        labels: the true class of each sample, or the true mask of each image, for accuracy or Dice in the report.
        timeout: seconds for each stage.
    """
    Options(precision)
    path = files.readable(model, "onnx-invalid") if isinstance(model, files.PATHS) else None
    stem = path.stem if path else "model"
    folder = Path(f"{stem}-deploy" if output is None else output).expanduser()
    files.check_output(folder / "report.html", [path] if path else [])
    samples = jobs.Samples(
        on_host(feeds), None if labels is None else [np.asarray(label) for label in labels], _listed(images), {}
    )
    flow = Flow(
        model,
        folder,
        stem,
        precision,
        profiles.parse(shapes),
        samples,
        plugin_files(plugins),
        flavour,
        timeout,
        progress,
    )
    for step in (
        flow.environment,
        flow.export,
        flow.lint,
        flow.check,
        flow.fix,
        flow.build,
        flow.verify,
        flow.benchmark,
    ):
        flow.run(step)
    result = Deployment(
        path.name if path else "a model",
        flow.stages,
        flow.onnx,
        flow.engine,
        folder / "report.html",
        Report(flow.findings),
    )
    files.write(result.html, result.page())
    return result


def _listed(images: Any) -> Any:
    """Images in a form that can be read more than once, and sent to a child process."""
    return list(images) if isinstance(images, Iterator) else images

"""`deploy`: every stage that this machine can run, and one report."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from trtkit import files
from trtkit.deployment import jobs
from trtkit.deployment.result import Deployment
from trtkit.deployment.stages import DeployStages, Gate
from trtkit.engine import outputs, profiles
from trtkit.engine.options import Options
from trtkit.files import PathLike
from trtkit.findings import Report, failure, notices
from trtkit.graph import source as sources
from trtkit.graph.samples import on_host
from trtkit.isolation.progress import Progress, reporting
from trtkit.measure.evaluation.evaluate import check_data
from trtkit.vision.folders import named_files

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
    data: PathLike | None = None,
    max_drop: float | None = None,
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
        labels: the true class of each sample, or the true mask or boxes of each image, for a score in the report.
        images: files, folders or arrays to verify a detector, segmenter or classifier on.
        plugins: plugin libraries that the model needs.
        flavour: "tensorrt" or "rtx", if both are installed.
        timeout: seconds for each stage.
        progress: called at each stage, and about once a second. By default a notebook or a terminal shows the steps.
        require: "built" or "verified". It is an error if `deploy` does not get that far, for whatever reason.
        data: labelled images, as for `evaluate`, to score the model and the engine on. Some serve as `images` too.
        max_drop: it is an error if the engine's score on `data` is more than this below the model's.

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
    if isinstance(images, Iterator):  # they are read more than once, and sent to child processes
        images = list(images)
    _check_labels(labels, feeds, images, data, max_drop)
    ranges, libraries = profiles.parse(shapes), files.plugin_files(plugins)
    with files.protecting([*filter(None, [path]), *libraries, *named_files(images)]), notices.collecting() as noticed:
        files.check_output(files.check_folder(folder) / "report.html")
        outputs.check(folder / f"{stem}-{precision}.engine", None, [])
        samples = jobs.Samples(on_host(feeds), list(labels) if isinstance(labels, Iterator) else labels, images, {})
        gate = Gate(require, None if data is None else Path(data).expanduser(), max_drop)
        with reporting("deploy", progress, gate.stages) as reporter:
            stages = DeployStages(
                model, folder, stem, precision, ranges, samples, libraries, flavour, timeout, reporter, gate
            )
            result = stages.run(path.name if path else "a model")
        result = replace(result, report=Report([*result.report, *noticed]))
        files.write(result.html, result.page())
    return result


def _check_labels(labels: Any, feeds: Any, images: Any, data: PathLike | None, max_drop: float | None) -> None:
    if labels is not None and feeds is None and images is None:
        raise failure("invalid-argument", "labels need the feeds or images that they belong to")
    if max_drop is not None and data is None:
        raise failure("invalid-argument", "max_drop needs labelled data to measure the drop on")
    if data is not None:
        check_data(data, max_drop)

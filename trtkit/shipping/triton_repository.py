"""`triton`: an engine to a Triton Inference Server model repository."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Any

from trtkit import files
from trtkit.findings import Finding, Report, failure
from trtkit.graph import source as sources
from trtkit.shipping import project_files, triton_batching, triton_config, triton_container
from trtkit.shipping.engine_info import EngineInfo
from trtkit.shipping.result import Shipment
from trtkit.vision.tasks import task_of

_TEMPLATES = project_files.TEMPLATES / "triton"


def triton(
    engine: files.PathLike,
    folder: files.PathLike,
    *,
    name: str | None = None,
    instances: int = 2,
    batching: bool = True,
    onnx: sources.Model | None = None,
    plugins: Iterable[files.PathLike] = (),
) -> Shipment:
    """Write a model repository that serves `engine`, with a client, and name the container that can load it.

    This loads the engine where it can, which runs the code in it. Without a GPU it needs the engine's record.

    Args:
        engine: the engine's path.
        folder: a new or empty folder, which becomes the repository.
        name: what clients call the model. By default the engine's name.
        instances: copies of the model on each GPU. A second one overlaps copies with computing.
        batching: turn on Triton's dynamic batching, where the engine allows that.
        onnx: the model that the engine was built from, if it is not next to it. Where the engine cannot run,
            this is run instead to check that the first axis is a batch.
        plugins: shared libraries that the engine needs.

    Returns:
        A `Shipment` with the files that were written, the container's name and the command that serves the model.

    Raises:
        TrtkitError: `folder-not-empty` or `output-unwritable` for the folder, `engine-file-invalid` or
            `engine-undescribed` for the engine, `onnx-not-source` if `onnx` has other tensors, `triton-unsupported`
            for a tensor that Triton cannot serve, or `invalid-argument` for a bad `name` or `instances`.

    Example:
        >>> import trtkit
        >>> from trtkit import examples, shipping
        >>> model, shapes = examples.mnist_model(), {"image": [(batch, 1, 28, 28) for batch in (1, 4, 8)]}
        >>> engine = trtkit.build(model, "mnist.engine", shapes=shapes)  # needs TensorRT
        >>> shipment = shipping.triton(engine, "repository", onnx=model)
        >>> shipment.details["max_batch_size"], "mnist/config.pbtxt" in shipment.files
        (8, True)
    """
    if type(instances) is not int or not 0 < instances < 1024:
        raise failure("invalid-argument", f"instances must be a whole number from 1 to 1023, not {instances!r}")
    if name is not None and (not isinstance(name, str) or name != project_files.plain_name(name)):
        message = f"a model's name is up to 64 letters and digits, with `_` or `-` between them, not {name!r}"
        raise failure("invalid-argument", message)
    target = project_files.check_target(folder)
    with contextlib.closing(EngineInfo(engine, onnx, plugins)) as info, project_files.staging(target) as scratch:
        name = name or info.name
        batches = triton_batching.decide(info, batching)
        container, findings = triton_container.container_for(info)
        labels = _labels(info)
        files.overwrite(
            scratch / name / "config.pbtxt", triton_config.config(info, name, batches, instances, bool(labels))
        )
        files.overwrite(scratch / name / "1" / "model.plan", info.plan.content())
        if labels:
            files.overwrite(scratch / name / triton_config.LABELS, labels.encode(errors="backslashreplace"))
        serve = _serve(container, info.copy_plugins(scratch, f"{name}/plugins"))
        values = {
            "NAME": name,
            "INPUTS": _client_inputs(info, batches),
            "OUTPUTS": ascii(list(info.outputs)),
            "SERVE": serve,
            "CONTAINER": _container_text(info, findings),
            "BATCHING": _batching_text(batches.max_batch_size),
        }
        files.overwrite(scratch / "README.md", project_files.render(_TEMPLATES / "README.md", values))
        files.overwrite(scratch / "client.py", project_files.render(_TEMPLATES / "client.py.in", values))
        written = project_files.list_files(scratch)
    details = {"name": name, "max_batch_size": batches.max_batch_size, "instances": instances, "container": container}
    commands = [serve, "python client.py"] if container else []
    return Shipment(target, written, details, commands, Report([*findings, *info.findings, *batches.findings]))


def _labels(info: EngineInfo) -> str:
    """A classifier's class names, one a line."""
    if task_of(info.inputs, info.outputs, info.metadata) != "classify":
        return ""
    return "".join(" ".join(name.splitlines()) + "\n" for name in info.metadata.get("names", ()))


def _serve(container: str | None, plugins: list[str]) -> str:
    words = [
        'docker run --rm --gpus all -p 127.0.0.1:8001:8001 -v "$PWD:/models:ro"',
        container or triton_container.image("RELEASE"),
        "tritonserver --model-repository=/models",
    ]
    if plugins:
        words.append("'--backend-config=tensorrt,plugins=" + ";".join(f"/models/{path}" for path in plugins) + "'")
    return " ".join(words)


def _client_inputs(info: EngineInfo, batches: triton_batching.Batching) -> str:
    """For each input: its name, Triton's type, a shape that it takes, and its values if it holds a shape."""
    number, rows = batches.profiles[0], list[tuple[Any, ...]]()
    for name, spec in info.inputs.items():
        shape, values = list(info.profiles[number][name].opt), info.value_ranges[number].get(name)
        if batches.max_batch_size:
            shape = [1, *(shape[1:] or [1])]
        rows.append((name, triton_config.TYPES[spec.dtype.name], shape, list(values.opt) if values else None))
    return "".join(f"    {row!a},\n" for row in rows)


def _container_text(info: EngineInfo, problems: list[Finding]) -> str:
    if problems:
        problem, advice = problems[0].message, problems[0].help
        return f"**No container is known to load this engine**: {problem}. To serve the model, {advice}."
    return f"That container holds {info.built_by}, which built the engine. The GPU must be of the same kind too."


def _batching_text(limit: int) -> str:
    if limit:
        return f"Triton joins requests into batches of up to {limit}. The first axis of each request is its own batch."
    return "Triton runs each request by itself, in the shapes that `config.pbtxt` gives."

"""A worker's jobs that use TensorRT. They take the same steps as `build`, and need only TensorRT, NumPy and onnx."""

from __future__ import annotations

import functools
import importlib.util
from pathlib import Path
from typing import Any

from trtkit.crash import npz
from trtkit.cuda import driver
from trtkit.engine import api, parser
from trtkit.engine import builder as build_job
from trtkit.engine import parser_errors as _preloaded  # noqa: F401 (or each fork that is refused would import it)
from trtkit.engine.api import TensorRT
from trtkit.engine.errors import Blame
from trtkit.engine.options import Options
from trtkit.findings import TrtkitError, failure
from trtkit.graph import fp16
from trtkit.graph import source as sources
from trtkit.isolation.job import stage
from trtkit.releases import flavours

Ranges = dict[str, list[list[int]]]


@functools.cache
def _started(flavour: str | None, plugins: tuple[str, ...]) -> tuple[TensorRT, Any]:
    stage("import")
    trt = api.find([flavour] if flavour else flavours.BUILDERS)
    if trt.needs_gpu_to_build and driver.find_gpu() is None:
        raise failure("no-gpu", f"{trt.title} needs a GPU even to parse, and none is usable")
    parser.follow_log(trt)
    follow = trt.listener
    assert follow

    def listen(severity: str, message: str) -> None:
        if severity == "VERBOSE":  # these are the signs of life that tell a slow build from a hung one
            print("[TRT] [V]", message.rstrip()[:400])
        follow(severity, message)

    trt.listener = listen
    stage("plugins")
    trt.load_plugins(map(Path, plugins))
    stage("setup")
    return trt, build_job._builder(trt)


def start(flavour: str | None, plugins: list[str]) -> dict[str, Any]:
    """Which TensorRT this is, and why it cannot run engines here, if it cannot."""
    trt, _ = _started(flavour, tuple(plugins))
    obstacle = ""
    if (gpu := driver.find_gpu()) is None:
        obstacle = "there is no usable GPU"
    elif not trt.runs_on(gpu.compute_capability):
        obstacle = f"{trt.title} does not run on the {gpu.name}"
    elif not (importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bindings")):
        obstacle = "cuda-bindings is not installed"
    facts = {"title": trt.title, "flavour": trt.flavour, "version": trt.version}
    return {**facts, "has_flags": trt.has_precision_flags, "obstacle": obstacle}


def attempt(
    flavour: str | None,
    plugins: list[str],
    model: str,
    options: dict[str, Any],
    profiles: list[Ranges],
    values: list[Ranges],
    until: str,
    folder: str,
) -> None:
    """Go as far as the stage `until`. A run reads `inputs.npz` in `folder`, and writes `outputs.npz`."""
    trt, builder = _started(flavour, tuple(plugins))
    settings, path, work = Options(**options), Path(model), Path(folder)
    source = sources.read(path) if settings.precision == "fp16" else None
    if source and source.precision == "fp32" and not trt.has_precision_flags:
        stage("convert")
        path = sources.save(fp16.convert(source)[0], work / "fp16.onnx")
    network, _parser = parser.parse(trt, builder, path)
    if until == "parse":
        return
    stage("configure")
    config = builder.create_builder_config()
    build_job._configure(trt, config, settings)
    if source and source.precision == "fp16":
        trt.bind_types(config, network, build_job._float_types(source))
    for number in range(max(len(profiles), len(values), 1)):
        shapes, shape_values = (ranges[number] if ranges else {} for ranges in (profiles, values))
        config.add_optimization_profile(build_job._profile(trt, builder, network, shapes, shape_values))
    stage("build")
    trt.complaints()
    with trt.monitored(config, lambda phase, fraction: stage("build", phase, fraction)):
        plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise _refusal(trt, Path(model))
    if until == "run":
        (work / "trial.engine").write_bytes(plan)
        _run(work)


def _refusal(trt: TensorRT, path: Path) -> TrtkitError:
    complaints = [line for line in trt.complaints() if "catchCudaError" not in line]
    text = "\n".join([line for line in complaints if "Error" in line][:3] or complaints[-3:])
    blame = Blame(sources.read(path).proto, trt.title)
    return TrtkitError(blame.finding(text, blame.mentioned(text), "build-failed"))


def _run(work: Path) -> None:
    from trtkit.engine import plan
    from trtkit.engine.trt_runner import TrtRunner

    feeds = npz.load(work / "inputs.npz")
    stage("load")
    with TrtRunner(plan.read(work / "trial.engine"), cuda_graphs=False) as runner:
        stage("run")
        outputs = runner.run({name: feeds[name].astype(spec.dtype) for name, spec in runner.inputs.items()})
        npz.save(work / "outputs.npz", outputs)

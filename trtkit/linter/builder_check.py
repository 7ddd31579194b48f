"""Asking the installed TensorRT's parser and builder. For child processes."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from trtkit.cuda import driver
from trtkit.engine import api, parser
from trtkit.engine.api import TensorRT
from trtkit.findings import Finding, TrtkitError, failure, warning
from trtkit.isolation.job import stage

Ranges = dict[str, list[list[int]]]

_GUESSED_VALUE = 2
_ABOUT_THE_PROFILE = re.compile(r"profile|kMIN|kOPT|kMAX", re.IGNORECASE)


def job(
    model: str, flavour: str, build: bool, shapes: Ranges, values: Ranges, guesses: list[Ranges], plugins: list[str]
) -> dict[str, Any]:
    """TensorRT's findings, whether it built an engine, and its plugins. Raises only if it could not be asked."""
    stage("import")
    trt = api.find([flavour])
    if trt.needs_gpu_to_build and driver.find_gpu() is None:
        raise failure("no-gpu", f"{trt.title} needs a GPU even to parse, and none is usable")
    parser.follow_log(trt)
    stage("plugins")
    trt.load_plugins(map(Path, plugins))
    stage("setup")
    try:
        builder = trt.module.Builder(trt.logger)
    except TypeError:  # how the bindings report that TensorRT returned no builder
        raise failure("build-failed", f"{trt.title} could not start", evidence="\n".join(trt.complaints())) from None
    try:
        network, _parser = parser.parse(trt, builder, Path(model))
        findings = _build(trt, builder, network, model, shapes, values, guesses) if build else []
    except TrtkitError as problem:
        findings = list(problem.report)
    registry = trt.module.get_plugin_registry()
    creators = registry.all_creators if hasattr(registry, "all_creators") else registry.plugin_creator_list
    return {
        "findings": [finding.to_dict() for finding in findings],
        "built": build and not findings,
        "plugins": [creator.name for creator in creators],
    }


def _build(
    trt: TensorRT, builder: Any, network: Any, model: str, shapes: Ranges, values: Ranges, guesses: list[Ranges]
) -> list[Finding]:
    inputs = map(network.get_input, range(network.num_inputs))
    unset = {
        tensor.name: [[_GUESSED_VALUE] * abs(math.prod(tensor.shape))] * 3
        for tensor in inputs
        if tensor.is_shape_tensor and tensor.name not in values
    }
    failures = []
    for guess in guesses:
        if (text := _attempt(trt, builder, network, {**guess, **shapes}, {**unset, **values})) is None:
            return []
        finding = _refusal(trt, model, text)
        tried = [f"`{name}` {tuple(rows[0])}" for name, rows in {**guess, **unset}.items() if name not in shapes]
        if not tried or not (finding.code == "shape-mismatch" or _ABOUT_THE_PROFILE.search(text)):
            return [finding]
        failures.append(replace(finding, evidence=f"with {', '.join(tried)}: {text}"))
    message = "the builder refused each size that trtkit guessed for the dynamic axes"
    advice = "give the real sizes, with `--shapes`, or `--shape-values` for an input that holds a shape"
    return [warning("check-skipped", message, where=failures[0].where, evidence=failures[0].evidence, help=advice)]


def _refusal(trt: TensorRT, model: str, text: str) -> Finding:
    # Importing onnx takes about as long as a small build, so a model that builds does not pay for it.
    from trtkit.engine.errors import Blame
    from trtkit.graph import source as sources

    source = sources.read(model)
    blame = Blame(source.proto, trt.title)
    return blame.finding(text, blame.mentioned(text) or blame.only_node() or source.name, "build-failed")


def _attempt(trt: TensorRT, builder: Any, network: Any, shapes: Ranges, values: Ranges) -> str | None:
    """What TensorRT said if it could not build; None if it did."""
    stage("build")
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    trt.set_library_tactics(config, False)
    quantised = any(network.get_layer(index).type.name == "DEQUANTIZE" for index in range(network.num_layers))
    trt.set_precision_flags(config, "int8" if quantised else "fp32")
    if trt.needs_gpu_to_build:
        trt.set_optimization_level(config, 0)
    elif gpu := driver.find_gpu():
        trt.target_gpu(config, gpu.compute_capability)
    trt.complaints()
    try:
        for tensor in map(network.get_input, range(network.num_inputs)):
            if tensor.is_shape_tensor:
                profile.set_shape_input(tensor.name, *values[tensor.name])
            else:
                profile.set_shape(tensor.name, *shapes.get(tensor.name, [tuple(tensor.shape)] * 3))
    except (RuntimeError, ValueError) as problem:
        return "\n".join([f"the profile was refused: {problem}", *trt.complaints()])
    config.add_optimization_profile(profile)
    if builder.build_serialized_network(network, config) is not None:
        return None
    complaints = [line for line in trt.complaints() if "catchCudaError" not in line]
    return "\n".join([line for line in complaints if "Error" in line][:3] or complaints[-3:])

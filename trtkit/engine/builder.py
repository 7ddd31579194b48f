"""The child process's side of `build`. It needs only TensorRT, NumPy and onnx."""

from __future__ import annotations

import collections
from pathlib import Path
from typing import Any

import onnx

from trtkit import logs
from trtkit.cuda import driver
from trtkit.engine import api, parser
from trtkit.engine.api import TensorRT
from trtkit.engine.errors import Blame
from trtkit.engine.options import Options
from trtkit.engine.timing_cache import TimingCache
from trtkit.findings import Finding, TrtkitError, failure, note, warning
from trtkit.graph import fp16
from trtkit.graph import source as sources
from trtkit.graph.shape_inference import element_types
from trtkit.graph.tensors import TensorSpec
from trtkit.isolation.job import stage

Ranges = dict[str, list[list[int]]]


def build(
    model: str,
    folder: str,
    flavour: str,
    options: dict[str, Any],
    profiles: list[Ranges],
    values: list[Ranges],
    plugins: list[str],
    timing_cache: str | None,
) -> dict[str, Any]:
    """Write `engine`, and `timing` if asked, into `folder`."""
    settings, path, work = Options(**options), Path(model), Path(folder)
    stage("import")
    trt = api.find([flavour])
    parser.follow_log(trt)
    stage("plugins")
    trt.load_plugins(map(Path, plugins))
    source = sources.read(path)
    if (settings.precision, source.precision) == ("fp16", "fp32") and not trt.has_precision_flags:
        stage("convert")
        path = sources.save(fp16.convert(source)[0], work / "fp16.onnx")
    stage("setup")
    builder = _builder(trt)
    network, _parser = parser.parse(trt, builder, path)
    stage("configure")
    config = builder.create_builder_config()
    findings = _configure(trt, config, settings)
    if source.precision == "fp16":
        trt.bind_types(config, network, _float_types(source))
    for number in range(max(len(profiles), len(values), 1)):  # 8.5 needs one even when only outputs are dynamic
        shapes, shape_values = (ranges[number] if ranges else {} for ranges in (profiles, values))
        config.add_optimization_profile(_profile(trt, builder, network, shapes, shape_values))
    cache = TimingCache(trt, config, Path(timing_cache)) if timing_cache else None

    stage("build")
    trt.complaints()
    with trt.monitored(config, lambda phase, fraction: stage("build", phase, fraction)):
        plan = builder.build_serialized_network(network, config)
    complaints = trt.complaints()
    if plan is None:
        raise _refusal(f"{trt.title} parsed the model but could not build it", complaints, source)
    stage("check")
    (work / "engine").write_bytes(plan)
    precisions = _layer_precisions(trt, network, plan)
    return {
        "inputs": [_spec(trt, network.get_input(index)) for index in range(network.num_inputs)],
        "outputs": [_spec(trt, network.get_output(index)) for index in range(network.num_outputs)],
        "layer_precisions": precisions,
        "findings": [item.to_dict() for item in findings + _check_precision(settings.precision, precisions)],
        "cache_findings": [item.to_dict() for item in (cache.finish(complaints, work / "timing") if cache else [])],
    }


def _builder(trt: TensorRT) -> Any:
    try:
        return trt.module.Builder(trt.logger)
    except TypeError:  # how the bindings report that TensorRT returned no builder
        raise _refusal(f"{trt.title} could not start", trt.complaints()) from None


def _refusal(what: str, complaints: list[str], source: sources.Source | None = None) -> TrtkitError:
    evidence = "\n".join(complaints[-6:])
    where = Blame(source.proto, "").mentioned(evidence) if source else ""
    if cause := logs.cause_among(complaints):
        return failure(cause.code, f"{what}: {cause.message}", where=where, evidence=evidence, help=cause.help)
    advice = "`trtkit triage MODEL` finds the smallest part that fails" if source else "run `trtkit doctor`"
    return failure("build-failed", what, where=where, evidence=evidence, help=advice)


def _configure(trt: TensorRT, config: Any, options: Options) -> list[Finding]:
    config.profiling_verbosity = trt.module.ProfilingVerbosity.DETAILED  # keeps each layer's precision in the engine
    trt.set_precision_flags(config, options.precision)
    if gpu := driver.find_gpu():
        trt.target_gpu(config, gpu.compute_capability)
    if options.workspace is not None:
        config.set_memory_pool_limit(trt.module.MemoryPoolType.WORKSPACE, options.workspace)
    ignored = []
    if not trt.set_library_tactics(config, options.library_tactics) and options.library_tactics:
        ignored.append("cuBLAS or cuDNN tactics")
    if options.optimization_level is not None and not trt.set_optimization_level(config, options.optimization_level):
        ignored.append("optimisation levels")
    return [warning("option-ignored", f"{trt.title} has no {what}, so that option had no effect") for what in ignored]


def _float_types(source: sources.Source) -> dict[str, bool]:
    """For each float tensor, whether it is FP16."""
    kinds = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
    return {name: kind == kinds[1] for name, kind in element_types(source.proto).items() if kind in kinds}


def _profile(trt: TensorRT, builder: Any, network: Any, shapes: Ranges, values: Ranges) -> Any:
    profile = builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        if tensor.is_shape_tensor and tensor.name not in values:
            raise failure(
                "profile-missing",
                f"the values of input `{tensor.name}` decide a shape, so TensorRT needs their range",
                help=f"pass shape_values={{{tensor.name!r}: (min, opt, max)}}, or make that input a constant",
            )
        try:
            if tensor.is_shape_tensor:
                profile.set_shape_input(tensor.name, *values[tensor.name])
            else:
                profile.set_shape(tensor.name, *shapes.get(tensor.name, [tuple(tensor.shape)] * 3))
        except (RuntimeError, ValueError) as problem:
            evidence = "\n".join([str(problem), *trt.complaints()])
            raise failure(
                "profile-invalid", f"TensorRT refused the range of `{tensor.name}`", evidence=evidence
            ) from None
    return profile


def _spec(trt: TensorRT, tensor: Any) -> dict[str, Any]:
    return TensorSpec(tensor.name, trt.dtype(tensor.dtype), tuple(tensor.shape)).to_dict()


def _layer_precisions(trt: TensorRT, network: Any, plan: Any) -> dict[str, int]:
    """Layers by precision: the engine's where the builder chooses, the network's where its types are binding."""
    if trt.has_precision_flags:
        runtime = trt.module.Runtime(trt.logger)
        engine = runtime.deserialize_cuda_engine(plan)
        layers = [] if engine is None else trt.layers(engine, _tuned_context(engine, network))
    else:
        layers = [
            {"Outputs": [{"Datatype": layer.get_output(0).dtype.name}]}
            for layer in map(network.get_layer, range(network.num_layers))
            if layer.num_outputs and layer.type.name not in ("CONSTANT", "CAST")
        ]
    return dict(collections.Counter(filter(None, map(api.layer_precision, layers))))


def _tuned_context(engine: Any, network: Any) -> Any:
    """A context at the first profile's `opt` shapes; None where values would be needed too."""
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    if any(tensor.is_shape_tensor for tensor in inputs) or (context := engine.create_execution_context()) is None:
        return None
    for tensor in inputs:
        if -1 in tuple(tensor.shape):
            context.set_input_shape(tensor.name, engine.get_tensor_profile_shape(tensor.name, 0)[1])
    return context


def _check_precision(precision: str, layers: dict[str, int]) -> list[Finding]:
    if precision == "fp32" or layers.get(precision) or (precision == "fp16" and "bf16" in layers):
        return []
    name = precision.upper()
    if not layers:
        return [note("precision-not-applied", f"the engine shows no layer types, so {name} could not be confirmed")]
    return [
        warning(
            "precision-not-applied",
            f"{name} was asked for, but no layer uses it",
            evidence=", ".join(f"{count} {kind} layers" for kind, count in layers.items()),
            help=f"nothing is wrong with the results; expect no gain from {name} on this model and GPU",
        )
    ]

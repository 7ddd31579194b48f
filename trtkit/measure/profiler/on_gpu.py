"""Timing an engine: its layers, its launch and its copies."""

from __future__ import annotations

import collections
import contextlib
import itertools
import statistics
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from trtkit.cuda import nvtx
from trtkit.cuda.memory import Buffer
from trtkit.cuda.streams import Stream
from trtkit.engine.runner import host_milliseconds
from trtkit.engine.transfers import RunContext
from trtkit.engine.trt_runner import TrtRunner
from trtkit.measure.profiler import layers
from trtkit.measure.profiler.result import TimeProfile

_WARMUP = 10

Run = list[tuple[str, float]]


def measure(runner: TrtRunner, feeds: Any, runs: int) -> TimeProfile:
    with contextlib.closing(runner.timings(feeds, transfers=True)) as timings:
        samples = list(itertools.islice(timings, _WARMUP, _WARMUP + runs))
    with runner.private_context(feeds) as (context, inputs, outputs):
        stream = context.stream
        direct, enqueue = _timed(stream, context.enqueue, runs)
        launched, _ = _timed(stream, context.launch, runs)
        graph = launched if context.replayer.graph else None
        stages = {
            "upload": copy_ms(stream, inputs.values(), runs, upload=True),
            "engine": launched if runner.cuda_graphs else direct,
            "download": copy_ms(stream, outputs.values(), runs, upload=False),
        }
        details = _details(inspector_json(context))
        with nvtx.span("trtkit: layer times"):
            times = _medians(layer_runs(context, runs, as_graph=graph is not None))
    return TimeProfile(
        name=runner.name,
        backend=runner.backend,
        layers=layers.merged(details, times),
        stages=stages,
        samples_ms=samples,
        shapes={name: tuple(array.shape) for name, array in inputs.items()},
        enqueue_ms=enqueue,
        direct_ms=direct,
        graph_ms=graph,
    )


def inspector_json(context: RunContext) -> str:
    inspector = context.native.engine.create_engine_inspector()
    inspector.execution_context = context.native
    return str(inspector.get_engine_information(context.engine.trt.module.LayerInformationFormat.JSON))


def layer_runs(context: RunContext, runs: int, *, as_graph: bool) -> list[Run]:
    """What the profiler reports for each run. Inside a graph, a layer's time includes no waiting for the CPU."""
    native, reports = context.native, []

    class Profiler(context.engine.trt.module.IProfiler):  # type: ignore[name-defined]
        def report_layer_time(self, layer_name: str, ms: float) -> None:
            reports.append((layer_name, ms))

    context.replayer.reset()
    native.profiler = Profiler()  # the context keeps it alive
    native.enqueue_emits_profile = False

    def once(launch: Callable[[], None]) -> Run:
        reports.clear()
        launch()
        context.stream.synchronize()
        return list(reports) if native.report_to_profiler() else []

    reported: list[Run] = []
    for launch in [context.launch, context.enqueue] if as_graph else [context.enqueue]:
        reported = [once(launch) for _ in range(_WARMUP + runs)][_WARMUP:]
        if all(any(ms > 0 for _, ms in run) for run in reported):
            break
    return reported


def copy_ms(stream: Stream, arrays: Iterable[Any], runs: int, *, upload: bool) -> float:
    """The time to move those of the arrays that are on the host to the GPU, or to fill them from it."""
    hosts = [np.asarray(array, order="C") for array in arrays if isinstance(array, np.ndarray) and array.size]
    if not hosts:
        return 0.0
    buffer = Buffer(stream.context)
    address = buffer.reserve(max(array.nbytes for array in hosts))

    def copy() -> None:
        for array in hosts:
            if upload:
                stream.upload(address, array.ctypes.data, array.nbytes)
            else:
                stream.download(array.ctypes.data, address, array.nbytes)

    return _timed(stream, copy, runs)[0]


def transfers_ms(runner: TrtRunner, image: Any, results: Iterable[Any], runs: int) -> tuple[float, float]:
    """The times to upload an image and to download results, whose values are lost."""
    with runner.engine.cuda as cuda:
        stream = Stream(cuda)
        return copy_ms(stream, [image], runs, upload=True), copy_ms(stream, results, runs, upload=False)


def _timed(stream: Stream, enqueue: Callable[[], None], runs: int) -> tuple[float, float]:
    """The median milliseconds on the GPU, and on the CPU until `enqueue` returns."""
    on_cpu: list[float] = []
    on_gpu = [stream.timed(lambda: on_cpu.append(host_milliseconds(enqueue))) for _ in range(_WARMUP + runs)]
    return statistics.median(on_gpu[_WARMUP:]), statistics.median(on_cpu[_WARMUP:])


def _details(text: str) -> list[layers.Layer]:
    try:
        return [layers.from_record(record) for record in layers.parse_inspector(text)["Layers"]]
    except (ValueError, KeyError):  # the times are worth having without them
        return []


def _medians(runs: list[Run]) -> list[layers.Layer]:
    samples: dict[tuple[str, int], list[float]] = collections.defaultdict(list)
    for run in runs:
        for key, ms in layers.numbered(run).items():
            samples[key].append(ms)
    return [layers.from_time(name, statistics.median(times)) for (name, _), times in samples.items()]

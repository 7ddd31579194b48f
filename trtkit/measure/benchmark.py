"""`benchmark`: how long a run takes, and under which conditions."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trtkit.engine.load import opened
from trtkit.engine.runner import Runner
from trtkit.engine.trt_runner import TrtRunner
from trtkit.findings import Report, failure, markup, terminal
from trtkit.findings.result import Result
from trtkit.graph.source import Model
from trtkit.render import charts
from trtkit.vision.images import as_frame
from trtkit.vision.pipeline import Pipeline

_LEAST_RUNS = 5


@dataclass(frozen=True, repr=False)
class Timing(Result):
    """`samples_ms` are by `clock`. `wall_ms` is the median of the host's clock around the same, synchronised, runs."""

    name: str
    backend: str
    includes: str
    clock: str
    shapes: dict[str, tuple[int, ...]]
    warmup: int
    samples_ms: list[float]
    wall_ms: float
    report: Report = field(default_factory=Report)

    def percentile(self, rank: float) -> float:
        return float(np.percentile(self.samples_ms, rank))

    @property
    def median_ms(self) -> float:
        return self.percentile(50)

    def rows(self) -> list[tuple[str, str]]:
        ranks = (("min", 0), ("p90", 90), ("p99", 99), ("max", 100))
        spread = ", ".join(f"{label} {self.percentile(rank):.3f}" for label, rank in ranks)
        clock = self.clock + (f"; {self.wall_ms:.3f} ms by the host's clock" if self.clock == "CUDA events" else "")
        return [
            ("model", f"{self.name} in {self.backend}"),
            ("median", f"{self.median_ms:.3f} ms ({spread})"),
            ("includes", self.includes),
            ("input", ", ".join(f"{name} {shape}" for name, shape in self.shapes.items())),
            ("method", f"{len(self.samples_ms)} runs after {self.warmup} warm-ups, {clock}"),
        ]

    def to_text(self) -> str:
        return terminal.table((), self.rows())

    def to_html(self) -> str:
        return markup.table((), self.rows()) + charts.histograms("", {"": self.samples_ms}).to_html()

    def to_dict(self) -> dict[str, Any]:
        ranks = {"min_ms": 0, "median_ms": 50, "p90_ms": 90, "p99_ms": 99, "max_ms": 100}
        return {
            **self.report.to_dict(),
            **{key: getattr(self, key) for key in ("name", "backend", "includes", "clock", "warmup", "wall_ms")},
            "shapes": {name: list(shape) for name, shape in self.shapes.items()},
            "runs": len(self.samples_ms),
            **{key: self.percentile(rank) for key, rank in ranks.items()},
        }


def benchmark(
    model: Model | Runner | Pipeline,
    feeds: Any = None,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    runs: int = 300,
    warmup: int = 30,
    transfers: bool = True,
    seconds: float | None = 10,
) -> Timing:
    """Time one run after another: with CUDA events for an engine, and by the host's clock for an ONNX model.

    Args:
        feeds: the input, or for a `Detector`, `Segmenter` or `Classifier` the image. By default seeded random input,
            at `shapes` if given.
        transfers: count the copies to and from the GPU. False times the engine alone.
        seconds: stop early after this long, once there are five runs. Warm-up gets a quarter as long.
    """
    if runs < 1 or warmup < 0:
        raise failure("invalid-argument", "runs must be at least 1, and warmup at least 0")
    with opened(model.runner if isinstance(model, Pipeline) else model) as runner:
        on_gpu = isinstance(runner, TrtRunner)
        if isinstance(model, Pipeline):
            if feeds is None or not transfers:
                raise failure("invalid-argument", f"a {type(model).__name__} is timed on an image, with its transfers")
            frame = as_frame(feeds, model.channels)
            timings, given = model.timings(frame), {"image": frame.array}
            includes = "upload, " * on_gpu + f"{model.steps}; not reading the image file"
        else:
            feeds = runner.sample(shapes) if feeds is None else feeds
            timings = runner.timings(feeds, transfers=transfers)
            given = dict(feeds) if isinstance(feeds, Mapping) else dict.fromkeys(runner.inputs, feeds)
            includes = "the model alone"
            if on_gpu:
                includes = (
                    "the engine, with copies of inputs and outputs" if transfers else "the engine alone, no copies"
                )
        with contextlib.closing(timings):
            warmed = len(_collect(timings, warmup, None if seconds is None else seconds / 4, 1))
            samples, walls = zip(*_collect(timings, runs, seconds, _LEAST_RUNS), strict=True)
    return Timing(
        name=runner.name,
        backend=runner.backend,
        includes=includes,
        clock="CUDA events" if on_gpu else "host clock",
        shapes={name: tuple(getattr(array, "shape", None) or np.shape(array)) for name, array in given.items()},
        warmup=warmed,
        samples_ms=list(samples),
        wall_ms=float(np.median(walls)),
        report=runner.report,
    )


def _collect(
    timings: Generator[float, None, None], count: int, seconds: float | None, least: int
) -> list[tuple[float, float]]:
    samples: list[tuple[float, float]] = []
    began = time.perf_counter()
    while len(samples) < count:
        started = time.perf_counter()
        if seconds is not None and len(samples) >= least and started - began > seconds:
            break
        samples.append((next(timings), (time.perf_counter() - started) * 1000))
    return samples

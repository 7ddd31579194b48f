"""Pictures of run times. Wherever they take a time, it is a result of `benchmark` or `profile`, or milliseconds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from trtkit.measure.profiler.result import TimeProfile
from trtkit.render import kinds
from trtkit.render.canvas import number
from trtkit.render.picture import Picture
from trtkit.viz import arguments


def stage_breakdown(stages: TimeProfile | Mapping[Any, Any], *, title: str = "Where one run's time goes") -> Picture:
    """One stacked bar, from a profile or `{stage: time}`; or several, from a dict of those by label."""
    wanted = "a profile that has stages, {stage: time}, or a dict of those"
    several = isinstance(stages, Mapping) and all(isinstance(row, TimeProfile | Mapping) for row in stages.values())
    rows = {}
    for label, row in arguments.entries(stages if several else {"": stages}, wanted).items():
        parts = arguments.entries(row.stages if isinstance(row, TimeProfile) else row, wanted)
        rows[str(label)] = {str(name): arguments.middle(time) for name, time in parts.items()}
    return kinds.stacks(title, rows)


def latency_distribution(times: Any, *, title: str = "How long runs take") -> Picture:
    """A histogram with the median and p99, from one timing or a list of milliseconds; or several, from a dict."""
    rows = arguments.entries(times if isinstance(times, Mapping) else {"": times}, "at least one timing")
    return kinds.histograms(title, {str(label): arguments.samples(row) for label, row in rows.items()})


def batch_sweep(times: Mapping[Any, Any], *, title: str = "Latency and throughput by batch size") -> Picture:
    """Latency beside throughput, from `{batch: time}`; or a line for each label, from `{label: {batch: time}}`."""
    wanted = "{batch: time}, or {label: {batch: time}}"
    several = all(isinstance(row, Mapping) for row in arguments.entries(times, wanted).values())
    latency = {
        str(label): {
            arguments.finite(batch, 1): arguments.median_ms(time)
            for batch, time in arguments.entries(row, wanted).items()
        }
        for label, row in (times if several else {"": times}).items()
    }
    rate = {label: {batch: 1000 * batch / ms for batch, ms in row.items()} for label, row in latency.items()}
    return kinds.curves(title, {"ms for one batch": latency, "inputs a second": rate}, "batch size", log=True)


def precision_sweep(times: Mapping[Any, Any], *, title: str = "Median time of one run") -> Picture:
    """A bar for each entry of `{label: time}`, with its speed against the first. Any variants will do as labels."""
    medians = [
        (str(label), arguments.median_ms(time)) for label, time in arguments.entries(times, "{label: time}").items()
    ]
    first = medians[0][1]
    rows = [
        kinds.Bar(label, ms, f"{number(ms)} ms" + f", {number(first / ms)}× the speed" * bool(index))
        for index, (label, ms) in enumerate(medians)
    ]
    return kinds.bars(title, rows)


def accuracy_against_speed(
    variants: Mapping[Any, tuple[Any, float]], *, metric: str = "accuracy", title: str = "Accuracy against speed"
) -> Picture:
    """A point for each entry of `{label: (time, accuracy)}`. `metric` names the accuracy, of which more is better."""
    wanted, points = "{label: (time, accuracy)}", {}
    for label, pair in arguments.entries(variants, wanted).items():
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise arguments.refusal(wanted, pair)
        points[str(label)] = arguments.median_ms(pair[0]), arguments.finite(pair[1])
    return kinds.trade_off(title, points, ("ms for one run", metric))

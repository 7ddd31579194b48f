"""A bar chart of each output's error, relative to its tolerance."""

from __future__ import annotations

from collections.abc import Sequence

from trtkit.graph.outputs.differences import Difference
from trtkit.render import charts, figures, style
from trtkit.render.picture import Picture

_MAX_OUTPUTS = 20


@style.applied()
def against_limits(outputs: Sequence[Difference]) -> Picture:
    """Failed outputs come first. A bar stops at twice its limit."""
    shown = sorted(outputs, key=lambda output: output.passed)[:_MAX_OUTPUTS]
    names, shares, texts, colours = zip(*map(_bar, shown), strict=True)
    axes = charts.row_axes(names, extra_height=18)
    axes.barh(range(len(shown)), 1, color="#88888833", height=0.76)
    axes.barh(range(len(shown)), shares, color=colours, edgecolor=colours, height=0.72)
    axes.axvline(1, color="black")
    axes.set(xlim=(0, 2), xticks=[1], xticklabels=["allowed"])
    charts.label_rows(axes, [max(share, 1) for share in shares], texts)
    caption = [f"{len(shown)} of {len(outputs)} outputs"] if len(shown) < len(outputs) else []
    details = (f"{name} {text}" for name, text in zip(names, texts, strict=True))
    return figures.finish(axes.figure, "Largest error, as a share of what is allowed", details, caption=caption)


def _bar(output: Difference) -> charts.Bar:
    if output.items and output.allowed and (output.max_error <= output.allowed or not output.passed):
        share = output.max_error / output.allowed
        text = f"{share:.1%}" if share < 10 else f"{share:.3g} times"
    else:  # checked by some other rule than an element-wise tolerance
        share = 0 if output.passed else 2
        text = f"error {output.max_error:.3g}" if output.items else output.problem
    verdict, colour = ("ok", style.GREEN) if output.passed else ("FAILED", style.RED)
    return charts.Bar(output.name, min(2, share), f"{text}, {verdict}" if text else verdict, colour)

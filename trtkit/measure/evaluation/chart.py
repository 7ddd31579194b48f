"""A chart of the differences between two models, with their intervals."""

from __future__ import annotations

from collections.abc import Sequence

from trtkit.measure.evaluation.scores import Difference, signed
from trtkit.render import charts, figures, style
from trtkit.render.picture import Picture


@style.applied()
def intervals(title: str, rows: Sequence[tuple[str, Difference]], caption: Sequence[str]) -> Picture:
    """The first row stands out: it is the whole set, or the first metric."""
    axes = charts.row_axes([name for name, _ in rows], extra_height=44)
    axes.axvline(0, color="black", linewidth=1)
    texts = []
    for place, (_, change) in enumerate(rows):
        word, colour = (" loss", style.RED) if change.value < 0 else (" gain", style.GREEN)
        word, colour = (word, colour) if change.excludes_zero else ("", style.GREY)
        axes.plot([change.low, change.high], [place, place], color=colour, linewidth=2)
        axes.plot(change.value, place, "o", color=colour)
        texts.append(signed(change.value) + word)
    reach = 1.05 * max(max(-change.low, change.high) for _, change in rows) or 0.01
    axes.set_xlim(-reach, reach)
    axes.set_xticks([tick for tick in _ticks(reach) if abs(tick) <= reach])
    axes.grid(axis="x")
    charts.label_rows(axes, [reach] * len(rows), texts, bold=[0])
    details = (f"{name} {text}" for (name, _), text in zip(rows, texts, strict=True))
    return figures.finish(axes.figure, title, details, caption=caption)


def _ticks(reach: float) -> Sequence[float]:
    from matplotlib.ticker import MaxNLocator

    return MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(-reach, reach)

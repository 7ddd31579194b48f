"""A comparison's errors against what was allowed."""

from __future__ import annotations

from collections.abc import Sequence

from trtkit.graph.outputs.differences import Difference
from trtkit.render.canvas import GREEN, MARGIN, RED, WIDTH, Canvas, fitted, width_of
from trtkit.render.picture import Picture

_MOST = 20


def against_limits(outputs: Sequence[Difference]) -> Picture:
    """Failed outputs come first. A bar stops at twice its limit."""
    canvas = Canvas("Largest error, as a share of what is allowed")
    shown = sorted(outputs, key=lambda part: part.passed)[:_MOST]
    left = MARGIN + 8 + max(width_of(fitted(part.name, 200)) for part in shown)
    limit, top, details = (WIDTH - 210 - left) / 2, canvas.top, []
    for part in shown:
        if part.items and part.allowed and (part.max_error <= part.allowed or not part.passed):
            share = part.max_error / part.allowed
            text = f"{share:.1%}" if share < 10 else f"{share:.3g} times"
        else:  # judged by another rule than one limit on each value
            share, text = 2 * (not part.passed), f"error {part.max_error:.3g}" if part.items else part.problem
        text = ", ".join(filter(None, (text, "ok" if part.passed else "FAILED")))
        canvas.text(left - 8, canvas.top + 8, part.name, room=200, anchor="end")
        canvas.box(left, canvas.top, limit, 16, "#8883")
        canvas.box(left, canvas.top, max(limit * min(share, 2), 1), 16, GREEN if part.passed else RED)
        canvas.text(left + limit * min(max(share, 1), 2) + 6, canvas.top + 8, text, room=200)
        canvas.top += 21
        details.append(f"{part.name} {text}")
    canvas.line([(left + limit, top - 3), (left + limit, canvas.top - 2)], "currentColor")
    canvas.text(left + limit, canvas.top + 6, "allowed", anchor="middle", look="faint")
    canvas.top += 16
    if len(outputs) > _MOST:
        canvas.caption(f"and {len(outputs) - _MOST} more outputs")
    return canvas.picture(details)

"""Colours, and the matplotlib style that figures are made and drawn in."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

BLUE, ORANGE, GREEN, RED, PURPLE, GREY = "#3787c8", "#dc8f00", "#2a9d6f", "#d9534f", "#a070c8", "#8a8a8a"
SERIES = (BLUE, ORANGE, GREEN, PURPLE, RED, "#2fb0c0", "#a6793f", GREY)
FAINT = "#000000b8"
# The dark theme swaps pure black and white. These two stay as they are, for use on photographs and coloured bars.
BLACK, WHITE = "#010101", "#fefefe"

_LOCK = threading.RLock()  # rcParams are global, so two threads would restore each other's changes


def colour(number: int) -> str:
    return SERIES[number % len(SERIES)]


@contextlib.contextmanager
def applied() -> Iterator[None]:
    """Use `charts.mplstyle` in place of the user's rcParams, and restore those afterwards. Also a decorator."""
    import matplotlib.style

    with _LOCK, matplotlib.style.context(["default", Path(__file__).with_name("charts.mplstyle")]):
        yield

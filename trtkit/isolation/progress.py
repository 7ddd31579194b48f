"""Progress reporting: the record that callbacks receive, and a tqdm progress bar."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from trtkit.findings.terminal import printable

_LOG_SECONDS = 30  # between updates, where standard error is a file or a pipe


@dataclass(frozen=True)
class Progress:
    """Given to a `progress` callback at each new stage, and about once a second in between."""

    stage: str
    detail: str
    fraction: float | None
    seconds: float


Callback = Callable[[Progress], None]


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextlib.contextmanager
def progress_bar() -> Iterator[Callback]:
    """A callback that shows the current stage in a notebook or on standard error, until the block ends."""
    from tqdm import auto

    with contextlib.ExitStack() as stack:
        style = {"bar_format": "[{elapsed}] {desc}", "leave": False, "miniters": 0}
        if in_notebook() and importlib.util.find_spec("ipywidgets"):
            from IPython.display import display

            bar = auto.tqdm(display=False, **style)
            # A closed widget would show as an error when the notebook is opened again, so its output is emptied.
            output = display(bar.container, display_id=True)
            stack.callback(output.update, {"text/html": "", "text/plain": ""}, raw=True)
        elif sys.stderr.isatty() or in_notebook():
            bar = auto.tqdm(dynamic_ncols=True, **style)
        else:
            bar = auto.tqdm(delay=_LOG_SECONDS, mininterval=_LOG_SECONDS, maxinterval=_LOG_SECONDS, **style)
        stack.enter_context(bar)

        def show(step: Progress) -> None:
            percent = "" if step.fraction is None else f"{step.fraction:.0%}"
            line = printable(f"{step.stage} {percent} {step.detail}")
            bar.set_description_str(" ".join(line.split()), refresh=False)
            bar.update(0)

        yield show

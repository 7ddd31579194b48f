"""How IPython shows a trtkit error: as its findings and the caller's own lines, without trtkit's frames."""

from __future__ import annotations

import contextlib
import sys
import traceback
from pathlib import Path
from typing import Any

from trtkit.findings import markup, terminal

_HIDDEN = (Path(__file__).parents[1], Path(contextlib.__file__))


def shell() -> Any:
    """The IPython shell that this runs in, or None. IPython is never imported here."""
    ipython = sys.modules.get("IPython")
    return getattr(ipython, "get_ipython", lambda: None)()


def in_notebook() -> bool:
    return hasattr(shell(), "kernel")


def is_verbose() -> bool:
    """Whether the user asked for whole tracebacks, with `%xmode verbose`."""
    return getattr(getattr(shell(), "InteractiveTB", None), "mode", "") == "Verbose"


def render(problem: BaseException, summary: str, text: str, html: str) -> list[str]:
    """The lines for IPython to show as the traceback. A notebook gets `html` above them, and `summary` for `text`."""
    if not in_notebook():
        return [*_callers(problem), text, "For the full traceback: %xmode verbose, then %tb"]
    if not vars(problem).get("_displayed"):  # IPython renders an error a second time, for its history
        vars(problem)["_displayed"] = True
        full = "".join(traceback.format_exception(type(problem), problem, _from_cell(problem)))
        card = markup.fragment(html + markup.details("Full traceback", markup.preformatted(full)))
        shell().display_pub.publish({"text/html": card, "text/plain": text})
    return [*_callers(problem), terminal.printable(f"{type(problem).__name__}: {summary}")]


def shorten(interrupt: KeyboardInterrupt, message: str) -> None:
    """Have IPython show `message` for an interrupt, in place of wherever in trtkit it happened to arrive."""
    if shell() is not None and not is_verbose():
        line = terminal.printable(f"KeyboardInterrupt: {message}")
        vars(interrupt)["_render_traceback_"] = lambda: [*_callers(interrupt), line]


def _from_cell(problem: BaseException) -> Any:
    """The traceback without IPython's own frames at its top."""
    entry = problem.__traceback__
    while entry and entry.tb_frame.f_globals.get("__name__", "").startswith("IPython."):
        entry = entry.tb_next
    return entry


def _callers(problem: BaseException) -> list[str]:
    """A line for each frame before the first of trtkit's."""
    lines = []
    for frame in traceback.extract_tb(_from_cell(problem)):
        if any(Path(frame.filename).is_relative_to(hidden) for hidden in _HIDDEN):
            break
        place = " ".join(shell().compile.format_code_name(frame.filename) or ("File", frame.filename))
        lines.append(terminal.printable(f"{place}, line {frame.lineno}: {frame.line}"))
    return lines

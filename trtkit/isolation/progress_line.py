"""The line that shows progress in a notebook or on standard error, and is gone when the work is."""

from __future__ import annotations

import contextlib
import contextvars
import importlib.util
import math
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator

from trtkit.findings import markup, terminal, tracebacks

_DELAY_SECONDS = 0.3  # work that ends sooner shows nothing
_REFRESH_SECONDS = 0.25
_LOG_SECONDS = 30.0  # for both, where a command's standard error is a file or a pipe

_in_command = contextvars.ContextVar("in_command", default=False)

Draw = Callable[[str, float | None, float], None]  # the text, the fraction that is done, and the seconds so far


class Line:
    def __init__(self, draw: Draw, delay: float, interval: float) -> None:
        self._draw, self._interval = draw, interval
        self._started = time.monotonic()
        self._due = self._started + delay
        self._state: tuple[str, float | None] = ("starting", None)
        self._lock = threading.Lock()

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def update(self, text: str, fraction: float | None) -> None:
        self._state = (" ".join(text.split()), fraction)
        self.refresh()

    def refresh(self) -> None:
        with self._lock:
            if self.is_due():
                now = time.monotonic()
                self._due = now + self._interval
                self._draw(*self._state, now - self._started)


@contextlib.contextmanager
def in_command() -> Iterator[None]:
    """A command owns its standard error, so its progress goes there even if that is not a terminal."""
    token = _in_command.set(True)
    try:
        yield
    finally:
        _in_command.reset(token)


@contextlib.contextmanager
def shown(title: str, *, between_items: bool = False) -> Iterator[Line]:
    """A line whose clock runs even while the work is silent. Only the main thread shows one.

    With `between_items`, the caller's own code runs meanwhile. It may print, or never ask for the next item, so the
    line is drawn only when it is updated, and not in a script's terminal.
    """
    is_terminal = bool(sys.stderr and sys.stderr.isatty())
    delay, interval = _DELAY_SECONDS, _REFRESH_SECONDS
    if threading.current_thread() is not threading.main_thread():
        screen = None
    elif tracebacks.in_notebook():
        screen = _in_notebook
    elif is_terminal and (_in_command.get() or not between_items):
        screen = _in_terminal if importlib.util.find_spec("tqdm") else None  # doctor runs in broken environments
    else:
        screen, delay, interval = _in_log if _in_command.get() else None, _LOG_SECONDS, _LOG_SECONDS
    if screen is None:
        yield Line(lambda *state: None, math.inf, math.inf)
        return
    with screen(title) as draw:
        line = Line(draw, delay, interval)
        with contextlib.nullcontext() if between_items else _ticking(line):
            yield line


@contextlib.contextmanager
def _ticking(line: Line) -> Iterator[None]:
    done = threading.Event()

    def tick() -> None:
        while not done.wait(0.1):
            line.refresh()

    # Jupyter finds the cell that output belongs to in the context.
    thread = threading.Thread(target=contextvars.copy_context().run, args=[tick], name="trtkit-progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _sentence(title: str, text: str, fraction: float | None, seconds: float) -> str:
    percent = "" if fraction is None else f" ({fraction:.0%})"
    return terminal.printable(f"[{seconds // 60:.0f}:{int(seconds % 60):02}] {title}: {text}{percent}")


@contextlib.contextmanager
def _in_notebook(title: str) -> Iterator[Draw]:
    """Plain HTML and not a widget, which would be broken in a notebook that is saved during the work."""
    publisher, display_id, drawn = tracebacks.shell().display_pub, uuid.uuid4().hex, ""

    def publish(html: str, text: str) -> None:
        content = {"text/html": html, "text/plain": text}
        publisher.publish(content, transient={"display_id": display_id}, update=bool(drawn))

    def draw(text: str, fraction: float | None, seconds: float) -> None:
        nonlocal drawn
        if (sentence := _sentence(title, text, fraction, seconds)) != drawn:
            value = "" if fraction is None else f' value="{fraction:.3f}"'
            publish(markup.fragment(f"<progress{value}></progress> {markup.prose(sentence)}"), sentence)
            drawn = sentence

    try:
        yield draw
    finally:
        if drawn:
            publish("", "")


@contextlib.contextmanager
def _in_terminal(title: str) -> Iterator[Draw]:
    from tqdm import tqdm

    with tqdm(bar_format="{desc}", leave=False, dynamic_ncols=True, delay=1e-9, mininterval=0, miniters=0) as bar:

        def draw(text: str, fraction: float | None, seconds: float) -> None:
            bar.set_description_str(_sentence(title, text, fraction, seconds), refresh=False)
            bar.update(0)

        yield draw


@contextlib.contextmanager
def _in_log(title: str) -> Iterator[Draw]:
    yield lambda *state: print(_sentence(title, *state), file=sys.stderr, flush=True)

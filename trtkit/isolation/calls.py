"""Call one of trtkit's functions in a child of this interpreter, with any arguments and result that pickle."""

from __future__ import annotations

import functools
import pickle
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

from trtkit.files import scratch_folder, space
from trtkit.findings import notices
from trtkit.isolation import process
from trtkit.isolation.outcome import Outcome
from trtkit.isolation.progress import Progress

T = TypeVar("T")


def call(
    what: str,
    function: Callable[[], T],
    *,
    timeout: float | None,
    progress: Callable[[Progress], None] | None = None,
    environment: Mapping[str, str] | None = None,
) -> T:
    """`function` is a `functools.partial` of a module-level function. A crash or a hang is raised, naming `what`."""
    with scratch_folder() as folder:  # only its owner can write in it
        run = functools.partial(process.run, timeout=timeout, progress=progress, environment=environment)
        return cast(T, call_with(run, function, folder).require(what))


def call_with(run: Callable[[str, dict[str, Any]], Outcome], function: Callable[[], Any], folder: Path) -> Outcome:
    """Pickle `function` into `folder`, and call it as a job through `run`. The outcome's value is its result."""
    path = folder / "call"
    try:
        path.write_bytes(pickle.dumps(function))
    except Exception as problem:  # protobuf cannot serialise 2 GB, and what it raises depends on its version
        if space.is_full(problem):
            raise
        return Outcome("failed", exception=str(problem))
    outcome = run(f"{__name__}:run_pickled", {"path": path})
    if outcome.status != "ok":
        return outcome
    value, noticed = pickle.loads(path.read_bytes())
    notices.notice(*noticed)
    return replace(outcome, value=value)


def run_pickled(path: str) -> None:
    with notices.collecting() as noticed:
        value = pickle.loads(Path(path).read_bytes())()
    Path(path).write_bytes(pickle.dumps((value, list(noticed.all))))

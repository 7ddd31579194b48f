"""The files that `build` writes: the engine, its record and the timing cache."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Sequence
from pathlib import Path

from trtkit import files
from trtkit.engine import cache
from trtkit.engine import record as records
from trtkit.files import PathLike, guard


def check(engine: PathLike | None, timing_cache: PathLike | None, inputs: Sequence[Path]) -> list[Path | None]:
    """Pass both through the guard, and return their absolute paths. A timing cache is meant to be updated."""
    timings = None if timing_cache is None else files.check_output(timing_cache, inputs, replaceable=guard.anyones)
    target = None if engine is None else _check_engine(engine, [*inputs, *filter(None, [timings])])
    return [path and path.absolute() for path in (target, timings)]


def _check_engine(engine: PathLike, inputs: Sequence[Path]) -> Path:
    named = Path(engine).expanduser()
    files.check_output(engine, inputs, replaceable=lambda real: records.vouches_for(named) or cache.holds(real))
    for path in records.paths_beside(named):
        # Beside an engine that is trtkit's, whatever has the record's name is what is left of its record.
        ours = named.exists() and named.stat().st_size > 0
        files.check_output(path, [*inputs, named], replaceable=guard.anyones if ours else records.is_record)
    return named


def publish(engine: Path, record: records.EngineRecord, target: Path) -> None:
    """Put the engine and its record at `target`. If there is no room for both, neither is replaced."""
    if engine == target:
        records.write(target, record)
        return
    with contextlib.ExitStack() as pending:
        for path in records.paths_beside(target):
            pending.enter_context(files.replacing(path)).write_text(records.to_json(record), encoding="utf-8")
        shutil.copyfile(engine, pending.enter_context(files.replacing(target)))

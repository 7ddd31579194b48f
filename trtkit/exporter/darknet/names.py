"""The class names of a Darknet model, which neither its cfg nor its weights hold."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path

from trtkit import files
from trtkit.findings import Finding, TrtkitError, failure, note
from trtkit.findings.terminal import plural

Names = files.PathLike | Sequence[str] | None


def choose(given: Names, cfg: Path, classes: int) -> tuple[list[str], list[Finding]]:
    """Those given; or else those of the `.names` files beside the cfg that have the right count, if they agree."""
    if given is not None:
        names = files.read_names(given) if isinstance(given, files.PATHS) else list(map(str, given))
        if len(names) != classes:
            message = f"{plural(len(names), 'class name')} given, but `{cfg.name}` has `classes={classes}`"
            raise failure("invalid-argument", message)
        return names, []
    fitting: dict[tuple[str, ...], str] = {}
    for path in sorted(cfg.parent.glob("*.names")):
        with contextlib.suppress(TrtkitError):
            if len(names := files.read_names(path)) == classes:
                fitting.setdefault(tuple(names), path.name)
    advice = "name another file with --names"
    if len(fitting) == 1:
        ((only, file),) = fitting.items()
        return list(only), [note("darknet-names", f"the class names were taken from `{file}`", help=advice)]
    evidence = f"{' and '.join(fitting.values())} fit equally" if fitting else ""
    advice = "give a file with a name on each line as --names"
    return [], [note("darknet-names", "the classes have no names", evidence=evidence, help=advice)]

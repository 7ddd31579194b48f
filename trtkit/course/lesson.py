"""`start`, the first call of every notebook, and the `%needs` magic that it registers."""

from __future__ import annotations

import os
import platform
import re
from pathlib import Path

from IPython import get_ipython

from trtkit import files
from trtkit.course import copy, needs, notes
from trtkit.cuda.driver import find_gpu
from trtkit.engine import cache
from trtkit.findings import failure
from trtkit.releases.flavours import TITLES, installed, installed_version

SKIPPED = "trtkit_skipped"  # in a note's metadata: the needs that were not met


def start(name: str) -> Path:
    """Set up a course notebook: turn on `%needs` and error explanations, and show this machine's GPU and TensorRT.

    Args:
        name: the lesson's name, of letters, digits and hyphens.

    Returns:
        A new or existing folder for the lesson's files, normally `work/NAME`.

    Raises:
        TrtkitError: `invalid-argument` outside IPython, or for an invalid name.

    Example:
        >>> from trtkit import course
        >>> work = course.start("01")  # doctest: +SKIP
    """
    shell = get_ipython()
    if shell is None:
        raise failure("invalid-argument", "course.start() works only in a notebook", help="run `trtkit course`")
    if not re.fullmatch(r"[\w-]+", name):
        raise failure("invalid-argument", f"a lesson's name is letters, digits and hyphens, not {name!r}")
    if _drop_unmet not in shell.input_transformers_cleanup:
        shell.input_transformers_cleanup.append(_drop_unmet)
    shell.register_magic_function(_needs, magic_name="needs")
    shell.extension_manager.load_extension("trtkit")
    notes.note("Ran with:", machine())
    among_originals = Path.cwd().resolve() == copy.originals().resolve()  # keep generated files out of the package
    root = cache.folder().with_name("course") if among_originals else Path("work")
    if not os.path.lexists(ignore := root / name / ".gitignore"):
        files.write(ignore, "*\n")
    return root / name


def machine() -> str:
    """The hardware and the TensorRT, found without loading it."""
    gpu, flavours = find_gpu(), installed()
    tensorrt = f"{TITLES[flavours[0]]} {installed_version(flavours[0])}".strip() if flavours else "no TensorRT"
    system = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    return f"{gpu.name if gpu else 'no NVIDIA GPU'}, {tensorrt}, {system}"


def _drop_unmet(lines: list[str]) -> list[str]:
    """Replace a cell that cannot run. IPython may call this several times for one cell, so it shows nothing."""
    wanted = needs.declared("".join(lines))
    if wanted and set(wanted) <= set(needs.KNOWN) and needs.missing(wanted):
        return [f"__import__('importlib').import_module({__name__!r}).skip({wanted!r})\n"]
    return lines


def skip(wanted: list[str]) -> None:
    unmet = needs.missing(wanted)
    reasons = " and ".join(dict.fromkeys(unmet.values()))
    if needs.required().intersection(unmet):
        raise failure("cell-skipped", f"this cell needs {reasons}", evidence=f"{needs.STRICT} forbids skipping it")
    metadata = {SKIPPED: list(unmet)}
    notes.note("Skipped.", f"This cell needs {reasons}. The lesson goes on without it.", tone="warn", metadata=metadata)


def _needs(line: str) -> None:
    """As a cell's first line: skip the cell, with a note, unless this machine has all that is named."""
    wanted = needs.declared(f"%needs {line}")
    if not wanted or needs.missing(wanted):  # a first line that is not met never gets here
        raise failure("invalid-argument", "%needs must be the cell's first line, and name what is needed")

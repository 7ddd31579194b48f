"""An IPython extension for a reader who comes back to a lesson, and runs a cell before those that it depends on.

It has to load before any cell has run. `trtkit course` starts its kernels with it, and in any other kernel of this
environment `%needs` loads it: see the files in `jupyter/`. It imports little until a cell fails.
"""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator
from typing import Any

from trtkit.findings import Finding, TrtkitError, error

_ADVICE = "with this cell selected, choose Run > Run All Above Selected Cell, and then run this one again"


def load_ipython_extension(shell: Any) -> None:
    def needs(line: str) -> None:
        """As a cell's first line: run the cell only if this machine has all that is named. See `course.start`."""
        from trtkit.course import lesson, recordings

        source = shell.history_manager.input_hist_raw[-1]
        if (recording := recordings.find(recordings.of_lesson("*"), source)) and recording.outputs:
            lesson.show_recorded(recording, "This cell did not run.")
        raise TrtkitError(not_run("the lesson's first cell, with `course.start`, has not run in this kernel"))

    def explain(result: Any) -> None:
        problem = getattr(result, "error_in_exec", None)
        if isinstance(problem, NameError) and (finding := _undefined(problem.name, result.info)):
            from IPython.display import display

            display(finding)

    shell.register_magic_function(needs, magic_name="needs")
    shell.events.register("post_run_cell", explain)


def not_run(message: str) -> Finding:
    return error("cells-not-run", message, help=_ADVICE)


def _undefined(name: str | None, cell: Any) -> Finding | None:
    """Why `name` is missing, if `cell` is a lesson's and a cell above it defines that name."""
    from trtkit.course import needs

    for above in _cells_above(getattr(cell, "cell_id", None), cell.raw_cell):
        if source := next((source for source in above if name in _defined_in(source)), None):
            if unmet := needs.missing(needs.declared(source)):
                message = f"`{name}` comes from a cell above that cannot run here"
                return error("cells-not-run", message, help=f"that cell needs {' and '.join(unmet.values())}")
            return not_run(f"`{name}` comes from a cell above that has not run in this kernel")
    return None


def _cells_above(cell_id: str | None, source: str) -> Iterator[list[str]]:
    """For each lesson that has this cell, the code above it. The id still finds a cell that the reader has edited."""
    from trtkit.course import copy

    for path in sorted(copy.originals().glob("*.ipynb")):
        cells = [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]
        sources = ["".join(cell["source"]) for cell in cells]
        for index, cell in enumerate(cells):
            if sources[index].strip() == source.strip() or (cell_id and cell.get("id") == cell_id):
                yield sources[:index]


def _defined_in(source: str) -> set[str]:
    from trtkit.course.recordings import parsed

    names = set()
    waiting: list[ast.AST] = list(filter(None, [parsed(source)]))
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif not isinstance(node, ast.comprehension):
            waiting += ast.iter_child_nodes(node)
    return names

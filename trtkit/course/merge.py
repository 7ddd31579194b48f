"""Putting the outputs of several runs, perhaps on different machines, into the notebooks as they are now."""

from __future__ import annotations

import ast
import collections
import copy
from collections.abc import Sequence
from typing import Any

import nbformat

from trtkit.course import execute, notes


def merge(notebook: Any, runs: Sequence[Any]) -> None:
    """Give each code cell the outputs of the first run in which the same code ran, or else none.

    Prose, comments and layout may have changed since. Output from another machine than the first run's says so.
    """
    machines = [run.metadata.get("trtkit", {}).get("machine", "an unnamed machine") for run in runs]
    tables = [_by_code(run) for run in runs]
    for number, (key, cell) in enumerate(_by_code(notebook).items(), start=1):
        cell.outputs, cell.execution_count, cell.metadata["trtkit"] = [], None, {"status": execute.NOT_REACHED}
        for machine, table in zip(machines, tables, strict=True):
            if key not in table or execute.record(table[key])["status"] != execute.RAN:
                continue
            cell.outputs, cell.execution_count = copy.deepcopy(table[key].outputs), number
            cell.metadata["trtkit"] = {"status": execute.RAN}
            for output in cell.outputs:
                if "execution_count" in output:
                    output.execution_count = number
            if cell.outputs and machine != machines[0]:
                label = notes.content("This cell ran with:", machine)
                cell.outputs.append(nbformat.v4.new_output("display_data", label))
            break
    notebook.metadata["trtkit"] = {"version": execute.VERSION, "machine": next(iter(machines), "")}


def _by_code(notebook: Any) -> dict[tuple[str, int], Any]:
    """The code cells by what they do, and by which repeat of that they are."""
    seen: collections.Counter[str] = collections.Counter()
    cells = {}
    for cell in execute.code_cells(notebook):
        lines = [repr(line) if line.startswith("%") else line for line in cell.source.splitlines()]
        try:
            code = ast.dump(ast.parse("\n".join(lines)))
        except SyntaxError:
            code = cell.source
        cells[code, seen[code]] = cell
        seen[code] += 1
    return cells

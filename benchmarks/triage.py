"""`trtkit triage` beside `polygraphy debug reduce`, on a YOLO with one faulty node planted in it. For Linux.

    python -m benchmarks.triage YOLO.onnx [--kinds N]

Both are started afresh for each model, as a user would, and both use TensorRT-RTX. A model counts as solved if the
result has at most three nodes and the planted one is among them.
"""

from __future__ import annotations

import argparse
import importlib
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import onnx

from trtkit.findings import terminal

faults = importlib.import_module("tests.support.faults")  # by name, since the tests are not type-checked

POLYGRAPHY = shutil.which("polygraphy", path=Path(sys.executable).parent) or "polygraphy"
CHECK = [POLYGRAPHY, "convert", "polygraphy_debug.onnx", "--convert-to", "trt", "-o", "check.engine"]
COMMANDS = {
    "trtkit": [sys.executable, "-m", "trtkit", "triage", "model.onnx", "-o", ".", "--flavour", "rtx"],
    "polygraphy": [POLYGRAPHY, "debug", "reduce", "model.onnx", "-o", "minimal.onnx", "--check", *CHECK],
}


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    nodes: int | None
    solved: bool

    def __str__(self) -> str:
        result = "no result" if self.nodes is None else f"{self.nodes} nodes" + ", unsolved" * (not self.solved)
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of CPU), {result}"


def measure(command: list[str], model: onnx.ModelProto) -> Run:
    def cpu() -> float:
        return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))

    def no_core_files() -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    variables = {**os.environ, "POLYGRAPHY_USE_TENSORRT_RTX": "1"}
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "model.onnx"))
        began, used = time.perf_counter(), cpu()
        subprocess.run(command, cwd=folder, env=variables, capture_output=True, check=False, preexec_fn=no_core_files)
        times, path = (time.perf_counter() - began, cpu() - used), Path(folder, "minimal.onnx")
        if not path.exists():
            return Run(*times, None, False)
        names = [node.name for node in onnx.load(path).graph.node if node.op_type != "Constant"]
    return Run(*times, len(names), len(names) <= 3 and faults.PLANTED in names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--kinds", type=int, help="only the first N kinds of fault")
    arguments = parser.parse_args()
    model, kinds = onnx.load(arguments.model), faults.KINDS[: arguments.kinds]
    runs: dict[str, list[Run]] = {tool: [] for tool in COMMANDS}
    for number, kind in enumerate(kinds):
        share = number * 5 % len(faults.KINDS) / (len(faults.KINDS) - 1)
        for tool, command in COMMANDS.items():
            runs[tool].append(measure(command, faults.plant(model, kind, share)))
        print(f"{kind}, at {share:.0%}: " + "; ".join(f"{tool} {own[-1]}" for tool, own in runs.items()), flush=True)
    rows = []
    for tool, own in runs.items():
        solved = [run for run in own if run.solved]
        times = [sorted(getattr(run, clock) for run in solved) for clock in ("seconds", "cpu_seconds")]
        spreads = [f"{statistics.median(row):.1f} ({row[0]:.1f} to {row[-1]:.1f})" if row else "" for row in times]
        rows.append((tool, f"{len(solved)} of {len(own)}", *spreads))
    print(terminal.table(("", "solved", "median s, where solved", "CPU s"), rows))


if __name__ == "__main__":
    main()

"""Score `lint` against recorded TensorRT verdicts.

    python -m benchmarks.lint_cases VERDICTS.tsv MODELS --column tensorrt_8.5 --target 8.5

A row has `model`, a path under MODELS without `.onnx`, and a verdict; "parsed" and "built" are acceptances.
"""

from __future__ import annotations

import argparse
import csv
import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from trtkit.findings import Finding, Report, TrtkitError
from trtkit.graph import source as sources
from trtkit.graph.samples import guess_shapes
from trtkit.isolation import process
from trtkit.linter import builder_check, lint, merge, table_check
from trtkit.releases import targets


@dataclass(frozen=True)
class Score:
    refused: list[str]
    accepted: list[str]
    missed: list[str]
    false_alarms: list[str]


def verdicts(table: Path, column: str) -> dict[str, bool]:
    """Whether TensorRT accepted each model."""
    with table.open(encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return {row["model"]: row[column] in ("parsed", "built") for row in rows}


def score(accepted: Mapping[str, bool], reports: Mapping[str, Report]) -> Score:
    good, bad = ([name for name in reports if accepted[name] == wanted] for wanted in (True, False))
    return Score(bad, good, [name for name in bad if reports[name].ok], [name for name in good if not reports[name].ok])


def lint_all(names: Sequence[str], folder: Path, target: str, judge: str) -> dict[str, Report]:
    """`lint`'s steps, in one child for many models. A model that ends the child goes through `lint` itself."""
    paths = [str(folder / f"{name}.onnx") for name in names]
    reports: list[Report] = []
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch) / "results.jsonl"
        while len(reports) < len(paths):
            results.write_text("")
            arguments = {"paths": paths[len(reports) :], "target": target, "judge": judge, "results": results}
            outcome = process.run("benchmarks.lint_cases:work", arguments, timeout=3600)
            reports += [Report(map(Finding.from_dict, json.loads(line))) for line in results.read_text().splitlines()]
            if outcome.status == "crashed":
                reports.append(lint.lint(paths[len(reports)], target, judge=judge))
            else:
                outcome.require("the scoring")
    return dict(zip(names, reports, strict=True))


def work(paths: list[str], target: str, judge: str, results: str) -> None:
    aim = targets.resolve(target)
    for path in paths:
        try:
            source = sources.read(path)
        except TrtkitError as problem:
            findings = list(problem.report)
        else:
            findings, predicted = lint.structural(source), table_check.check(source.proto, aim)
            if judge != "tables" and Report(findings).ok:
                answer = builder_check.job(
                    path, aim.flavour, source.precision, judge == "builder", {}, {}, guess_shapes(source), []
                )
                predicted = merge.merge(predicted, merge.Verdict.from_dict(answer), aim.title)
            findings += predicted
        with Path(results).open("a") as file:
            file.write(json.dumps(merge.grouped(findings).to_dict()["findings"]) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("verdicts", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--column", required=True)
    parser.add_argument("--target", required=True)
    parser.add_argument("--judge", choices=lint.JUDGES, default="tables")
    arguments = parser.parse_args()
    accepted = verdicts(arguments.verdicts, arguments.column)
    reports = lint_all(list(accepted), arguments.models, arguments.target, arguments.judge)
    result = score(accepted, reports)
    for name in result.missed:
        print("missed:", name)
    for name in result.false_alarms:
        print("false alarm:", name, "-", reports[name][0].message)
    print(f"flagged {len(result.refused) - len(result.missed)} of {len(result.refused)} refused models")
    print(f"gave an error on {len(result.false_alarms)} of {len(result.accepted)} accepted models")


if __name__ == "__main__":
    main()

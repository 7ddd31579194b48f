"""Plant faults in trained models, and count those that `compare` fails. Sound FP16 conversions must pass.

python -m benchmarks.mutations FOLDER [--faults N] [--seed N] [--engines]

FOLDER comes from `python -m benchmarks.mutations.subjects`.
"""

from __future__ import annotations

import argparse
import copy
import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

import trtkit
from benchmarks.mutations import faults, results
from benchmarks.mutations.subjects import Feeds, Subject
from trtkit.engine.onnx_runner import OnnxRunner
from trtkit.findings import terminal
from trtkit.graph import fp16
from trtkit.graph.source import Source
from trtkit.measure.comparison.result import Comparison

PRECISIONS = ("fp32", "fp16", "int8")


@dataclass(frozen=True)
class Trial:
    fault: str
    changes_result: bool
    failed_at: set[str]  # the precisions whose tolerances it fails


class _Remembering(OnnxRunner):
    """Runs each input once, however many comparisons ask for it."""

    def __init__(self, model: onnx.ModelProto, *, metadata: bool) -> None:
        if not metadata:
            model = copy.deepcopy(model)
            del model.metadata_props[:]
        super().__init__(Source(model))
        self._outputs: dict[bytes, Feeds] = {}

    def run(self, feeds: Any, **settings: Any) -> Feeds:
        key = hashlib.sha1(b"".join(array.tobytes() for array in feeds.values())).digest()
        if key not in self._outputs:
            self._outputs[key] = super().run(feeds, **settings)
        return self._outputs[key]


def trials(subject: Subject, count: int, seed: int = 0) -> Iterator[Trial]:
    """Every other fault is compared without the exporter's metadata. The seed also picks the half of the input."""
    feeds = subject.feeds(seed % 2)
    references = {known: _Remembering(subject.model, metadata=known) for known in (True, False)}
    expected = list(map(references[True].run, feeds))
    planted = itertools.islice(faults.mutants(subject, expected[0], seed), count)
    for (fault, model), known in zip(planted, itertools.cycle(references)):
        mutant = _Remembering(model, metadata=known)
        failed = {
            name for name in PRECISIONS if not trtkit.compare(references[known], mutant, feeds, precision=name).passed
        }
        yield Trial(fault, results.changed(subject, expected, list(map(mutant.run, feeds))), failed)


def sound_conversions(subject: Subject) -> Iterator[tuple[str, Comparison]]:
    """FP16 throughout, and FP16 weights alone, each with and without the exporter's metadata."""
    rounded = copy.deepcopy(subject.model)
    for tensor in rounded.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor)
        if values.dtype == "float32" and values.ndim > 1:
            tensor.CopyFrom(onnx.numpy_helper.from_array(values.astype("float16").astype("float32"), tensor.name))
    feeds = subject.feeds(0) + subject.feeds(1)
    for known in (True, False):
        reference = _Remembering(subject.model, metadata=known)
        for name, model in (("FP16", fp16.convert(Source(subject.model))[0]), ("FP16 weights", rounded)):
            yield name, trtkit.compare(reference, _Remembering(model, metadata=known), feeds, precision="fp16")


def engine_comparison(subject: Subject, path: Path, precision: str, level: int | None) -> Comparison:
    """An engine for batches from one to all of the input, if the model allows that."""
    feeds = subject.feeds(0) + subject.feeds(1)
    shapes = {name: [(1, *array.shape[1:]), array.shape, array.shape] for name, array in feeds[0].items()}
    dynamic = any(spec.dynamic for spec in Source(subject.model).inputs.values())
    engine = path.with_name(f"{path.stem}-{precision}.engine")
    trtkit.build(path, engine, precision=precision, shapes=shapes if dynamic else None, optimization_level=level)
    return trtkit.compare(path, engine, feeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--faults", type=int, default=50, metavar="N", help="for each model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="*", metavar="PATTERN", help="the models to use")
    parser.add_argument("--engines", choices=PRECISIONS[:2], help="build and compare engines instead; needs a GPU")
    parser.add_argument("--optimization-level", type=int)
    arguments, rows = parser.parse_args(), []
    for path in sorted(arguments.folder.glob(f"{arguments.only}.npz")):
        subject = Subject.read(path)
        if arguments.engines:
            model = path.with_suffix(".onnx")
            print(engine_comparison(subject, model, arguments.engines, arguments.optimization_level), "\n", flush=True)
            continue
        done = list(trials(subject, arguments.faults, arguments.seed))
        harmful, sound = [trial for trial in done if trial.changes_result], list(sound_conversions(subject))
        for trial in harmful:
            if missed := {"fp32", "fp16"} - trial.failed_at:
                print(f"{subject.name}: missed at {' and '.join(sorted(missed))}: {trial.fault}", flush=True)
        for name, comparison in sound:
            if comparison.verdict != "right":
                print(f"{subject.name}: {name} did not pass\n{comparison}", flush=True)
        caught = [sum(name in trial.failed_at for trial in harmful) for name in PRECISIONS]
        passed = sum(comparison.verdict == "right" for _, comparison in sound)
        rows.append([subject.name, len(done), len(harmful), *caught, len(sound), passed])
    if rows:
        totals = ["all", *map(sum, list(zip(*rows, strict=True))[1:])]
        header = ("model", "faults", "change the result", *(f"fail at {name}" for name in PRECISIONS), "sound", "pass")
        print(terminal.table(header, [*rows, totals]))


if __name__ == "__main__":
    main()

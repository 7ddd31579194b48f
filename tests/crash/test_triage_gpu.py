"""Triage with a TensorRT that runs engines. Each test stands alone, and `-s` or `-rP` shows its figures."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import trtkit
from tests.support import faults, models
from tests.support.faults import failing_nodes
from trtkit.releases.targets import resolve

pytestmark = pytest.mark.gpu
on_8_5 = pytest.mark.skipif(resolve(None).release != (8, 5), reason="these are faults of TensorRT 8.5")


def triage(model, output=None, *, budget=100, repair=False, **settings):
    result = trtkit.triage(model, output, attempts=1, budget=budget, repair=repair, **settings)
    print(result, *result.traces().values(), sep="\n\n")
    total = len(result.specimen.whole.graph.node) if result.specimen else 0
    library = result.failure.library if result.failure else ""
    print(
        f"FIGURES {result.subject}: {result.failure or result.success}; {library}; {len(result.nodes)} of {total} "
        f"nodes; {result.trials} trials; {result.seconds:.0f} s; complete: {result.complete}"
    )
    return result


def reproduce(folder):
    return subprocess.run([sys.executable, folder / "reproduce.py"], capture_output=True, text=True, timeout=90)


def recorded_crashes():
    table = Path(os.environ.get("TRTKIT_TEST_DATA", "nowhere"), "cases", "verdicts.tsv")
    rows = [line.split("\t") for line in table.read_text(encoding="utf-8").splitlines()] if table.exists() else []
    return {row[0]: row[2] for row in rows if row[1] == "crash_parse"}


def volume_sampler():
    text = "(float[1, 2, 3, 4, 5] x) => (float[1, 2, 2, 3, 2] y) { a = Abs(x) s = GridSample(a, grid) y = Neg(s) }"
    return faults.named(models.model(text, 20, grid=models.random(1, 2, 3, 2, 3, scale=0.7)))


@on_8_5
def test_the_segfault_on_a_valid_grid_sample_is_found_and_the_script_repeats_it(tmp_path):
    result = triage(volume_sampler(), tmp_path)
    assert (result.failure.signal, result.failure.stage, failing_nodes(result)) == ("SIGSEGV", "parse", ["s"])
    assert (result.checks["ONNX Runtime"], result.weights) == ("runs it", [])
    assert reproduce(tmp_path).returncode == -11
    assert "nvonnxparser" in result.failure.library or "nvinfer" in result.failure.library


@on_8_5
def test_the_grid_sample_is_repaired_and_the_engine_gives_the_right_values():
    result = triage(volume_sampler(), repair=True, budget=120)
    assert result.repaired.verified
    assert result.repairs[-1].outcome == "builds and runs; outputs match"


@on_8_5
@pytest.mark.parametrize("name", recorded_crashes())
def test_each_recorded_crash_is_reproduced_and_reduced(name, test_data, tmp_path):
    with tarfile.open(test_data("cases/models.tar.xz")) as archive:
        member = next(item for item in archive if item.name.endswith(f"{name}.onnx"))
        (path := tmp_path / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    result = triage(path, budget=85)
    failure, total = result.failure, len(result.specimen.whole.graph.node)
    assert (failure.ending, failure.stage, failure.signal) == ("crash", "parse", recorded_crashes()[name])
    assert len(result.nodes) <= max(total // 2, 2)


def test_a_healthy_model_is_run_and_compared():
    result = triage(models.conv())
    assert (result.verdict, str(result.success), result.report.ok) == ("healthy", "builds and runs", True)
    assert not {"check-skipped", "reference-unavailable"} & set(result.report.codes)


def test_a_failure_at_run_time_is_reduced():
    """Three rows of 8 cannot be made into rows of 16, which shows only when they are fed."""
    text = "(float[n, 8] x) => (float[?, 16] y) { a = Abs(x) y = Reshape(a, shape) }"
    model = faults.named(models.model(text, shape=[-1, 16]))
    result = triage(model, shapes={"x": ((2, 8), (2, 8), (4, 8))}, feeds=models.random(3, 8))
    assert (result.failure.ending, result.failure.stage, failing_nodes(result)) == ("refusal", "run", ["y"])


def test_nan_is_traced_to_the_node_that_first_makes_it():
    result = triage(faults.root_of_negative(), feeds=np.full((2, 8), -3, np.float32))
    assert (result.report.codes[0], failing_nodes(result)) == ("output-not-finite", ["root"])
    assert result.report[0].message.startswith("TensorRT")


@on_8_5
def test_wrong_outputs_are_traced_to_an_ignored_attribute_and_the_script_repeats_them(tmp_path):
    text = """(float[1, 2, 16, 16] x) => (float[1, 2, 4, 4] y) {
        small = Resize<antialias = 1, mode = "linear">(x, "", scales) y = Neg(small) }"""
    result = triage(faults.named(models.model(text, 18, scales=np.float32([1, 1, 0.25, 0.25]))), tmp_path, budget=80)
    assert (result.report.codes[:2], failing_nodes(result)) == (["attribute-ignored", "output-mismatch"], ["small"])
    assert "error of small" in reproduce(tmp_path).stderr

"""Triage with the user's own command as the test, and watching a program. None of this needs TensorRT."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import psutil
import pytest
from onnx import numpy_helper

import trtkit
from tests.support import faults, models
from tests.support.faults import failing_nodes
from tests.support.helpers import command, command_json, contents, fails
from trtkit.crash import command as watching
from trtkit.crash import session

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a shell and signals")


def shell(script):
    """`$1` is the model."""
    return ["sh", "-c", script, "sh", "{}"]


def watched(*words, silence=60):
    with session.opened(silence, 60, None) as opened:
        return watching.watch(words, opened)


def test_two_far_apart_nodes_that_are_needed_together_are_both_found(tmp_path):
    model = faults.chain(40, n3="Tanh", n31="Sigmoid")
    test = shell('! { grep -q Tanh "$1" && grep -q Sigmoid "$1"; }')
    result = trtkit.triage(model, tmp_path, command=test, repair=False)
    assert (failing_nodes(result), result.report.codes[0]) == (["n3", "n31"], "command-failed")
    onnx.checker.check_model(result.minimal, full_check=True)
    assert subprocess.run([sys.executable, tmp_path / "reproduce.py"], capture_output=True).returncode == 1


def test_reduction_does_not_drift_to_another_failure_and_the_command_gets_a_copy(tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(faults.chain(n2="Tanh", n9="Sigmoid"), path)
    content = path.read_bytes()
    script = 'm=${1#--onnx=}; a=$(grep -c Tanh "$m"); b=$(grep -c Sigmoid "$m"); rm "$m"; exit $((b ? 3 : a ? 4 : 0))'
    words = ("triage", "m.onnx", "--json", "--no-repair", "--", "sh", "-c", script, "sh", "--onnx=./m.onnx")
    data = json.loads(command(*words, cwd=tmp_path).stdout)
    assert data["nodes"] == [{"index": 9, "name": "n9", "op_type": "Sigmoid"}]
    assert path.read_bytes() == content


def test_a_failure_that_is_intermittent_is_reported_as_such_and_still_reduced(tmp_path):
    script = f'echo >> {tmp_path}/runs; ! grep -q Tanh "$1" || [ $(($(wc -l < {tmp_path}/runs) % 3)) != 0 ]'
    result = trtkit.triage(faults.chain(n7="Tanh"), command=shell(script))
    assert (result.verdict, failing_nodes(result), result.repairs) == ("intermittent", ["n7"], [])
    assert 0 < result.failures < result.attempts
    assert "intermittent-failure" in result.report.codes


def test_a_command_that_fails_on_any_model_blames_no_node():
    result = trtkit.triage(faults.chain(), command=shell("exit 1"), attempts=1)
    assert (result.model_at_fault, result.minimal) == (False, None)
    assert "model-not-at-fault" in result.report.codes


def test_a_hang_is_reduced():
    test = shell('! grep -q Tanh "$1" || sleep 60')
    result = trtkit.triage(faults.chain(4, n1="Tanh"), command=test, timeout=0.5, attempts=1, repair=False)
    assert (result.report.codes[0], failing_nodes(result)) == ("hang", ["n1"])


def test_weights_are_replaced_unless_the_failure_needs_them(tmp_path):
    text = "(float[1, 3, 8, 8] x) => (float[1, 8, 8, 8] y) { c = Conv(x, private, needed) y = Relu(c) }"
    private, needed = models.random(8, 3, 1, 1), np.frombuffer(b"mark" * 8, np.float32)
    model = models.model(text, metadata={"author": "somebody"}, private=private, needed=needed)
    result = trtkit.triage(model, tmp_path, command=shell('! grep -q markmark "$1"'), attempts=1, repair=False)
    assert result.weights == ["needed"]
    assert "contains weights of the original model" in (tmp_path / "summary.md").read_text()
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in result.minimal.graph.initializer}
    assert not np.isin(stored["private"], private).any()
    assert b"somebody" not in (tmp_path / "minimal.onnx").read_bytes()


@pytest.mark.parametrize("stop", ["Ctrl-C", "SIGTERM"])
def test_an_interrupt_returns_the_best_so_far_and_leaves_nothing(stop, tmp_path):
    onnx.save(faults.chain(64, n5="Tanh"), tmp_path / "m.onnx")
    (scratch := tmp_path / "tmp").mkdir()
    script = 'grep -q Tanh "$1" || exit 0; grep -q n12 "$1" && exit 1; sleep 60 & echo $! > pid; mv pid stuck; wait'
    words = [sys.executable, "-m", "trtkit", "triage", "m.onnx", "--json", "--attempts", "1", "--", *shell(script)]
    child = subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.PIPE, env={**os.environ, "TMPDIR": str(scratch)})
    while not (tmp_path / "stuck").exists():
        assert child.poll() is None
        time.sleep(0.02)
    descendants = psutil.Process(child.pid).children(recursive=True)
    child.send_signal(signal.SIGINT if stop == "Ctrl-C" else signal.SIGTERM)
    data = json.loads(child.communicate(timeout=30)[0])
    assert (child.returncode, data["complete"], len(data["nodes"])) == (130, False, 16)
    assert len(onnx.load(tmp_path / data["minimal"]).graph.node) == 16
    assert not [item for item in psutil.wait_procs(descendants, 0.3)[1] if item.status() != psutil.STATUS_ZOMBIE]
    assert not list(scratch.iterdir())


def test_a_spent_budget_gives_no_false_verdict():
    result = trtkit.triage(command=["sh", "-c", "echo waiting for the GPU; sleep 60"], budget=0.5)
    assert (result.verdict, result.complete, result.report.ok) == ("unknown", False, False)
    assert "waiting for the GPU" in result.report[0].evidence
    assert result.seconds < 10


@pytest.fixture
def crashing_program(tmp_path):
    """It prints its process id, and then crashes in `enqueue` of `libinfer.so`."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    (tmp_path / "lib.c").write_text("int enqueue(int *buffer) { return *buffer; }")
    (tmp_path / "app.c").write_text(
        "#include <stdio.h>\n#include <unistd.h>\nint enqueue(int *);\n"
        'int main(void) { fprintf(stderr, "%d\\n", getpid()); return enqueue(0); }'
    )
    build = "cc -shared -fPIC -o libinfer.so lib.c && cc -o app app.c -L. -linfer -Wl,-rpath,$PWD"
    subprocess.run(build, shell=True, cwd=tmp_path, check=True)
    return tmp_path / "app"


def test_a_crashing_program_is_reported_and_leaves_no_core_file(crashing_program, tmp_path):
    before = set(tmp_path.iterdir())
    done = subprocess.run(
        ["sh", "-c", 'ulimit -c "$(ulimit -Hc)"; exec "$0" -m trtkit triage --json -- ./app --json', sys.executable],
        cwd=tmp_path,
        capture_output=True,
    )
    data = json.loads(done.stdout)
    assert (done.returncode, data["failure"]["signal"], data["findings"][0]["code"]) == (1, "SIGSEGV", "native-crash")
    assert set(tmp_path.iterdir()) == before


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
def test_gdb_names_the_library_and_function_of_a_crash(crashing_program):
    result = trtkit.triage(command=[str(crashing_program)])
    assert result.failure.library == "libinfer.so"
    assert "enqueue" in result.report[0].where


@pytest.mark.skipif(not shutil.which("dmesg"), reason="needs dmesg")
def test_without_gdb_the_kernels_log_names_the_library_of_a_crash(crashing_program):
    trial = watched(str(crashing_program))
    kernel_log = subprocess.run(["dmesg"], capture_output=True, text=True, errors="replace").stdout
    if not re.search(rf"app\[{int(trial.log)}\]: segfault at .* in libinfer\.so\[", kernel_log):
        pytest.skip("the kernel's log cannot be read, or has no line for this crash: it limits their rate")
    assert trial.library == "libinfer.so"
    assert "segfault at" in trial.findings[0].evidence


@pytest.mark.parametrize(
    ("script", "ending", "code"),
    [
        ("exit 3", "refusal", "command-failed"),
        ("kill -KILL $$", "killed", "process-killed"),
        ("sh -c 'kill -ABRT $$'; exit $?", "crash", "native-crash"),
        ("sleep 60", "hang", "hang"),
        ("for n in 1 2 3 4 5 6 7 8; do echo busy; sleep 0.1; done", "passed", None),
    ],
)
def test_each_way_of_ending_is_told_apart(script, ending, code):
    trial = watched("sh", "-c", script, silence=0.6)
    assert (trial.ending, next((item.code for item in trial.findings), None)) == (ending, code)


def test_a_cause_in_the_log_comes_before_the_crash_that_follows_from_it():
    log = (
        "[I] Engine loaded in 0.01 sec.\n[E] [TRT] 6: The engine plan file is not compatible with this version of "
        "TensorRT, expecting library version 8.5.3.1 got 8.4.3.1, please rebuild."
    )
    trial = watched("sh", "-c", 'echo "$0"; kill -SEGV $$', log)
    assert (trial.stage, [item.code for item in trial.findings]) == (
        "load",
        ["engine-version-mismatch", "native-crash"],
    )


def test_a_watched_command_that_names_a_model_gets_the_call_that_reduces_it(tmp_path):
    onnx.save(faults.chain(), path := tmp_path / "my model.onnx")
    result = trtkit.triage(command=["false", f"--onnx={path}"])
    assert result.report.codes[0] == "command-failed"
    assert result.report[-1].help == f"trtkit triage '{path}' -- false '--onnx={path}'"


def test_a_python_program_shows_its_stack():
    trial = watched(sys.executable, "-c", "import ctypes\ndef infer(): ctypes.string_at(0)\ninfer()")
    assert "in infer" in trial.python_stack


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({}, "invalid-argument"),
        ({"command": []}, "invalid-argument"),
        ({"command": "sh 'open"}, "invalid-argument"),
        ({"command": ["no-such-program"]}, "file-not-found"),
        ({"command": ["true"], "precision": "fp16"}, "invalid-argument"),
        ({"model": models.conv(), "command": ["true"]}, "invalid-argument"),
        ({"model": models.conv(), "budget": 0}, "invalid-argument"),
        ({"model": models.conv(), "timeout": float("nan")}, "invalid-argument"),
        ({"model": models.conv(), "attempts": 0}, "invalid-argument"),
        ({"model": models.conv(), "interpreters": ["no-such-python"]}, "python-unusable"),
        ({"model": models.conv(), "shapes": {"z": (1, 3, 8, 8)}}, "input-name"),
        ({"model": models.conv(), "feeds": models.random(1, 3)}, "shape-mismatch"),
        ({"model": models.conv(), "precision": "int8"}, "int8-calibration"),
        ({"model": "missing.onnx"}, "file-not-found"),
        ({"model": b"\xff\xff"}, "onnx-invalid"),
    ],
)
def test_bad_arguments_are_named(arguments, code):
    children = psutil.Process().children()
    with fails(code):
        trtkit.triage(**arguments)
    assert psutil.Process().children() == children


def test_a_triage_opens_with_its_verdict_and_links_what_it_wrote(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = shell('! grep -q Tanh "$1"')
    failing = trtkit.triage(faults.chain(2, n1="Tanh"), "bad", command=test, attempts=1, repair=False)
    healthy = trtkit.triage(faults.chain(2), "good", command=test, attempts=1)
    for result, tone, names in ((failing, "bad", ["summary.md", "minimal.onnx"]), (healthy, "good", [])):
        assert result.to_html().startswith(f'<div class="verdict {tone}">')
        links = re.findall('<a href="([^"]*)"', result._repr_html_())
        assert links == [f"{tone}/{name}" for name in names] and all((tmp_path / link).is_file() for link in links)


def test_a_bundle_replaces_only_an_earlier_bundle(tmp_path):
    model, test = faults.chain(2, n1="Tanh"), shell('! grep -q Tanh "$1"')
    model.graph.node[1].name = "<script>```\x1b[2J"
    (tmp_path / "summary.md").write_text("mine")
    with fails("output-unwritable", "summary.md"):
        trtkit.triage(model, tmp_path, command=test)
    (tmp_path / "summary.md").rename(tmp_path / "notes.md")

    result = trtkit.triage(model, tmp_path, command=test, attempts=1, repair=False)
    assert "<script" not in result._repr_html_()
    summary = (tmp_path / "summary.md").read_text()
    assert "\x1b" not in summary
    assert "````text" in summary
    with fails("output-overwrites-input"):
        trtkit.triage(tmp_path / "minimal.onnx", tmp_path, command=test)

    result.specimen = None
    result.save(tmp_path)
    assert not (tmp_path / "minimal.onnx").exists()
    assert (tmp_path / "notes.md").read_text() == "mine"


def test_the_command_line_needs_a_model_or_a_command():
    assert command_json("triage")[0] == 2


def test_an_interrupted_triage_hands_out_no_weights_and_keeps_a_finished_bundle(tmp_path):
    private = models.random(8, 8)
    model = models.model("(float[1, 8] x) => (float[1, 8] y) { a = MatMul(x, w) y = Tanh(a) }", w=private)
    model.doc_string = "somebody's"

    def interrupt(step):
        if step.stage == "reduce":
            raise KeyboardInterrupt

    settings = {"command": shell('! grep -q Tanh "$1"'), "attempts": 1, "repair": False}
    partial = trtkit.triage(model, tmp_path, progress=interrupt, **settings)
    content = (tmp_path / "minimal.onnx").read_bytes()
    assert (partial.complete, partial.weights, len(partial.nodes)) == (False, [], 2)
    assert private[0].tobytes() not in content and b"somebody" not in content

    assert trtkit.triage(model, tmp_path, **settings).complete
    finished = contents(tmp_path)
    partial = trtkit.triage(model, tmp_path, progress=interrupt, **settings)
    assert (partial.folder, contents(tmp_path)) == (None, finished) and "was kept" in str(partial.report)


def test_ctrl_c_while_watching_a_command_gives_status_130():
    done = command("triage", "--", "sh", "-c", "kill -INT $PPID; sleep 60")
    assert done.returncode == 130 and "triage-incomplete" in done.stdout

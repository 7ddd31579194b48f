import ast
import collections
import subprocess
import sys

import trtkit
from tests.support.helpers import ROOT
from trtkit.cuda.compiler import compile_file

PROBE = """
import sys, time
started = time.perf_counter()
import trtkit
print(time.perf_counter() - started, *sys.modules)
"""


def test_importing_is_quick_and_loads_nothing_heavy():
    seconds, *modules = subprocess.check_output([sys.executable, "-c", PROBE], text=True, cwd=ROOT).split()
    assert float(seconds) < 0.2
    assert not {"torch", "tensorrt", "tensorrt_rtx", "cuda", "matplotlib", "ipywidgets", "numpy"} & set(modules)


def test_no_public_name_needs_torch_or_tensorrt():
    code = "import sys, trtkit; [getattr(trtkit, name) for name in trtkit.__all__]; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split()
    assert not {"torch", "tensorrt", "tensorrt_rtx", "cuda.bindings", "matplotlib", "cv2"} & set(modules)


def test_running_an_engine_does_not_import_onnx():
    names = "trtkit.load, trtkit.Detector, trtkit.Segmenter, trtkit.Classifier, trtkit.cli.entry.parser()"
    code = f"import sys, trtkit.cli.entry; {names}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split()
    assert not {"onnx", "onnxruntime", "ml_dtypes", "av"} & set(modules)


def test_public_names_are_not_shadowed_by_modules():
    assert all(callable(getattr(trtkit, name)) for name in trtkit.__all__)


def test_kernels_compile_for_old_and_new_gpus():
    sources = [path for path in (ROOT / "trtkit").rglob("*.cu") if "templates" not in path.parts]
    assert sources
    for path in sources:
        assert compile_file(path, "7.5").startswith(b"\x7fELF")
        assert compile_file(path, "12.0", ("HALF_INPUT", "HALF_OUTPUT")).startswith(b"\x7fELF")


def test_ci_runs_the_readmes_test_command():
    (line,) = [line for line in (ROOT / "README.md").read_text(encoding="utf-8").splitlines() if "bin/pytest" in line]
    assert line in (ROOT / ".ci" / "run").read_text()


def test_no_private_name_crosses_a_package():
    """A private attribute that is used on anything but `self` has to be defined in the package that uses it."""
    defined, used = collections.defaultdict(set), []
    for path in (ROOT / "trtkit").rglob("*.py"):
        package = path.relative_to(ROOT / "trtkit").parts[0]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                defined[node.name].add(package)
            elif isinstance(getattr(node, "ctx", None), ast.Store) and isinstance(node, ast.Name | ast.Attribute):
                defined[node.id if isinstance(node, ast.Name) else node.attr].add(package)
            elif isinstance(node, ast.Attribute):
                used.append((node.attr, package, path.name))
            elif isinstance(node, ast.ImportFrom):
                used += [(alias.name, package, path.name) for alias in node.names]
    private = [item for item in used if item[0].startswith("_") and not item[0].endswith("_")]
    assert len(private) > 500
    assert [(name, file) for name, package, file in private if defined[name] and package not in defined[name]] == []

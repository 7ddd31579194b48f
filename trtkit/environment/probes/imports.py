"""Import each module, to see whether it works and which libraries it loads."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import sys
from dataclasses import asdict
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from trtkit.environment.probes import libraries
from trtkit.environment.snapshot import Module
from trtkit.isolation.job import stage
from trtkit.releases.flavours import TENSORRTS

# The package alone says little where the native code is in a submodule.
_NATIVE = {"pycuda": "pycuda.driver", "cuda.bindings": "cuda.bindings.driver"}
_CORE_LIBRARIES = ("libnvinfer.so", "libnvinfer_lean", "libtensorrt_rtx", "nvinfer.dll", "nvinfer_1", "tensorrt_rtx_")


class _SkipShadows:
    """Imports the real package, so that a user's own `numpy.py` is never run."""

    def __init__(self, shadows: dict[str, str]) -> None:
        self._shadows = shadows

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._shadows:
            return None
        shadow = Path(self._shadows[name])
        folder = shadow.parent.parent if shadow.stem == "__init__" else shadow.parent
        spec = PathFinder.find_spec(name, [entry for entry in sys.path if Path(entry).resolve() != folder])
        if spec is None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec


def probe(names: list[str], shadows: dict[str, str]) -> dict[str, Any]:
    sys.dont_write_bytecode = True
    sys.meta_path.insert(0, _SkipShadows(shadows))
    return {name: asdict(_import(name)) for name in names}


def _import(name: str) -> Module:
    stage("import", name)
    try:
        package = importlib.import_module(name)
        native = importlib.import_module(_NATIVE.get(name, name))
    except (Exception, SystemExit) as problem:
        lines = [*_hidden_errors(name), f"{type(problem).__name__}: {_summary(problem)}"]
        return Module("failed", error="\n".join(dict.fromkeys(lines)), loaded=_loaded(name))
    version = getattr(package, "__version__", "") or getattr(package, "VERSION_TEXT", "")
    module = Module("ok", str(version), loaded=_loaded(name))
    if name == "pycuda":
        module.cuda = ".".join(map(str, native.get_version()[:2]))
    elif name in TENSORRTS and not hasattr(package, "Runtime"):
        module.status, module.error = "failed", f"AttributeError: module '{name}' has no attribute 'Runtime'"
    elif name in TENSORRTS:
        cores = [item.path for item in module.loaded if item.name.lower().startswith(_CORE_LIBRARIES)]
        module.library_version = _core_version(cores[0]) if len(cores) == 1 else ""
    return module


def _loaded(name: str) -> list[Any]:
    return libraries.loaded() if name in TENSORRTS else []


def _summary(problem: BaseException) -> str:
    """NumPy puts the cause after a page of advice, and TensorRT on Windows follows it with the whole PATH."""
    lines = [line for line in str(problem).split("Note: Paths searched")[0].splitlines() if line.strip()]
    return "\n".join(line[:400] for line in dict.fromkeys(lines[:1] + lines[-1:]))


def _hidden_errors(name: str) -> list[str]:
    """TensorRT's wheels ignore a library that fails to load, and the bindings then call it missing."""
    holder = sys.modules.get(f"{name}_libs")
    if name not in TENSORRTS or not holder or not holder.__file__:
        return []
    errors = []
    for path in sorted(Path(holder.__file__).parent.iterdir()):
        if (".so" in path.suffixes or path.suffix == ".dll") and "builder_resource" not in path.name:
            try:
                ctypes.CDLL(str(path))
            except OSError as problem:
                errors.append(str(problem))
    return errors


def _core_version(path: str) -> str:
    with contextlib.suppress(OSError, AttributeError):
        return unpack_version(ctypes.CDLL(path).getInferLibVersion())
    return ""


def unpack_version(number: int) -> str:
    """8503 is 8.5.3, and 100700 is 10.7.0."""
    major, rest = divmod(number, 1000 if number < 10000 else 10000)
    return f"{major}.{rest // 100}.{rest % 100}"

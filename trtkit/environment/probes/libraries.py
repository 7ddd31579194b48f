"""NVIDIA's shared libraries: those in this process, those on the search path, and those elsewhere on disk.

Versions come from file names, package names and headers. No function of these libraries is called.
"""

from __future__ import annotations

import contextlib
import ctypes
import glob
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from trtkit.environment.probes.host import content, first, output
from trtkit.environment.snapshot import Library

_NAME = re.compile(
    r"lib(nvinfer(_plugin|_lean|_dispatch)?|nvonnxparser|tensorrt(_onnxparser)?_rtx|cuda|cudart|cudnn|cublas(Lt)?|nvrtc)"
    r"\.so(\.\d+)+"
    r"|(nvinfer(_plugin|_lean|_dispatch)?|nvonnxparser|tensorrt(_onnxparser)?_rtx|nvcuda|zlibwapi"
    r"|(cudart|cudnn|cublas(Lt)?|nvrtc)64)(_\d+)*\.dll",
    re.IGNORECASE,
)
_WHEELS = {"cudnn": "nvidia_cudnn", "cudart": "nvidia_cuda_runtime", "cublas": "nvidia_cublas"}
_ROOT_VARIABLES = ("TENSORRT_ROOT", "TENSORRT_DIR", "TRT_ROOT", "TRT_RELEASE", "CUDA_HOME", "CUDA_PATH", "CUDNN_PATH")
_ROOTS = (
    "/usr/local/cuda*",
    "/usr/local/[Tt]ensor[Rr][Tt]*",
    "/usr/src/tensorrt",
    "/opt/[Tt]ensor[Rr][Tt]*",
    "/opt/cuda",
    "~/TensorRT*",
    "C:/TensorRT*",
    "C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v*",
    "C:/Program Files/NVIDIA GPU Computing Toolkit/TensorRT*",
    "C:/Program Files/NVIDIA/CUDNN/v*",
)


def roots() -> list[Path]:
    """Where TensorRT and CUDA are usually unpacked."""
    named = [os.environ[name] for name in _ROOT_VARIABLES if os.environ.get(name)]
    usual = [path for pattern in _ROOTS for path in sorted(glob.glob(os.path.expanduser(pattern)))]  # noqa: PTH111, PTH207
    return [*map(Path, named + usual), Path(sys.prefix), Path(sys.prefix) / "Library"]


def search_path() -> list[Path]:
    entries = os.environ.get("PATH" if sys.platform == "win32" else "LD_LIBRARY_PATH", "").split(os.pathsep)
    return [Path(entry.strip('"')) for entry in entries if entry]


def on_disk(sites: Iterable[Path]) -> list[Library]:
    """In the loader's order. `sites` are the folders that hold Python packages."""
    off_path = [root / name for root in roots() for name in ("lib", "lib64", "bin", "bin/x64")]
    for site in sites:
        for pattern in ("nvidia/*/lib", "nvidia/*/bin", "tensorrt*", "torch/lib"):
            off_path += sorted(site.glob(pattern))
    found: dict[str, Library] = {}
    for paths, on_path in ((_inside(search_path()) + _ldconfig(), True), (_inside(off_path), False)):
        for path in paths:
            found.setdefault(os.path.realpath(path), _library(path, on_path))
    return list(found.values())


def loaded() -> list[Library]:
    paths = _windows_modules() or re.findall(r" (/.+)$", content("/proc/self/maps"), re.MULTILINE)
    return [_library(path, True) for path in map(Path, dict.fromkeys(paths)) if _NAME.fullmatch(path.name)]


def _inside(folders: Iterable[Path]) -> list[Path]:
    found = []
    for folder in folders:
        with contextlib.suppress(OSError):
            found += sorted(path for path in folder.iterdir() if _NAME.fullmatch(path.name) and path.exists())
    return found


def _ldconfig() -> list[Path]:
    paths = map(Path, re.findall(r"=> (.+)$", output("/sbin/ldconfig", "-p"), re.MULTILINE))
    return [path for path in paths if _NAME.fullmatch(path.name) and os.access(path, os.R_OK)]


def _library(path: Path, on_path: bool) -> Library:
    real = Path(os.path.realpath(path))
    version = first(r"\.so\.([\d.]+)$", real.name) or first(r"[a-z]6?4?_(\d\d?)[_\d]*\.dll$", real.name.lower())
    fuller = _recorded_version(real) if "." not in version else ""
    return Library(path.name, str(path), fuller if fuller.split(".")[0] == version else version, on_path)


def _recorded_version(path: Path) -> str:
    """From the wheel that holds the file, or from cuDNN's header beside it."""
    wheel = next((wheel for word, wheel in _WHEELS.items() if word in path.name), "")
    if wheel and len(path.parents) > 3 and path.parents[2].name == "nvidia":
        versions = [info.stem.partition("-")[2] for info in path.parents[3].glob(f"{wheel}*.dist-info")]
        return versions[0] if len(versions) == 1 else ""
    if "cudnn" in path.name:
        header = content(path.parent.parent / "include" / "cudnn_version.h")
        return first(r"CUDNN_MAJOR (\d+)\s+#define CUDNN_MINOR (\d+)\s+#define CUDNN_PATCHLEVEL (\d+)", header)
    return ""


def _windows_modules() -> list[str]:
    paths: list[str] = []
    if sys.platform == "win32":
        kernel = ctypes.windll.kernel32
        handles, size, name = (ctypes.c_void_p * 4096)(), ctypes.c_ulong(), ctypes.create_unicode_buffer(32768)
        kernel.K32EnumProcessModules(ctypes.c_void_p(-1), handles, ctypes.sizeof(handles), ctypes.byref(size))
        for handle in filter(None, handles):
            if kernel.GetModuleFileNameW(ctypes.c_void_p(handle), name, len(name)):
                paths.append(name.value)
    return paths

"""Programs and headers for work outside Python: trtexec, nvcc, a C++ compiler, CMake and NvInfer.h."""

from __future__ import annotations

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

from trtkit.environment.probes import libraries
from trtkit.environment.probes.host import content, first, output
from trtkit.environment.probes.imports import unpack_version
from trtkit.environment.snapshot import Tool
from trtkit.isolation.job import stage


def probe() -> dict[str, Any]:
    stage("tools")
    finders = {"nvcc": _nvcc, "trtexec": _trtexec, "compiler": _compiler, "cmake": _cmake, "headers": _headers}
    with ThreadPoolExecutor(len(finders)) as pool:
        jobs = {name: pool.submit(find) for name, find in finders.items()}
    return {name: asdict(job.result()) for name, job in jobs.items() if job.result().path}


def _find_program(name: str, flag: str, pattern: str) -> Tool:
    path = shutil.which(name) or shutil.which(name, path=os.pathsep.join(str(root / "bin") for root in _roots()))
    if not path:
        return Tool()
    text = output(path, flag)
    version = first(pattern, text)
    return Tool(path, version, "" if version else text.strip().split("\n")[0][:300])


def _roots() -> list[Path]:
    return [*(folder.parent for folder in libraries.search_path()), *libraries.roots()]


def _trtexec() -> Tool:
    tool = _find_program("trtexec", "--help", r"\[TensorRT v(\d{4,7})\]")  # it has no --version
    tool.version = tool.version and unpack_version(int(tool.version))
    if tool.error.startswith(("&&&&", "===")):  # it ran, but is too old to print a version
        tool.error = ""
    return tool


def _cmake() -> Tool:
    return _find_program("cmake", "--version", r"version ([\d.]+)")


def _nvcc() -> Tool:
    tool = _find_program("nvcc", "--version", r"release (\d+\.\d+)")
    for root in [Path(tool.path).resolve().parent.parent, *libraries.roots()] if tool.version else []:
        number = first(r"define CUDART_VERSION +(\d+)", content(root / "include" / "cuda_runtime_api.h"))
        if number and f"{int(number) // 1000}.{int(number) % 1000 // 10}" == tool.version:
            if (root / "include" / "curand.h").exists() and any(root.glob("bin/nvcc*")):
                tool.root = str(root)
            header = content(root / "include" / "crt" / "host_config.h")
            if sys.platform != "win32":
                tool.newest_compiler = first(r"^#if __GNUC__ > (\d+)$", header)
            elif refused := first(r"^#if _MSC_VER < \d+ \|\| _MSC_VER >= 19(\d\d)", header):
                tool.newest_compiler = f"14.{int(refused) - 1}"
            break
    return tool


def _compiler() -> Tool:
    if sys.platform != "win32":
        return _find_program("g++", "-dumpfullversion", r"^([\d.]+)$")
    locator = Path(os.environ.get("PROGRAMFILES(X86)", "")) / "Microsoft Visual Studio/Installer/vswhere.exe"
    root = output(str(locator), "-latest", "-products", "*", "-utf8", "-property", "installationPath").strip()
    version = content(Path(root) / "VC/Auxiliary/Build/Microsoft.VCToolsVersion.default.txt").strip()
    return Tool(root, version) if version else Tool()


def _headers() -> Tool:
    system = [Path("/usr/local/include"), *Path("/usr/include").glob("*-linux-gnu"), Path("/usr/include")]
    for folder in [*(root / "include" for root in _roots()), *system]:
        if text := content(folder / "NvInferVersion.h"):
            patterns = (rf"define (?:NV_TENSORRT_{part}|TRT_{part}_\w+) +(\d+)" for part in ("MAJOR", "MINOR", "PATCH"))
            numbers = [first(pattern, text) for pattern in patterns]
            return Tool(str(folder), ".".join(filter(None, numbers)))
    return Tool()

"""The operating system, the interpreter and the variables that affect CUDA."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import platform
import re
import subprocess
import sys
import sysconfig
import tempfile
from importlib.machinery import PathFinder
from pathlib import Path

from trtkit.environment.snapshot import SUPPORTING, Installer, Os, Python, System

_TIMEOUT_SECONDS = 2
_SYSTEMS: dict[str, Os] = {"linux": "linux", "win32": "windows", "darwin": "macos"}
# Only these are recorded, since any other may hold a secret.
_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "NVIDIA_VISIBLE_DEVICES",
    "NVIDIA_DRIVER_CAPABILITIES",
    "CUDA_HOME",
    "CUDA_PATH",
    "LD_LIBRARY_PATH",
)


def content(path: str | Path) -> str:
    """A text file, or "" if it cannot be read."""
    try:
        return Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def output(*command: str) -> str:
    """What a command prints, or why it could not run."""
    with tempfile.TemporaryFile() as file:  # a pipe would stay open for as long as any grandchild lives
        try:
            subprocess.run(command, stdout=file, stderr=file, timeout=_TIMEOUT_SECONDS, check=False)
        except OSError as problem:
            return str(problem)
        except subprocess.TimeoutExpired:
            return f"no answer in {_TIMEOUT_SECONDS} s"
        file.seek(0)
        return file.read(1 << 22).decode(errors="replace")


def first(pattern: str, text: str) -> str:
    """The groups of the first match joined by dots, or ""."""
    match = re.search(pattern, text, re.MULTILINE)
    return ".".join(filter(None, match.groups())) if match else ""


def system() -> System:
    glibc = ""
    if sys.platform == "linux":
        with contextlib.suppress(OSError, ValueError):
            glibc = (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ")
    return System(
        os=_SYSTEMS.get(sys.platform, "other"),
        release=first(r'^PRETTY_NAME="?([^"\n]*)', content("/etc/os-release")) or platform.release(),
        machine=platform.machine(),
        glibc=glibc,
        wsl=sys.platform == "linux" and "microsoft" in platform.release().lower(),
        container=any(Path(mark).exists() for mark in ("/.dockerenv", "/run/.containerenv", "/.singularity.d"))
        or "KUBERNETES_SERVICE_HOST" in os.environ,
        l4t=first(r"R(\d+) \(release\), REVISION: ([\d.]+)", content("/etc/nv_tegra_release")),
    )


def python() -> Python:
    conda = sys.prefix if (Path(sys.prefix) / "conda-meta").is_dir() else ""
    virtual = sys.prefix != sys.base_prefix or bool(conda)
    absent = [package for module, package in SUPPORTING.items() if not importlib.util.find_spec(module)]
    if not PathFinder.find_spec("trtkit"):  # this process has it either way, loaded by its path
        absent.append("trtkit")
    version, system = platform.python_version(), sysconfig.get_platform()
    return Python(version, sys.executable, system, virtual, conda, _installer(virtual), absent)


def _installer(virtual: bool) -> Installer:
    managed = not virtual and (Path(sysconfig.get_path("stdlib")) / "EXTERNALLY-MANAGED").exists()
    if managed and not os.environ.get("PIP_BREAK_SYSTEM_PACKAGES"):
        return "venv"
    if importlib.util.find_spec("pip"):
        return "pip"
    return "uv" if first(r"^uv = (\S+)", content(Path(sys.prefix) / "pyvenv.cfg")) else "ensurepip"


def variables() -> dict[str, str]:
    return {name: os.environ[name] for name in _VARIABLES if name in os.environ}

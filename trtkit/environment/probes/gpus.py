"""The driver and the GPUs that it offers. No CUDA context is made."""

from __future__ import annotations

import ctypes
import itertools
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from trtkit.cuda import driver as cuda
from trtkit.environment.probes import libraries
from trtkit.environment.probes.host import content, first
from trtkit.environment.snapshot import Driver, Gpu
from trtkit.isolation.job import stage

_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"


def probe() -> dict[str, Any]:
    stage("driver")
    banner = content("/proc/driver/nvidia/version")
    driver = Driver(
        kernel_module=first(r"^NVRM.*?\s(\d{3}\.[\d.]+)\s", banner),
        proprietary=bool(banner) and "Open Kernel Module" not in banner,
        hardware=any(
            content(device / "vendor").startswith(_NVIDIA_VENDOR)
            and content(device / "class").startswith(_DISPLAY_CLASS)
            for device in Path("/sys/bus/pci/devices").glob("*")
        ),
    )
    gpus = []
    if _start(driver):
        found = itertools.takewhile(bool, map(cuda.find_gpu, itertools.count()))
        gpus = [Gpu(gpu.name, gpu.compute_capability, gpu.memory_bytes) for gpu in found if gpu]
    driver.version = driver.kernel_module or _nvml_version()
    return {"driver": asdict(driver), "gpus": [asdict(gpu) for gpu in gpus]}


def _start(driver: Driver) -> bool:
    name = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
    try:
        library = ctypes.CDLL(name)
    except OSError as problem:
        driver.error = str(problem)
        return False
    paths = (item.path for item in libraries.loaded() if item.name.lower().startswith(("libcuda.so", "nvcuda")))
    driver.library = next(paths, "") or first(r" (/.*/libcuda\.so)$", content("/proc/self/maps")) or name
    version, text = ctypes.c_int(), ctypes.c_char_p()
    if not library.cuDriverGetVersion(ctypes.byref(version)) and version.value:
        driver.cuda = f"{version.value // 1000}.{version.value % 1000 // 10}"
    driver.status = library.cuInit(0)
    if driver.status:
        library.cuGetErrorName(driver.status, ctypes.byref(text))
        driver.error = f"cuInit returned {driver.status}" + (f" ({text.value.decode()})" if text.value else "")
    return not driver.status


def _nvml_version() -> str:
    """Through NVML, for Windows and WSL. ctypes serves interpreters that lack nvidia-ml-py."""
    try:
        library = ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
    except OSError:
        return ""
    version = ctypes.create_string_buffer(96)
    failed = library.nvmlInit_v2() or library.nvmlSystemGetDriverVersion(version, len(version))
    return "" if failed else version.value.decode()

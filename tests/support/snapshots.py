"""Snapshots of made-up machines."""

from trtkit.environment.snapshot import (
    REQUIRED,
    Driver,
    Gpu,
    Module,
    Package,
    Python,
    Snapshot,
    System,
)
from trtkit.releases import compatibility

CEILINGS = {"470": "11.4", "525": "12.0", "535": "12.2", "550": "12.4", "552": "12.4", "570": "12.8", "580": "13.0"}


def machine(gpu, driver, tensorrt, cuda="", *, os="linux", python="3.10.12", torch="", system=(), trt=(), **more):
    name = "tensorrt_rtx" if tensorrt.startswith("1.") else "tensorrt"
    modules = {module: Module("ok", "12.8.0" if module == "cuda.bindings" else "") for module in REQUIRED}
    modules[name] = Module(**{"status": "ok", "version": tensorrt, **dict(trt)}) if tensorrt else Module()
    modules["torch"] = Module("found", "2.5.1", cuda=torch) if torch else Module()
    if isinstance(driver, str):
        driver = Driver(f"{driver}.90.07", CEILINGS[driver], "/usr/lib/libcuda.so.1")
    wheels = [f"{name.replace('_', '-')}-cu{family}-{part}" for family in cuda.split() for part in ("libs", "bindings")]
    return Snapshot(
        system=System(**{"os": os, "machine": "x86_64", "glibc": "2.35" * (os == "linux"), **dict(system)}),
        python=Python(python, "python", "linux-x86_64" if os == "linux" else "win-amd64"),
        driver=driver,
        gpus=[Gpu(card, compatibility.capability_of(card)) for card in gpu.split(",") if card],
        packages=[Package(wheel, tensorrt, "/site") for wheel in wheels] + more.pop("packages", []),
        modules=modules,
        **more,
    )

"""Which parts of a set-up cannot work together, by the compatibility data alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from trtkit.environment.setups import Setup
from trtkit.findings import Severity
from trtkit.releases import compatibility
from trtkit.releases.compatibility import Architecture, Release
from trtkit.releases.versions import before, cut, differ, major, parts

Remedy = Literal["", "tensorrt", "driver", "cuda", "cudnn", "python"]


@dataclass(frozen=True)
class Conflict:
    """`remedy` names the part to change, and `needed` the version that it has to reach."""

    code: str
    severity: Severity
    message: str
    evidence: str = ""
    remedy: Remedy = ""
    needed: str = ""


def _severity(sure: bool) -> Severity:
    return "error" if sure else "warning"


def find(setup: Setup) -> list[Conflict]:
    """A partial TensorRT version is checked as the release with the fewest conflicts; the newest wins a tie."""
    options = [list(_all(setup, release)) for release in setup.releases] or [list(_all(setup, None))]

    def cost(conflicts: list[Conflict]) -> list[int]:
        return [sum(item.severity == severity for item in conflicts) for severity in ("error", "warning")]

    return min(reversed(options), key=cost)


def _all(setup: Setup, release: Release | None) -> Iterator[Conflict]:
    if setup.tensorrt and (arch := setup.architecture):
        yield from _rtx_and_gpu(setup, release, arch) if setup.rtx else _tensorrt_and_gpu(setup, release, arch)
    if setup.cuda:
        yield from cuda_and_gpu(setup, setup.cuda, f"CUDA {setup.cuda}")
    if release and setup.cuda:
        yield from _tensorrt_and_cuda(setup, release)
    yield from _driver(setup, release)
    if release and setup.cudnn:
        yield from _cudnn(setup, release)
    if release:
        yield from _platform(setup, release)
    yield from _unknowns(setup, release)


def _gpu(setup: Setup) -> str:
    kind = f"{setup.architecture.name}, " if setup.architecture else ""
    return f"{setup.gpu} ({kind}compute capability {setup.capability})"


def _tensorrt_and_gpu(setup: Setup, release: Release | None, arch: Architecture) -> Iterator[Conflict]:
    version = release.version if release and len(parts(setup.tensorrt)) < 3 else setup.tensorrt
    if before(version, arch.first_tensorrt):
        predates = release is not None and before(release.cuda[-1], arch.first_cuda)
        sure, need = arch.sure("first_tensorrt") or predates, f"it needs TensorRT {arch.first_tensorrt} or later"
    elif before(arch.last_tensorrt, version):
        listed = release is not None or before(compatibility.releases()[-1].version, version)
        sure, need = arch.sure("last_tensorrt") and listed, f"the last TensorRT for it is {arch.last_tensorrt}"
    else:
        return
    message = f"{setup.title} {'does' if sure else 'likely does'} not support this GPU: {need}"
    yield Conflict("gpu-arch-unsupported", _severity(sure), message, _gpu(setup), "tensorrt")


def _rtx_and_gpu(setup: Setup, release: Release | None, arch: Architecture) -> Iterator[Conflict]:
    targets = (release or compatibility.releases(rtx=True)[-1]).targets
    if arch.capability not in targets:
        sure = release is not None and release.sure("targets") and arch.sure("rtx")
        message = f"{setup.title} {'cannot' if sure else 'likely cannot'} run engines on this GPU"
        evidence = f"{_gpu(setup)}; its targets are {', '.join(targets)}"
        yield Conflict("gpu-arch-unsupported", _severity(sure), message, evidence, "tensorrt")


def cuda_and_gpu(setup: Setup, cuda: str, subject: str) -> Iterator[Conflict]:
    if not (arch := setup.architecture):
        return
    if before(cuda, arch.first_cuda):
        message = f"{subject} is too old for this GPU: it needs CUDA {arch.first_cuda} or later"
        yield Conflict("gpu-arch-unsupported", "error", message, _gpu(setup), "cuda")
    elif before(arch.last_cuda, cuda):
        message = f"{subject} no longer supports this GPU: the last CUDA for it is {arch.last_cuda}"
        yield Conflict("gpu-arch-unsupported", "error", message, _gpu(setup), "cuda")


def _tensorrt_and_cuda(setup: Setup, release: Release) -> Iterator[Conflict]:
    built = next((cuda for cuda in release.cuda if major(cuda) == major(setup.cuda)), "")
    evidence = f"it was built with CUDA {' and '.join(release.cuda)}"
    if not built or (major(built) == "10" and differ(built, setup.cuda)):  # CUDA 10's minors are not compatible
        message = f"{setup.title} has no build for CUDA {setup.cuda}"
        yield Conflict("library-mismatch", _severity(release.sure("cuda")), message, evidence, "tensorrt")
    elif release.cudnn and before(built, setup.cuda):
        message = f"CUDA {setup.cuda} is later than any that {setup.title} lists; the same major version usually works"
        yield Conflict("version-untested", "note", message, evidence)


def _driver(setup: Setup, release: Release | None) -> Iterator[Conflict]:
    if setup.jetson:  # its driver is part of JetPack, and is numbered differently
        return
    arch = setup.architecture
    if arch and not setup.driver_cuda:
        needed = major(compatibility.driver_of(arch.first_cuda, setup.os))
        if before(setup.driver, needed):
            message = f"driver {setup.driver} is older than this GPU: it needs driver {needed} or later"
            yield Conflict("driver-too-old", "error", message, _gpu(setup), "driver", needed)
            return
    cuda = setup.cuda or (major(release.cuda[0]) if release else "")
    subject = f"{setup.title} for CUDA {cuda}" if setup.tensorrt else f"CUDA {cuda}"
    sure = bool(setup.cuda) or release is None or release.sure("cuda")
    found = list(cuda_and_driver(setup, cuda, subject, sure))
    floor = release.cuda12_driver.get(setup.os, "") if release and major(cuda) == "12" else ""
    if all(item.severity == "note" for item in found) and before(_effective_driver(setup), floor):
        message = f"{subject} needs driver {floor} or later"
        found = [Conflict("driver-too-old", _severity(sure), message, _driver_text(setup), "driver", floor)]
    yield from found


def _effective_driver(setup: Setup) -> str:
    """With NVIDIA's forward-compatibility package, an old driver offers the CUDA of a newer one."""
    implied = major(compatibility.driver_of(setup.driver_cuda, setup.os))
    return implied if implied and (not setup.driver or before(setup.driver, implied)) else setup.driver


def _driver_text(setup: Setup) -> str:
    ceiling = f", which supports CUDA up to {setup.driver_cuda}" if setup.driver_cuda else ""
    return f"driver {setup.driver or 'of unknown version'}{ceiling}"


def cuda_and_driver(setup: Setup, cuda: str, subject: str, sure: bool = True) -> Iterator[Conflict]:
    if setup.jetson:
        if before(major(setup.driver_cuda), cuda):
            message = f"{subject} is newer than this JetPack's driver"
            yield Conflict("driver-too-old", _severity(sure), message, _driver_text(setup), "tensorrt")
        return
    floor, driver = compatibility.lowest_driver(cuda, setup.os), _effective_driver(setup)
    if before(driver, floor):
        message = f"{subject} needs driver {floor} or later"
        yield Conflict("driver-too-old", _severity(sure), message, _driver_text(setup), "driver", floor)
    elif before(driver, matching := compatibility.driver_of(cuda, setup.os)):
        message = f"CUDA {cuda} came with driver {matching}; it runs on this one, except for code shipped as PTX"
        yield Conflict("driver-too-old", "note", message, _driver_text(setup))


def _cudnn(setup: Setup, release: Release) -> Iterator[Conflict]:
    if not release.cudnn:
        if major(setup.cudnn) != "8":
            message = f"{setup.title} does not need cuDNN, and will not use cuDNN {setup.cudnn}"
            yield Conflict("setup-advice", "note", message)
    elif major(setup.cudnn) != major(release.cudnn):
        message = f"{setup.title} needs cuDNN {major(release.cudnn)}, not {setup.cudnn}"
        evidence = f"it was built with cuDNN {release.cudnn}"
        yield Conflict("library-mismatch", "error", message, evidence, "cudnn", release.cudnn)
    elif before(setup.cudnn, cut(release.cudnn, 2)):
        message = f"cuDNN {setup.cudnn} is older than {release.cudnn}, which {setup.title} was built with"
        yield Conflict("library-mismatch", "warning", message, "", "cudnn", release.cudnn)


def _platform(setup: Setup, release: Release) -> Iterator[Conflict]:
    if setup.jetson and not release.jetson:
        yield Conflict("wheel-platform", "error", f"{setup.title} has no build for Jetson", setup.gpu, "tensorrt")
    if before(setup.glibc, release.glibc):
        message = f"{setup.title} needs glibc {release.glibc}, and this system has {setup.glibc}"
        yield Conflict("glibc-too-old", "error", message, "", "tensorrt")
    if not setup.python or not release.python:
        return
    low, high = release.python
    evidence = f"it has bindings for Python {low} to {high}"
    if setup.os == "windows" and not release.windows_bindings:
        yield Conflict("wheel-platform", "error", f"{setup.title} has no Python bindings on Windows", "", "tensorrt")
    elif before(high, setup.python) or before(setup.python, release.python_deprecated_from or low):
        sure = release.sure("python")
        message = f"{setup.title} {'has' if sure else 'likely has'} no bindings for Python {setup.python}"
        yield Conflict("wheel-platform", _severity(sure), message, evidence, "python", high)
    elif before(setup.python, low):
        message = f"the bindings of {setup.title} for Python {setup.python} are deprecated"
        yield Conflict("wheel-platform", "warning", message, evidence, "python", high)


def _unknowns(setup: Setup, release: Release | None) -> Iterator[Conflict]:
    unknown = []
    if setup.gpu and not setup.architecture:
        unknown.append(f"compute capability {setup.capability}" if setup.capability else f"the GPU `{setup.gpu}`")
    if setup.tensorrt and not release:
        unknown.append(setup.title)
    if setup.cuda and all(differ(row.version, setup.cuda) for row in compatibility.toolkits()):
        unknown.append(f"CUDA {setup.cuda}")
    for what in unknown:
        yield Conflict("version-untested", "warning", f"{what} is untested: it is not in the compatibility data")

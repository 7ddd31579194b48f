"""A combination of versions to check, taken from a snapshot or from what the user plans to install."""

from __future__ import annotations

import difflib
import re
from dataclasses import dataclass
from typing import Any

from trtkit.environment.snapshot import Snapshot
from trtkit.findings import failure
from trtkit.releases import compatibility, systems
from trtkit.releases.flavours import TENSORRTS
from trtkit.releases.versions import cut, major, parts

SYSTEMS = ("linux", "windows")

_EXAMPLES = {"driver": "550.54", "cuda": "12.4", "cudnn": "8.9", "tensorrt": "10.8 or rtx-1.7", "python": "3.12"}


@dataclass(frozen=True)
class Setup:
    """An empty field is unknown, and conflicts with nothing. `cuda` is the CUDA that TensorRT uses.

    `family` is that of the Linux distribution, and `board` says that the system is a Jetson's.
    """

    gpu: str = ""
    capability: str = ""
    driver: str = ""
    driver_cuda: str = ""
    cuda: str = ""
    cudnn: str = ""
    tensorrt: str = ""
    module: str = "tensorrt"
    python: str = ""
    os: str = "linux"
    family: str = ""
    os_version: str = ""
    board: bool = False
    glibc: str = ""
    l4t: str = ""
    wsl: bool = False
    container: bool = False
    executable: str = "python"
    installer: str = "pip"
    packages: tuple[str, ...] = ()

    @property
    def rtx(self) -> bool:
        return self.module == "tensorrt_rtx"

    @property
    def title(self) -> str:
        return f"{TENSORRTS[self.module]} {self.tensorrt}".strip()

    @property
    def releases(self) -> list[compatibility.Release]:
        """The known releases that match `tensorrt`, oldest first."""
        return compatibility.releases_matching(self.tensorrt, self.rtx)

    @property
    def architecture(self) -> compatibility.Architecture | None:
        return compatibility.architecture(self.capability)

    @property
    def jetson(self) -> bool:
        return bool(self.board or self.l4t or (self.architecture and self.architecture.jetson))


def of(snapshot: Snapshot, module: str = "", device: int = 0) -> Setup:
    """The set-up of one flavour of TensorRT on one GPU; by default the flavour that trtkit uses."""
    module = module or next(iter(snapshot.tensorrts), "tensorrt")
    found, packages = snapshot.module(module), snapshot.packages_of(module)
    gpu = snapshot.gpus[device] if device < len(snapshot.gpus) else None
    cudnn = next((item.version for item in found.loaded if "cudnn" in item.name), "")
    system = systems.parse(snapshot.system.release) or systems.OperatingSystem()
    executable = snapshot.python.executable
    return Setup(
        gpu=gpu.name if gpu else "",
        capability=gpu.compute_capability if gpu else "",
        driver=snapshot.driver.version,
        driver_cuda=snapshot.driver.cuda,
        cuda=_cuda_of(snapshot, module),
        cudnn=cudnn,
        tensorrt=found.version or next((item.version for item in packages if found.status != "missing"), ""),
        module=module,
        python=cut(snapshot.python.version, 2),
        os=snapshot.system.os,
        family=system.family or ("other" if snapshot.system.release else ""),
        os_version=system.version,
        glibc=snapshot.system.glibc,
        l4t=snapshot.system.l4t,
        wsl=snapshot.system.wsl,
        container=snapshot.system.container,
        executable=executable if executable and "NAME" not in executable else "python",  # a redacted path leads nowhere
        installer=snapshot.python.installer,
        packages=tuple(dict.fromkeys(package.name for package in packages)),
    )


def wheel_families(snapshot: Snapshot, module: str) -> list[str]:
    """The CUDA major versions in the names of a flavour's wheels, from the first folder that has any."""
    packages = snapshot.packages_of(module)
    names = " ".join(package.name for package in packages if package.location == packages[0].location)
    return sorted(set(re.findall(r"-cu(\d\d)\b", names)))


def _cuda_of(snapshot: Snapshot, module: str) -> str:
    """Only the major version: a build serves all its minors, whichever toolkit is installed."""
    if families := wheel_families(snapshot, module):
        return families[0] if len(families) == 1 else ""
    linked = {major(item.version) for item in snapshot.module(module).loaded if "cudart" in item.name}
    linked = linked or {major(item.version) for item in snapshot.module(module).loaded if "cublas" in item.name}
    return linked.pop() if len(linked) == 1 else ""


def planned(gpu: object = None, os: str | None = None, **given: object) -> Setup:
    """Parse the user's arguments, such as "RTX 4090", "Windows 11", "R550", "cu124" and "rtx-1.7"."""
    system = _system(os or "linux")
    if gpu is not None and not str(gpu).strip():
        raise failure("invalid-argument", "the GPU's name is empty", help='write it as in "RTX 4090" or "8.9"')
    versions: dict[str, Any] = {name: _version(name, value) for name, value in given.items() if value is not None}
    rtx = "rtx" in str(given.get("tensorrt")).lower() or major(versions.get("tensorrt", "")) == "1"
    name = "" if gpu is None else str(gpu).strip()
    module = "tensorrt_rtx" if rtx else "tensorrt"
    return Setup(
        gpu=name,
        capability=compatibility.capability_of(name),
        module=module,
        os=system.os,
        family=system.family,
        os_version=system.version,
        board=system.jetson,
        glibc=system.glibc,
        l4t=system.l4t,
        wsl=system.wsl,
        container=system.container,
        **versions,
    )


def _system(name: object) -> systems.OperatingSystem:
    if system := systems.parse(str(name)):
        return system
    known = {item.split()[0].lower(): item for item in systems.NAMES}
    close = difflib.get_close_matches(re.sub("[^a-z]", "", str(name).lower()), known, n=1, cutoff=0.7)
    advice = f'did you mean "{known[close[0]]}"?' if close else f"write it as in {', '.join(known.values())}"
    raise failure("invalid-argument", f"{name!r} is not an operating system that trtkit knows", help=advice)


def _version(name: str, value: object) -> str:
    if isinstance(value, float):
        message = f"give {name} as a string: as numbers, 3.10 and 3.1 are the same"
        raise failure("invalid-argument", message, help=f'write {name}="{value}"')
    text = str(value).strip().lower()
    if name == "tensorrt" and re.fullmatch(r"(tensorrt[-_ ])?rtx", text):
        return compatibility.releases(rtx=True)[-1].version
    if short := re.fullmatch(r"cu(\d\d)(\d)?|c?py?(3)(\d\d?)", text):
        text = ".".join(filter(None, short.groups()))
    pattern = rf"(?:{name}|trt)?[-_ ]?(?:rtx[-_ ]?)?[rv]?([0-9]+(?:\.[0-9]+)*)(?:\.[x*]|\.post\d+|[ -]?(?:ga|ea))?"
    match = re.fullmatch(pattern, text)
    # Driver versions, and only they, start at 100 or more.
    if not match or not parts(match[1]) or (name == "driver") != (parts(match[1])[0] >= 100):
        advice = f"write it as in {_EXAMPLES[name]}"
        raise failure("invalid-argument", f"{str(value)!r} is not a {name} version", help=advice)
    return match[1]

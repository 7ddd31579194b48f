"""Packages and libraries that are installed twice, or that come from different releases."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from trtkit.environment import advice, commands, setups
from trtkit.environment.setups import Setup
from trtkit.environment.snapshot import Package, Snapshot
from trtkit.findings import Finding, error, note, warning
from trtkit.releases.flavours import TENSORRTS
from trtkit.releases.versions import before, cut, differ, major

_CORE_LIBRARIES = {
    "tensorrt": r"libnvinfer\.so.*|nvinfer(_\d+)?\.dll",
    "tensorrt_rtx": r"libtensorrt_rtx\.so.*|tensorrt_rtx_.*dll",
    "tensorrt_lean": r"libnvinfer_lean\.so.*|nvinfer_lean.*dll",
}


def _listed(packages: Iterable[Package]) -> str:
    return "\n".join(f"{package.name} {package.version} in {package.location}" for package in packages)


def tensorrt(snapshot: Snapshot, setup: Setup) -> Iterator[Finding]:
    name = setup.module
    module, title = snapshot.module(name), TENSORRTS[name]
    packages = snapshot.packages_of(name)
    packages = [package for package in packages if package.location == packages[0].location]
    native = [package for package in packages if package.name.endswith(("-libs", "-bindings"))]
    cores = [item for item in module.loaded if re.fullmatch(_CORE_LIBRARIES.get(name, ""), item.name)]
    families = setups.wheel_families(snapshot, name)
    if len(families) > 1 or len({cut(package.version, 3) for package in native}) > 1:
        message = f"the bindings and the libraries of {title} are from different releases"
        if len(families) > 1:
            message = f"{title} is installed for both CUDA {' and '.join(families)}, and these wheels share their files"
        fix = advice.install(setup, keep_release=True)
        yield error("library-mismatch", message, evidence=_listed(packages), help=fix)
    elif differ(module.library_version, module.version):
        path = cores[0].path if cores else ""
        fix = advice.install(setup, keep_release=True)
        if path and not any(path.startswith(package.location) for package in packages):
            variable = "PATH" if setup.os == "windows" else "LD_LIBRARY_PATH"
            fix = f"take {commands.split(path)[0]} out of {variable}, or {fix}"
        severity = error if differ(cut(module.library_version, 2), module.version) else warning
        message = f"the bindings of {title} {module.version} load the library of {module.library_version}"
        yield severity("library-mismatch", message, where=path, help=fix)
    for item in snapshot.libraries if cores else ():
        other = item.on_path and re.fullmatch(_CORE_LIBRARIES[name], item.name) and differ(item.version, module.version)
        if other and item.path != cores[0].path:
            yield note(
                "duplicate-install",
                f"Python uses {title} {module.version}, and other programs will find version {item.version}",
                evidence=f"{cores[0].path}\n{item.path}",
                help="an engine loads only in the version that built it, so build with the one that will run it",
            )
            break


def zlib(snapshot: Snapshot, setup: Setup) -> Iterator[Finding]:
    """cuDNN 8 loads it late, so TensorRT imports and the process then crashes at the first convolution."""
    releases = setup.releases
    if setup.os != "windows" or not releases or not releases[-1].cudnn or snapshot.library("zlibwapi"):
        return
    cudnn = setup.cudnn if "." in setup.cudnn else releases[-1].cudnn
    if major(cudnn) != "8" or before(cudnn, "8.3"):
        return
    fix = "put a 64-bit zlibwapi.dll from a source that you trust into a folder on PATH, not into System32"
    if copy := next((item for item in snapshot.libraries if item.name.lower() == "zlibwapi.dll"), None):
        fix = commands.add_to_path(setup, commands.split(copy.path)[0][:-1])
    severity = error if before(cudnn, "8.9") else warning  # whether every 8.9 needs it is unconfirmed
    yield severity("library-not-found", f"zlibwapi.dll is not on PATH, and cuDNN {cudnn} needs it", help=fix)


def duplicates(snapshot: Snapshot, setup: Setup) -> Iterator[Finding]:
    copies: dict[str, list[Package]] = defaultdict(list)
    sharing: dict[tuple[str, str], list[Package]] = defaultdict(list)
    for package in snapshot.packages:
        copies[package.name].append(package)
        if match := re.fullmatch(r"(nvidia-cudnn|onnxruntime)(-.+)?", package.name):
            sharing[match[1], package.location].append(package)
    for name, group in copies.items():
        if len({package.version for package in group}) == 1:
            continue
        if len({package.location for package in group}) == 1:
            fix = f"{commands.pip(setup, 'uninstall', '-y', name)}\nuntil none is left, then install it once"
            yield warning("duplicate-install", f"{name} is installed over itself", evidence=_listed(group), help=fix)
        elif "tensorrt" in name and not name.endswith(("-libs", "-bindings")):
            fix = f"to use the other: {commands.pip(setup, 'uninstall', '-y', name)}"
            message = f"{name} is installed twice, and Python uses {group[0].version}"
            yield warning("duplicate-install", message, evidence=_listed(group), help=fix)
    for group in sharing.values():
        if len(names := sorted({package.name for package in group})) > 1:
            fix = f"{commands.pip(setup, 'uninstall', '-y', *names)}\n{commands.pip(setup, 'install', names[-1])}"
            message = f"{' and '.join(names)} write the same files, so only one of them is really there"
            yield warning("duplicate-install", message, evidence=_listed(group), help=fix)

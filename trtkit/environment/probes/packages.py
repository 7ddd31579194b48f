"""Installed distributions, and where Python would find each module. Nothing is imported."""

from __future__ import annotations

import csv
import importlib.util
import os
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from trtkit.environment.probes.host import content, first
from trtkit.environment.snapshot import MODULES, Module, Package, module_of
from trtkit.releases.flavours import TENSORRTS

_RELATED = re.compile(r"nvidia-(cudnn|cublas|cuda-runtime|cuda-nvrtc)(-cu\d+)?|cuda-python|protobuf")


def folders() -> list[Path]:
    return list(dict.fromkeys(Path(entry).resolve() for entry in sys.path if os.path.isdir(entry)))  # noqa: PTH112


def installed() -> list[Package]:
    """Those that affect TensorRT, in the order of the search path."""
    found = []
    for folder in folders():
        for info in sorted(folder.glob("*-info")):
            name, _, version = info.stem.partition("-")
            name = re.sub(r"[_.]+", "-", name).lower()
            if version and (module_of(name) in MODULES or _RELATED.fullmatch(name)):
                tags = re.findall(r"^Tag: (\S+)", content(info / "WHEEL"), re.MULTILINE)
                damaged = _damaged(info) if module_of(name) in TENSORRTS else []
                found.append(Package(name, version.split("-")[0], str(folder), tags, damaged))
    return found


def _damaged(info: Path) -> list[str]:
    found = []
    for row in csv.reader(content(info / "RECORD").splitlines()):
        if len(row) == 3 and row[2].isdigit() and re.search(r"\.(so[.\d]*|dll|pyd)$|^\w+/__init__\.py$", row[0]):
            try:
                size = (info.parent / row[0]).stat().st_size
            except OSError:
                found.append(f"{row[0]} is missing")
            else:
                if size < int(row[2]) and not row[0].endswith(".py"):
                    found.append(f"{row[0]} has {size:,} of {int(row[2]):,} bytes")
    return found


def locate(name: str, packages: list[Package]) -> Module:
    """The real module, and any file that hides it from a script run in the working folder."""
    top = name.partition(".")[0]
    owned = {package.location for package in packages if module_of(package.name) == name}
    search, here = folders(), _working_folder()
    shadow = ""
    for folder in dict.fromkeys([*here, *search]):
        spec = PathFinder.find_spec(top, [str(folder)])
        if spec is None:
            continue
        if spec.origin and _is_shadow(top, spec, installed_elsewhere=bool(owned) and str(folder) not in owned):
            shadow = shadow or spec.origin
        elif folder in search and (file := _file(name, spec)):
            return _module(name, file, shadow)
    if not shadow and top == name and (spec := importlib.util.find_spec(name)) and spec.origin:
        return _module(name, spec.origin, "")  # an editable install, served by an import hook
    return Module(shadow=shadow if name in TENSORRTS else "")


def _working_folder() -> list[Path]:
    try:
        return [Path.cwd().resolve()]
    except OSError:  # it was deleted
        return []


def _is_shadow(name: str, spec: ModuleSpec, installed_elsewhere: bool) -> bool:
    if spec.submodule_search_locations is None:  # each of the real ones is a package
        return True
    folder = Path(str(spec.origin)).parent
    if name in TENSORRTS:
        real = re.search(rf"{name}_bindings|from \.{name} import", content(folder / "__init__.py"))
        return not real and (installed_elsewhere or folder.parent in _working_folder())
    return installed_elsewhere and folder.parent in _working_folder()


def _file(name: str, spec: ModuleSpec) -> str:
    if "." not in name:
        return spec.origin or ""
    inner = PathFinder.find_spec(name.partition(".")[2], list(spec.submodule_search_locations or ()))
    return (inner and inner.origin) or ""


def _module(name: str, file: str, shadow: str) -> Module:
    module = Module("found", file=file, shadow=shadow)
    if name == "torch":  # importing it takes seconds, and this file says all that is needed
        text = content(Path(file).with_name("version.py"))
        module.version = first(r"^__version__ = ['\"]([^'\"]+)", text)
        module.cuda = first(r"^cuda\b.*= ['\"]([\d.]+)", text)
    return module

"""Version compatibility of TensorRT, CUDA, drivers, GPUs and JetPack, read from `tables/compatibility.json`.

Each row names its `sources`. A field listed in the row's `unconfirmed` may lead to a warning, never to an error.
"""

from __future__ import annotations

import difflib
import functools
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trtkit.releases.versions import before, cut, differ, major, parts


@dataclass(frozen=True, kw_only=True)
class Row:
    sources: list[str]
    unconfirmed: list[str] = field(default_factory=list)

    def sure(self, name: str) -> bool:
        return name not in self.unconfirmed


@dataclass(frozen=True)
class Release(Row):
    """`cuda` has one toolkit for each major version served, `python` the lowest and highest, `pip` the systems."""

    version: str
    cuda: list[str]
    python: list[str]
    cudnn: str = ""
    glibc: str = ""
    pip: list[str] = field(default_factory=lambda: ["linux", "windows"])
    pip_cuda: str = ""
    cuda12_driver: dict[str, str] = field(default_factory=dict)
    python_deprecated_from: str = ""
    windows_bindings: bool = True
    jetson: bool = True
    targets: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Architecture(Row):
    """`pattern` matches the names of its GPUs, and `cards` are the common ones."""

    capability: str
    name: str
    pattern: str
    cards: list[str]
    first_cuda: str
    last_cuda: str = ""
    first_tensorrt: str = ""
    last_tensorrt: str = ""
    last_driver: str = ""
    jetson: bool = False


@dataclass(frozen=True)
class Toolkit(Row):
    version: str
    driver: dict[str, str]


@dataclass(frozen=True)
class JetPack(Row):
    l4t: str
    version: str
    cuda: str
    cudnn: str
    tensorrt: str


@functools.cache
def table(name: str) -> Any:
    return json.loads((Path(__file__).with_name("tables") / f"{name}.json").read_text(encoding="utf-8"))


@functools.cache
def releases(rtx: bool = False) -> list[Release]:
    """Oldest first."""
    return [Release(**row) for row in table("compatibility")["rtx" if rtx else "tensorrt"]]


def releases_matching(version: str, rtx: bool = False) -> list[Release]:
    """Several for a partial version. A patch that is not listed counts as the listed one before it."""
    if not parts(version):
        return []
    near = [row for row in releases(rtx) if not differ(cut(row.version, 2), version)]
    exact = [row for row in near if not differ(row.version, version)]
    return exact or [row for row in near if before(row.version, version)][-1:]


@functools.cache
def architectures() -> list[Architecture]:
    return [Architecture(**row) for row in table("compatibility")["architectures"]]


def architecture(capability: str) -> Architecture | None:
    return next((row for row in architectures() if row.capability == capability), None)


def capability_of(gpu: str) -> str:
    """From a product name, "8.6" or "sm_86"; empty for a name that is not known."""
    text = _plain(gpu)
    numbers = r"(?:sm|cc|compute(?: cap(?:ability)?)?)? ?(\d\d?)\.(\d)|(?:sm|compute) ?(\d\d?)(\d)[af]?"
    if match := re.fullmatch(numbers, text):
        return ".".join(filter(None, match.groups()))
    if is_other_vendor(gpu):
        return ""
    if series := re.fullmatch(r"(rtx|gtx) (\d\d)(?:xx|00 series| ?series)?", text):
        text = f"{series[1]} {series[2]}60"
    # Newest first, so that "Orin Nano" is an Orin.
    rows = (row for row in reversed(architectures()) if re.search(rf"\b(?:{row.pattern})\b", text))
    return next((row.capability for row in rows), "")


def _plain(gpu: str) -> str:
    """In lower case, without the brand or a UUID, and with a space between the parts of the name."""
    text = re.sub(r"\(uuid.*|gpu-[0-9a-f-]{8,}|\((?:r|tm)\)|nvidia|geforce|[_®™-]", " ", gpu.lower())
    text = re.sub(r"\b(rtx ?pro|rtx|gtx|gt|tesla)(?=[a-z]?\d)", r"\1 ", text).replace("rtxpro", "rtx pro")
    text = re.sub(r"(?<=\d)(?=ti|super|laptop|mobile|ada|nvl|sxm|pcie)|(?<=\d{4})(?=[sm]\b)", " ", text)
    return " ".join(re.sub(r"jetson|agx|orin|xavier", r"\g<0> ", text).split())


def is_other_vendor(gpu: str) -> bool:
    words = r"\b(amd|radeon|rx ?\d{3,4}|instinct|intel|arc|iris|apple|m[1-5]|adreno|mali|tpu)\b"
    return bool(re.search(words, gpu.lower())) and not re.search("nvidia|geforce|rtx|gtx", gpu.lower())


def cards() -> list[str]:
    """Common GPUs to suggest, newest architecture first."""
    return [card for row in reversed(architectures()) for card in row.cards]


def similar_cards(gpu: str) -> list[str]:
    """Up to three common GPUs that an unknown name may stand for, the likeliest first."""
    text, names = _plain(gpu), {_plain(card): card for card in cards()}
    of_family = [row.cards[-1] for row in reversed(architectures()) if text in row.name.lower().split()]
    return of_family[:3] or [names[name] for name in difflib.get_close_matches(text, names, cutoff=0.7)]


@functools.cache
def toolkits() -> list[Toolkit]:
    return [Toolkit(**row) for row in table("compatibility")["cuda"]]


def driver_of(cuda: str, os: str) -> str:
    """The driver that came with this toolkit; empty if it is not known."""
    return next((row.driver.get(os, "") for row in toolkits() if row.version == cut(cuda, 2)), "")


def lowest_driver(cuda: str, os: str) -> str:
    """The lowest driver that runs any toolkit of this major version; empty if it is not known."""
    families = table("compatibility")["cuda_families"]
    return next((row["driver"].get(os, "") for row in families if row["version"] == major(cuda)), "")


def jetpack(l4t: str) -> JetPack | None:
    return next((JetPack(**row) for row in table("compatibility")["jetpack"] if row["l4t"] == cut(l4t, 2)), None)

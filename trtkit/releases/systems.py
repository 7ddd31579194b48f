"""Operating systems, from their names as people and /etc/os-release write them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from trtkit.releases import compatibility
from trtkit.releases.versions import differ

# To suggest. `parse` takes many more.
NAMES = (
    *("Linux", "Ubuntu 24.04", "Ubuntu 22.04", "Debian 12", "RHEL 9", "Rocky Linux 9", "Fedora"),
    *("Windows 11", "Windows 10", "WSL 2", "Docker", "Jetson", "JetPack 6", "JetPack 7", "macOS"),
)

# Distributions that install the driver alike are one family.
_FAMILIES = {
    "ubuntu": r"[klx]?ubuntu|(linux ?)?mint|focal|jammy|noble",
    "debian": r"debian|bullseye|bookworm|trixie",
    "rhel": r"rhel|red ?hat|centos|rocky|alma ?(linux)?|oracle linux",
    "amazon": r"amazon linux|amzn",
    "fedora": r"fedora",
    "other": r"arch ?(linux)?|manjaro|(open)?suse|sles|pop!? ?os|nixos|gentoo|azure linux",
}
_OLD_GLIBC = {
    ("ubuntu", "16.04"): "2.23",
    ("ubuntu", "18.04"): "2.27",
    ("debian", "9"): "2.24",
    ("rhel", "7"): "2.17",
    ("amazon", "2"): "2.26",
}
_JETSON = r"jetson|jetpack|jp|l4t|tegra"


@dataclass(frozen=True)
class OperatingSystem:
    """`os` is "linux", "windows" or "macos". `glibc` is given only where it is too old for some TensorRT."""

    os: str = "linux"
    family: str = ""
    version: str = ""
    glibc: str = ""
    wsl: bool = False
    container: bool = False
    jetson: bool = False
    l4t: str = ""


def parse(name: str) -> OperatingSystem | None:
    """From a name such as "Windows 11", "win10", "Ubuntu 22.04 on WSL2" or "JetPack 6.2"; None if it is not known."""
    text = " ".join(re.sub(r"[_-]", " ", name.lower()).split())

    def has(words: str) -> bool:
        return bool(re.search(rf"\b(?:{words})(?![a-z])", text))

    def version_after(words: str) -> str:
        match = re.search(rf"\b(?:{words})[a-z/() ]*?(?P<version>\d+(?:\.\d+)*)", text)
        return match["version"] if match else ""

    if has(r"mac ?(os ?x?|book)?|os ?x|darwin"):
        return OperatingSystem("macos")
    if re.search(r"\bwsl ?1\b", text):  # it has no GPU, so the advice for WSL 2 would mislead
        return None
    if has(_JETSON):
        l4t = version_after("l4t|jetson linux") or _l4t_of(version_after("jetpack|jp"))
        return OperatingSystem(jetson=True, l4t=l4t)
    wsl, container = has("wsl|subsystem for linux"), has("docker|podman|container")
    family = next((family for family, words in _FAMILIES.items() if has(words)), "")
    if has("win(dows)?") and not (wsl or container or family):
        return OperatingSystem("windows", version=version_after("win"))
    if not (family or wsl or container or has("linux")):
        return None
    version = version_after(_FAMILIES[family]) if family and not has(r"(linux ?)?mint") else ""
    old = (
        glibc for (kind, old), glibc in _OLD_GLIBC.items() if kind == family and version and not differ(old, version)
    )
    return OperatingSystem("linux", family, version, next(old, ""), wsl or has("win(dows)?"), container)


def _l4t_of(jetpack: str) -> str:
    """Of that JetPack, or else of the newest that it covers."""
    rows = compatibility.table("compatibility")["jetpack"] if jetpack else ()
    known = {version: row["l4t"] for row in rows for version in row["version"].split(" or ")}
    return known.get(jetpack) or next((known[item] for item in reversed(known) if not differ(item, jetpack)), "")

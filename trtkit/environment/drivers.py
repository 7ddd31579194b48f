"""How to install the NVIDIA driver that a GPU needs, on each system."""

from __future__ import annotations

import re

from trtkit.environment.setups import Setup
from trtkit.releases.versions import before, major

OPEN_MODULES = "open kernel modules"

_DOWNLOADS = "https://www.nvidia.com/drivers"
_GUIDE = "https://docs.nvidia.com/datacenter/tesla/driver-installation-guide/"
_LONG_TERM_BRANCH = 580
_FIRST_UBUNTU = "22.04"  # that has this branch
_FIRST_OPEN, _FIRST_OPEN_ONLY = "7.5", "10.0"  # Turing and Blackwell


def needs_open_modules(setup: Setup) -> bool:
    """The proprietary kernel modules do not run Grace Hopper, Blackwell or anything later."""
    if setup.os != "linux" or setup.wsl or setup.jetson or not setup.capability:
        return False
    return not before(setup.capability, _FIRST_OPEN_ONLY) or bool(re.search(r"gh[12]00|grace", setup.gpu.lower()))


def requirement(setup: Setup, version: str) -> str:
    """Such as "driver 580 or later with the open kernel modules"."""
    last = setup.architecture.last_driver if setup.architecture else ""
    versions = f"{version} or later" if not last else last if major(version) == last else f"{version} to {last}"
    return (f"driver {versions}" if version else "driver") + f" with the {OPEN_MODULES}" * needs_open_modules(setup)


def install(setup: Setup, version: str = "") -> str:
    """A sentence, and then the commands, if this system has any."""
    what = f"install {'' if version else 'the '}NVIDIA {requirement(setup, version)}"
    if setup.wsl:
        return f"{what} in Windows, not inside WSL, from {_DOWNLOADS}; then, in Windows: wsl --shutdown"
    if setup.os == "windows":
        return f"{what} from {_DOWNLOADS}"
    if setup.container:
        return f"{what} on the host, not in the container, and reboot; on Ubuntu: {_ubuntu(setup, version)}"
    if setup.family in ("", "ubuntu") and not before(setup.os_version, _FIRST_UBUNTU):
        return f"{what}, and reboot{'' if setup.family else '; on Ubuntu'}:\n{_ubuntu(setup, version)}"
    if lines := _from_nvidia(setup):
        return "\n".join([f"add NVIDIA's package repository ({_GUIDE}), {what}, and reboot:", *lines])
    return f"{what} from your distribution's packages, or as {_GUIDE} says, and reboot"


def switch_to_open(setup: Setup, version: str = "") -> str:
    """A driver's version does not say which edition it is, so one that was named may be the right one already."""
    unless = 'unless /proc/driver/nvidia/version says "Open Kernel Module", ' if setup.driver else ""
    return unless + install(setup, major(setup.driver) or version)


def _ubuntu(setup: Setup, version: str) -> str:
    if not (version or setup.capability):
        return "sudo ubuntu-drivers install"  # it chooses by the GPU that it finds
    last = setup.architecture.last_driver if setup.architecture else ""
    branch = last or max(int(major(version) or 0), _LONG_TERM_BRANCH)
    return f"sudo ubuntu-drivers install nvidia:{branch}" + ("" if before(setup.capability, _FIRST_OPEN) else "-open")


def _from_nvidia(setup: Setup) -> list[str]:
    """Older GPUs need the proprietary modules, and a pin to the last branch that has them."""
    last = setup.architecture.last_driver if setup.architecture else ""
    if last and last != str(_LONG_TERM_BRANCH):
        return []
    if setup.family == "debian":
        pinned = [f"sudo apt install nvidia-driver-pinning-{last}", "sudo apt install cuda-drivers"]
        return pinned if last else ["sudo apt install nvidia-open"]
    release = major(setup.os_version)
    if (setup.family, release) in (("rhel", "8"), ("rhel", "9"), ("rhel", ""), ("amazon", "2023"), ("amazon", "")):
        stream, package = (f"{last}-dkms", "cuda-drivers") if last else ("open-dkms", "nvidia-open")
        return [f"sudo dnf module enable nvidia-driver:{stream}", f"sudo dnf install {package}"]
    without_streams = setup.family == "fedora" or (setup.family == "rhel" and before("9", release))
    return ["sudo dnf install nvidia-open"] if without_streams and not last else []

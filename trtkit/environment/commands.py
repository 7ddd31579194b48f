"""Shell commands for the examined machine. Names and paths in them are quoted for its shell."""

from __future__ import annotations

import re
import shlex

from trtkit.environment.setups import Setup
from trtkit.releases.versions import major


def quoted(setup: Setup, word: str) -> str:
    if setup.os == "windows":
        return word if re.fullmatch(r"[\w.:\\/~-]+", word) else '"' + re.sub(r'["%$`]', "", word) + '"'
    if word.startswith("~/"):
        return "~/" + shlex.quote(word[2:])
    return f'"{word}"' if re.fullmatch(r"[\w.-]+[=<>][\w.*<>=,]+", word) else shlex.quote(word)


def pip(setup: Setup, *words: str) -> str:
    python = quoted(setup, setup.executable)
    if setup.os == "windows" and python != setup.executable:  # PowerShell would only print a quoted path
        python = "python"
    return " ".join([python, "-m", "pip", *(quoted(setup, word) for word in words)])


def reinstall(setup: Setup, *requirements: str) -> str:
    return pip(setup, "install", "--force-reinstall", "--no-cache-dir", *requirements)


def add_to_path(setup: Setup, folder: str) -> str:
    if setup.os == "windows":
        return "$env:PATH = '" + folder.replace("'", "''") + ";' + $env:PATH"
    return f"export LD_LIBRARY_PATH={quoted(setup, folder)}:$LD_LIBRARY_PATH"


def rename(setup: Setup, path: str, new: str) -> str:
    return f"{'move' if setup.os == 'windows' else 'mv -i'} {quoted(setup, path)} {quoted(setup, new)}"


def update_driver(setup: Setup, version: str = "") -> str:
    what = f"NVIDIA driver {version} or later" if version else "the NVIDIA driver"
    if setup.wsl:
        return f"install {what} in Windows, not inside WSL, from https://www.nvidia.com/drivers; then: wsl --shutdown"
    if setup.os == "windows":
        return f"install {what} from https://www.nvidia.com/drivers"
    branch = f" nvidia:{max(int(major(version)), 580)}" if version else ""
    where = " on the host, not in the container" if setup.container else ""
    return f"install {what}{where}, and reboot; on Ubuntu:\nsudo ubuntu-drivers install{branch}"


def new_python(version: str) -> str:
    return f"conda create -n tensorrt python={version}"


def split(path: str) -> tuple[str, str]:
    """A path's folder, with its last separator, and its name. The path may come from another system."""
    index = max(path.rfind("/"), path.rfind("\\")) + 1
    return path[:index], path[index:]

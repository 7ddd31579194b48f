"""A trtexec command for the installed TensorRT, and the `trtkit.build` call that does the same."""

from __future__ import annotations

import contextlib
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from trtkit.findings import Finding, Report, note
from trtkit.logs import trtexec
from trtkit.logs.trtexec.migration import SHAPE_FLAGS, Option, mebibytes, shapes
from trtkit.releases import flavours
from trtkit.releases.trtexec_flags import NEWEST, parse_version
from trtkit.releases.versions import cut

_PLUGIN_FLAGS = ("plugins", "staticPlugins", "dynamicPlugins")
# These change what trtexec measures or prints, or nothing at all, and leave the engine as it is.
_NOT_ABOUT_THE_ENGINE = re.compile(
    r"dump.*|export.*|verbose|explicitBatch|buildOnly|skipInference|warmUp|duration|iterations|avgRuns|percentile"
    r"|threads|streams|infStreams|(use|no)(SpinWait|CudaGraph)|.*DataTransfers|separateProfileRun|loadInputs|profile"
)


def review(command: str, target: str | None) -> Report:
    version, origin = (target, "as asked") if target is not None else _installed()
    rewritten = trtexec.rewrite(command, version)
    if parse_version(version) > parse_version(NEWEST):
        origin += f"; untested, since flags are known up to {NEWEST}"
    message = f"the command for TensorRT {version} ({origin})"
    command_note = note("trtexec-command", message, help=rewritten.command)
    calls = list(_equivalent(rewritten.options))
    if unexpanded := [text for text in rewritten.expansions if any(text in call.help for call in calls)]:
        evidence = f"Python does not expand {', '.join(unexpanded)}: write the value in its place"
        calls = [replace(call, evidence=evidence) for call in calls]
    return Report([*rewritten.findings, command_note, *calls])


def _installed() -> tuple[str, str]:
    """trtexec's own version counts first: pip installs none, so it often differs from the Python package's."""
    if program := shutil.which("trtexec"):
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            banner = subprocess.run([program, "--help"], capture_output=True, timeout=10, stdin=subprocess.DEVNULL)
            if version := trtexec.version_in(banner.stdout.decode(errors="replace")):
                return version, "the trtexec on PATH"
    if version := flavours.installed_version():
        return cut(version, 2), "the installed Python package"
    return NEWEST, "the newest known, as no mainline TensorRT was found; name another as the target"


def _equivalent(options: list[Option]) -> Iterator[Finding]:
    remaining = dict(options)
    if "onnx" not in remaining:
        if engine := remaining.get("loadEngine"):
            yield note("trtkit-call", "the same with trtkit", help=f"trtkit.benchmark({engine!r})")
        return
    paths = [remaining.pop(name) for name in ("onnx", "saveEngine") if name in remaining]
    settings: dict[str, Any] = {}
    if remaining.keys() & {"fp16", "best"}:
        settings["precision"] = "fp16"
        remaining.pop("fp16", None)
    if profiles := _profiles(options):
        settings["shapes"] = profiles[0] if len(profiles) == 1 else profiles
        remaining = {name: value for name, value in remaining.items() if name not in SHAPE_FLAGS}
    pool = re.fullmatch(r"workspace:([\d.]+)", remaining.get("memPoolSize") or "")
    if size := mebibytes(pool[1] if pool else remaining.get("workspace") or ""):
        settings["workspace"] = f"{size:.6f}".rstrip("0").rstrip(".") + "MiB"
        remaining.pop("memPoolSize" if pool else "workspace")
    if remaining.get("builderOptimizationLevel") in tuple("012345"):
        settings["optimization_level"] = int(remaining.pop("builderOptimizationLevel") or 0)
    if plugins := [value for name, value in options if name in _PLUGIN_FLAGS]:
        settings["plugins"] = plugins
    if "timingCacheFile" in remaining:
        settings["timing_cache"] = remaining.pop("timingCacheFile")
    arguments = [*map(repr, paths), *(f"{name}={value!r}" for name, value in settings.items())]
    lost = [
        f"--{name}" for name in remaining if name not in _PLUGIN_FLAGS and not _NOT_ABOUT_THE_ENGINE.fullmatch(name)
    ]
    message = "the same build with trtkit" + (f", except for {', '.join(lost)}" if lost else "")
    yield note("trtkit-call", message, help=f"trtkit.build({', '.join(arguments)})")


def _profiles(options: list[Option]) -> list[dict[str, Any]]:
    """Each `--profile` starts another. As in trtexec, `--shapes` counts only where no range is given."""
    groups: list[dict[str, dict[str, tuple[int, ...]]]] = [{}]
    for name, value in options:
        if name == "profile":
            groups.append({})
        elif name in SHAPE_FLAGS:
            groups[-1][name] = shapes(value) or {}
    profiles = []
    for group in groups:
        low, opt, high, single = (group.get(name, {}) for name in SHAPE_FLAGS)
        if low.keys() != high.keys() or low.keys() - opt.keys():
            return []
        profile = {name: (low[name], shape, high[name]) if name in low else shape for name, shape in opt.items()}
        if profile or (single and len(groups) == 1):
            profiles.append(profile or dict(single))
    return profiles

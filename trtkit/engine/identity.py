"""Which TensorRT, platform and GPU a build would use."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from typing import Any

from trtkit.cuda import driver
from trtkit.engine import api
from trtkit.files import PathLike
from trtkit.findings import failure
from trtkit.isolation import process
from trtkit.isolation.job import stage
from trtkit.releases.flavours import BUILDERS


def identify(flavour: str | None = None, python: PathLike | None = None, timeout: float | None = 120) -> dict[str, Any]:
    """Found in a child process. With the model and the options, this decides whether an engine can be reused."""
    if flavour not in (None, *BUILDERS):
        raise failure("invalid-argument", f"flavour must be one of {', '.join(BUILDERS)}, not {flavour!r}")
    arguments = {"flavours": [flavour] if flavour else BUILDERS}
    outcome = process.run("trtkit.engine.identity:probe", arguments, timeout=timeout, python=python)
    return dict(outcome.require("TensorRT"))


def probe(flavours: Sequence[str]) -> dict[str, Any]:
    stage("import")
    trt, gpu = api.find(flavours), driver.find_gpu()
    if trt.needs_gpu_to_build and gpu is None:
        raise failure(
            "no-gpu",
            f"{trt.title} needs a GPU to build, and none is usable",
            help='build on the machine that will run the engine, or use TensorRT-RTX, with flavour="rtx"',
        )
    return {
        "flavour": trt.flavour,
        "tensorrt": trt.version,
        "platform": f"{platform.system()}-{platform.machine()}",
        "gpu": gpu.to_dict() if gpu else {},
    }

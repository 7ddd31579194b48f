"""Which Triton container has the TensorRT that an engine needs."""

from __future__ import annotations

from trtkit.findings import Finding, warning
from trtkit.releases.triton import FIRST_WITH_DATA_DEPENDENT_OUTPUTS, RELEASES, release_for
from trtkit.releases.versions import parts
from trtkit.shipping.engine_info import EngineInfo


def image(release: str) -> str:
    return f"nvcr.io/nvidia/tritonserver:{release}-py3"


def container_for(info: EngineInfo) -> tuple[str | None, list[Finding]]:
    release, own = release_for(info.version), parts(info.version)
    newest = max(RELEASES)
    nearest = next((release for release, held in RELEASES.items() if parts(held)[:3] >= own[:3]), newest)
    fixed = not info.value_ranges[0] and not any(spec.dynamic for spec in info.inputs.values())
    if info.plan.flavour == "rtx":
        message = f"Triton's containers hold mainline TensorRT, which cannot load {info.built_by} engines"
        nearest = newest
    elif info.record and not info.record.platform.startswith("Linux"):
        message = f"the engine was built on {info.record.platform}, and Triton's containers are Linux"
    elif release is None:
        message = f"no Triton container up to {newest} is known to hold {info.built_by}, which this engine needs"
    elif release < FIRST_WITH_DATA_DEPENDENT_OUTPUTS and fixed and any(s.dynamic for s in info.outputs.values()):
        message = f"the size of an output depends on the data, which Triton {release} cannot serve"
        nearest = min(release for release in RELEASES if release >= FIRST_WITH_DATA_DEPENDENT_OUTPUTS)
    else:
        return image(release), []
    advice = (
        f"build the engine again on Linux with TensorRT {RELEASES[nearest]}, "
        f"as in nvcr.io/nvidia/tensorrt:{nearest}-py3, and serve it with {image(nearest)}"
    )
    return None, [warning("triton-no-container", message, help=advice)]

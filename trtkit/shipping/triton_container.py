"""Which Triton container has the TensorRT that an engine needs."""

from __future__ import annotations

from trtkit.findings import Finding, warning
from trtkit.shipping.engine_info import Cargo, version_numbers

# The TensorRT in nvcr.io/nvidia/tritonserver:RELEASE-py3, oldest first; one release for each version.
RELEASES = {
    "22.11": "8.5.1",
    "23.01": "8.5.2.2",
    "23.03": "8.5.3",
    "24.01": "8.6.1.6",
    "24.04": "8.6.3",
    "24.05": "10.0.1.6",
    "24.06": "10.1.0",
    "24.07": "10.2.0.19",
    "24.08": "10.3.0.26",
    "24.09": "10.4.0.26",
    "24.10": "10.5.0.18",
    "24.11": "10.6.0",
    "24.12": "10.7.0.23",
    "25.01": "10.8.0.43",
    "25.03": "10.9.0.34",
    "25.05": "10.10.0.31",
    "25.06": "10.11.0.33",
    "25.08": "10.13.2.6",
    "25.10": "10.13.3.9",
    "25.12": "10.14.1.48",
    "26.02": "10.15.1",
    "26.03": "10.16.0.72",
    "26.05": "10.16.1.11",
    "26.06": "11.0.0.114",
    "26.07": "11.1.0.106",
    "26.08": "11.2.1.2",
}
_FIRST_WITH_DATA_DEPENDENT_OUTPUTS = "23.09"


def image(release: str) -> str:
    return f"nvcr.io/nvidia/tritonserver:{release}-py3"


def release_for(version: str) -> str | None:
    """An engine loads only in the very version that built it."""
    own = version_numbers(version)
    for release, held in RELEASES.items():
        if len(own) >= 3 and all(a == b for a, b in zip(own, version_numbers(held), strict=False)):
            return release
    return None


def container_for(cargo: Cargo) -> tuple[str | None, list[Finding]]:
    release, own = release_for(cargo.version), version_numbers(cargo.version)
    newest = max(RELEASES)
    nearest = next((release for release, held in RELEASES.items() if version_numbers(held)[:3] >= own[:3]), newest)
    fixed = not cargo.value_ranges[0] and not any(spec.dynamic for spec in cargo.inputs.values())
    if cargo.plan.flavour == "rtx":
        message, nearest = (
            f"Triton's containers hold mainline TensorRT, which cannot load {cargo.built_by} engines",
            newest,
        )
    elif cargo.record and not cargo.record.platform.startswith("Linux"):
        message = f"the engine was built on {cargo.record.platform}, and Triton's containers are Linux"
    elif release is None:
        message = f"no Triton container up to {newest} is known to hold {cargo.built_by}, which this engine needs"
    elif release < _FIRST_WITH_DATA_DEPENDENT_OUTPUTS and fixed and any(s.dynamic for s in cargo.outputs.values()):
        message = f"the size of an output depends on the data, which Triton {release} cannot serve"
        nearest = min(release for release in RELEASES if release >= _FIRST_WITH_DATA_DEPENDENT_OUTPUTS)
    else:
        return image(release), []
    advice = (
        f"build the engine again on Linux with TensorRT {RELEASES[nearest]}, "
        f"as in nvcr.io/nvidia/tensorrt:{nearest}-py3, and serve it with {image(nearest)}"
    )
    return None, [warning("triton-no-container", message, help=advice)]

"""Which TensorRT each Triton container has."""

from __future__ import annotations

from trtkit.releases.versions import differ, parts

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
FIRST_WITH_DATA_DEPENDENT_OUTPUTS = "23.09"


def release_for(version: str) -> str | None:
    """The Triton release that has exactly this TensorRT, since an engine loads in no other."""
    exact = len(parts(version)) >= 3
    return next((release for release, tensorrt in RELEASES.items() if exact and not differ(version, tensorrt)), None)

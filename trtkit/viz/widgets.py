"""The widgets: thresholds, shapes and versions to try out by hand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from trtkit.environment import setups
from trtkit.environment.doctor import doctor
from trtkit.environment.result import Checkup
from trtkit.releases import compatibility
from trtkit.releases.versions import cut
from trtkit.render.picture import Picture
from trtkit.vision.detect.detector import Detector
from trtkit.vision.detect.result import Detections
from trtkit.vision.images import as_frame
from trtkit.vision.segment.segmenter import Segmenter
from trtkit.viz import arguments, overlays
from trtkit.viz.controls import Entry, Slider, Widget
from trtkit.viz.shapes import ranges_of, shape_profiles

_GPUS = ("GTX 1080", "T4", "RTX 2080", "A100", "RTX 3090", "Orin", "L4", "RTX 4090", "H100", "B200", "RTX 5090")


def detection_widget(
    detector: Detector, image: Any, *, confidence: float = 0.25, iou: float = 0.7, truth: Detections | None = None
) -> Widget:
    """Sliders for `confidence` and `iou`, around `detections`. The detector must stay open.

    A head that needs no NMS gets no slider for `iou`, which would change nothing.
    """
    frame = as_frame(image, arguments.instance(detector, Detector, "a `Detector`").channels)
    controls = {"confidence": Slider(confidence, 0, 1, 0.01), "iou": Slider(iou, 0, 1, 0.01)}
    if detector.layout.name == "nms-free":
        del controls["iou"]

    def draw(**limits: float) -> Picture:
        title = ", ".join(f"{name.replace('iou', 'IoU')} {value:g}" for name, value in limits.items())
        return overlays.detections(frame, detector(frame, **limits), truth=truth, title=title)

    return Widget(draw, controls)


def mask_widget(segmenter: Segmenter, image: Any, *, threshold: float | None = None, truth: Any = None) -> Widget:
    """Sliders for `threshold` and `opacity`, around `masks`. The segmenter must stay open.

    A model with several output channels gets no slider for `threshold`, since each pixel takes its best class.
    """
    frame = as_frame(image, arguments.instance(segmenter, Segmenter, "a `Segmenter`").channels)
    start = segmenter.threshold if threshold is None else threshold
    controls = {"threshold": Slider(start, 0, 1, 0.01), "opacity": Slider(0.5, 0, 1, 0.05)}
    if segmenter.classes > 1:
        del controls["threshold"]

    def draw(opacity: float, threshold: float | None = None) -> Picture:
        found = segmenter(frame, threshold=threshold, overlay=False)
        title = "" if threshold is None else f"threshold {threshold:g}"
        return overlays.masks(frame, found, truth=truth, opacity=opacity, title=title)

    return Widget(draw, controls)


def shape_widget(shapes: Any, shape: Sequence[int] | None = None, *, name: str | None = None) -> Widget:
    """A slider for each axis that can vary, named `axis0` and so on, around `shape_profiles`. It needs no GPU."""
    name, ranges = ranges_of(shapes, name)
    start, listed = ranges[0].opt if shape is None else shape, [{name: limits} for limits in ranges]
    shape_profiles(listed, start)
    controls = {}
    for axis, size in enumerate(start):
        sizes = {size, *(row[axis] for limits in ranges for row in limits)}
        if len(sizes) > 1:
            controls[f"axis{axis}"] = Slider(size, min(1, *sizes), max(sizes) + max(sizes) // 4 + 1)

    def draw(**sizes: int) -> Picture:
        return shape_profiles(listed, [sizes.get(f"axis{axis}", size) for axis, size in enumerate(start)])

    return Widget(draw, controls)


def install_widget(
    *,
    gpu: str = "RTX 4090",
    driver: str = "",
    cuda: str = "",
    cudnn: str = "",
    tensorrt: str = "",
    python: str = "",
    os: str = "linux",
) -> Widget:
    """Fields for a planned installation, around `doctor`. An empty field is left open; this machine is not examined."""
    toolkits = compatibility.toolkits()[::-1]
    releases = [cut(row.version, 2) for row in compatibility.releases()[::-1]]
    releases += [f"rtx-{cut(row.version, 2)}" for row in compatibility.releases(rtx=True)[::-1]]
    fields = {
        "gpu": (gpu, _GPUS),
        "driver": (driver, [cut(row.driver["linux"], 1) for row in toolkits if "linux" in row.driver]),
        "cuda": (cuda, [row.version for row in toolkits]),
        "cudnn": (cudnn, [row.cudnn for row in compatibility.releases()[::-1] if row.cudnn]),
        "tensorrt": (tensorrt, releases),
        "python": (python, [f"3.{minor}" for minor in range(14, 7, -1)]),
        "os": (os, setups.SYSTEMS),
    }
    controls = {
        name: Entry(arguments.instance(value, str, f"{name} as a string"), list(dict.fromkeys(suggestions)))
        for name, (value, suggestions) in fields.items()
    }

    def plan(**texts: str) -> Checkup:
        chosen: dict[str, Any] = {name: text for name, text in texts.items() if str(text).strip()}
        return doctor(**{"os": "linux", **chosen})

    return Widget(plan, controls)

"""The widgets: thresholds, shapes and versions to try out by hand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from trtkit.environment.doctor import doctor
from trtkit.environment.result import Checkup
from trtkit.releases import compatibility, systems
from trtkit.releases.versions import cut
from trtkit.render.picture import Picture
from trtkit.vision.detect.detector import Detector
from trtkit.vision.detect.result import Detections
from trtkit.vision.images import as_frame
from trtkit.vision.segment.segmenter import Segmenter
from trtkit.viz import arguments, overlays
from trtkit.viz.controls import Entry, Slider, Widget
from trtkit.viz.shapes import ranges_of, shape_profiles


def detection_widget(
    detector: Detector, image: Any, *, confidence: float = 0.25, iou: float = 0.7, truth: Detections | None = None
) -> Widget:
    """Sliders for a detector's thresholds, around `detections`.

    Args:
        detector: a `Detector`, which must stay open.
        image: a BGR array, a PIL image or a path.
        confidence: where the slider for the lowest score starts.
        iou: where the slider for the IoU threshold of NMS starts.
        truth: the ground truth, whose boxes are dashed.

    Returns:
        A `Widget` with `confidence` and `iou`. A head that needs no NMS has no `iou`, which would change nothing.

    Raises:
        TrtkitError: `detector` is not an open `Detector`, the image cannot be read, or a threshold is out of range.

    Example:
        >>> import trtkit
        >>> from trtkit.examples import scenes
        >>> detector = trtkit.Detector(scenes.digit_yolo())
        >>> trtkit.viz.detection_widget(detector, scenes.digit_scene()[0])
        <Widget: confidence=0.25, iou=0.7>
    """
    frame = as_frame(image, arguments.instance(detector, Detector, "a `Detector`").channels)
    controls = {"confidence": Slider(confidence, 0, 1, 0.01), "iou": Slider(iou, 0, 1, 0.01)}
    if not detector.layout.needs_nms:
        del controls["iou"]

    def draw(**limits: float) -> Picture:
        title = ", ".join(f"{name.replace('iou', 'IoU')} {value:g}" for name, value in limits.items())
        return overlays.detections(frame, detector(frame, **limits), truth=truth, title=title)

    return Widget(draw, controls)


def mask_widget(segmenter: Segmenter, image: Any, *, threshold: float | None = None, truth: Any = None) -> Widget:
    """Sliders for a segmenter's threshold and the mask's opacity, around `masks`.

    Args:
        segmenter: a `Segmenter`, which must stay open.
        image: a BGR array, a PIL image or a path.
        threshold: where its slider starts; by default the segmenter's own.
        truth: the ground truth, as `masks` takes it.

    Returns:
        A `Widget` with `threshold` and `opacity`. A model with several output channels has no `threshold`, since each
        pixel takes its best class.

    Raises:
        TrtkitError: `segmenter` is not an open `Segmenter`, the image cannot be read, or `truth` does not fit it.

    Example:
        >>> import trtkit
        >>> segmenter = trtkit.Segmenter(trtkit.examples.unet_model())
        >>> trtkit.viz.mask_widget(segmenter, trtkit.examples.nuclei()[0][:96, :96])
        <Widget: threshold=0.5, opacity=0.5>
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
    """Sliders for an input's shape, around `shape_profiles`. It needs no GPU.

    Args:
        shapes: what `build` takes as `shapes`, an engine that trtkit built, or a loaded engine.
        shape: where the sliders start; by default the first profile's optimal shape.
        name: the input; by default the first.

    Returns:
        A `Widget` with a slider for each axis that can vary, named `axis0` and so on.

    Raises:
        TrtkitError: there is no valid profile, no input is called `name`, or `shape` has the wrong rank or a
            negative size.

    Example:
        >>> from trtkit import viz
        >>> shapes = {"x": ((1, 3), (4, 3), (8, 3))}
        >>> viz.shape_widget(shapes)
        <Widget: axis0=4>
    """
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
    """Text fields for a planned installation, around `doctor`. This machine is not examined.

    Each argument is a field's first value. An empty field stands for any version.

    Args:
        gpu: the GPU's name.
        driver: the NVIDIA driver's version.
        cuda: the CUDA Toolkit's version.
        cudnn: cuDNN's version.
        tensorrt: TensorRT's version.
        python: Python's version.
        os: the operating system.

    Returns:
        A `Widget` that shows `doctor`'s report.

    Raises:
        TrtkitError: an argument is not a string, or is not a value that `doctor` accepts.

    Example:
        >>> from trtkit import viz
        >>> widget = viz.install_widget(tensorrt="10.8")
        >>> widget.static(gpu="GTX 1080").ok
        False
    """
    toolkits = compatibility.toolkits()[::-1]
    releases = [cut(row.version, 2) for row in compatibility.releases()[::-1]]
    releases += [f"rtx-{cut(row.version, 2)}" for row in compatibility.releases(rtx=True)[::-1]]
    fields = {
        "gpu": (gpu, compatibility.cards()),
        "driver": (driver, [cut(row.driver["linux"], 1) for row in toolkits if "linux" in row.driver]),
        "cuda": (cuda, [row.version for row in toolkits]),
        "cudnn": (cudnn, [row.cudnn for row in compatibility.releases()[::-1] if row.cudnn]),
        "tensorrt": (tensorrt, releases),
        "python": (python, [f"3.{minor}" for minor in range(14, 7, -1)]),
        "os": (os, systems.NAMES),
    }
    controls = {
        name: Entry(arguments.instance(value, str, f"{name} as a string"), list(dict.fromkeys(suggestions)))
        for name, (value, suggestions) in fields.items()
    }

    def plan(**texts: str) -> Checkup:
        chosen: dict[str, Any] = {name: text for name, text in texts.items() if str(text).strip()}
        return doctor(**{"os": "linux", **chosen})

    return Widget(plan, controls)

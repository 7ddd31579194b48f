"""`Detector`: images in; boxes out, with any masks, keypoints or angles."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from trtkit.engine.pool import ObjectPool
from trtkit.engine.runner import Runner
from trtkit.engine.trt_runner import TrtRunner
from trtkit.findings import failure
from trtkit.graph.outputs.boxes import Selection
from trtkit.graph.outputs.layout_table import QUERY_LAYOUTS, Layout
from trtkit.graph.outputs.layouts import recognise
from trtkit.graph.recipe import PerChannel, Recipe
from trtkit.vision.detect.postprocess import Decoder, detect_on_host
from trtkit.vision.detect.result import Detections
from trtkit.vision.images import Frame, as_frame
from trtkit.vision.inputs import ImageInput
from trtkit.vision.lanes import LaneMaker
from trtkit.vision.pipeline import Pipeline, finisher
from trtkit.vision.preprocess import PADDING, stretch
from trtkit.vision.showing import Results
from trtkit.vision.sources import OnError

if TYPE_CHECKING:
    from trtkit.graph.source import Model

DEFAULT_SIZE = 640

_UNKNOWN = "yolo-layout-unknown"


class Detector(Pipeline):
    """A YOLO or DETR model with its pre- and post-processing: on the GPU for an engine, in NumPy for an ONNX model.

    It gives boxes, with the masks, keypoints or angles of a head that has them. Any number of threads may use it.

    Args:
        model: an engine, an ONNX model, or a `Runner`, which then stays open when the detector closes.
        confidence: keep boxes that score above this.
        iou: the NMS threshold. Of two boxes that overlap by more, the worse is dropped. NMS-free heads ignore it.
        max_detections: the maximum number of boxes for one image.
        classes: keep only these, given by name or number.
        agnostic: let boxes of different classes suppress each other.
        multi_label: let one box count for each class that passes, as accuracy evaluations do.
        names: class names, for a model that does not carry them.
        layout: "raw", "raw-transposed", "objectness", "nms-free", "boxes-scores", "rt-detr", "rt-detr-scores",
            "detr", "detr-sigmoid" or "efficient-nms", if it cannot be recognised.
        head: "boxes", "masks", "pose" or "obb", likewise. The attribute of this name says which it is.
        size: the network's input, as a side or (height, width), for a model with dynamic axes.
        mean, std, scale: each channel becomes `(pixel * scale - mean) / std`. `mean` and `std` are a number, or one
            each for red, green and blue. By default the model's recipe, or else 0, 1 and 1/255.
        resize: "letterbox", "stretch" or "crop". By default the model's recipe, or else "letterbox", and for a
            DETR "stretch".
        channel_order: "rgb" or "bgr", as the model takes them.
        recipe: a `Recipe` to lay over the model's own, for its other settings.
        channels: the channel order of arrays: "bgr", as OpenCV gives, or "rgb".
        device: the GPU's index.

    Raises:
        TrtkitError: `yolo-layout-unknown` if the model is not a detector, `yolo-layout-ambiguous` if it needs
            `layout`, `head` or `names`, `invalid-argument` for a bad setting, or any error of `load`.

    Example:
        >>> import trtkit
        >>> from trtkit.examples import scenes
        >>> image, truth = scenes.digit_scene()
        >>> with trtkit.Detector(scenes.digit_yolo()) as detector:
        ...     detections = detector(image)
        >>> detections.boxes.shape
        (4, 4)
    """

    input: ImageInput
    steps = "letterbox, the model, decoding and NMS"

    def __init__(
        self,
        model: Model | Runner,
        *,
        confidence: float = 0.25,
        iou: float = 0.7,
        max_detections: int = 300,
        classes: Iterable[int | str] | None = None,
        agnostic: bool = False,
        multi_label: bool = False,
        names: Sequence[str] | None = None,
        layout: str | None = None,
        head: str | None = None,
        size: int | Sequence[int] | None = None,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
        resize: str | None = None,
        channel_order: str | None = None,
        scale: float | None = None,
        recipe: Recipe | None = None,
        channels: str = "bgr",
        device: int = 0,
    ) -> None:
        selection = Selection(confidence, iou, max_detections, None, agnostic, multi_label)
        given = Recipe(mean=mean, std=std, resize=resize, channel_order=channel_order, scale=scale).over(recipe)
        with self._opening(model, names, channels, device) as runner:
            image_input = functools.partial(ImageInput, runner, channels=(3,), code=_UNKNOWN, with_mask=True)
            self.input = image_input(given, resize="letterbox")
            self.layout = self._probe(size, layout, head)
            self.head = self.layout.head
            chosen = given.resize or runner.metadata.get("preprocessing", {}).get("resize")
            if self.layout.name in QUERY_LAYOUTS and not chosen and self.recipe.resize == "letterbox":
                self.input = image_input(Recipe(resize="stretch", origin="the kind of head").over(given))
            self.steps = self._steps()
            self.selection = dataclasses.replace(selection, classes=self._class_numbers(classes))
            on_host = functools.partial(detect_on_host, self.layout, self.size, self.names)
            on_gpu = functools.partial(
                Decoder, layout=self.layout, selection=self.selection, size=self.size, names=self.names
            )
            self._lanes = ObjectPool(runner.name, LaneMaker(runner, self.input, self.size, on_host, on_gpu, _UNKNOWN))

    def _probe(self, size: int | Sequence[int] | None, layout: str | None, head: str | None) -> Layout:
        """Choose the input size, and recognise the output layout from one run on a blank image."""
        runner = self.runner
        self.size = self.input.size(size, DEFAULT_SIZE)
        self._batches = self.input.batch_sizes(self.size)
        blank = np.full(self.input.shape(self.size), PADDING / 255, self.input.dtype)
        mask = self.input.mask_feed([stretch(self.size, self.size)] * len(blank), self.size)
        outputs = runner.run({self.input.name: blank, **mask})
        found = recognise(outputs, self.size, runner.metadata | {"names": self.names}, layout, head)
        if not found.labelled:
            self._check_names(found.classes, "pass the right `names`, or `layout`")
        kinds = {name: outputs[name].dtype.name for name in (*found.outputs, found.prototypes) if name}
        whole = {name for name in (found.labels, found.count) if name and outputs[name].dtype.kind == "i"}
        floats = {kind for name, kind in kinds.items() if name not in whole}
        too_wide = isinstance(runner, TrtRunner) and any(kinds[name] != "int32" for name in whole)
        if floats not in ({"float32"}, {"float16"}) or too_wide:
            message = "boxes and scores must both be float32 or both float16"
            message += ", as must prototypes, and whole numbers int32" if whole or found.prototypes else ""
            raise failure("unsupported-dtype", message, evidence=str(kinds))
        return found

    def _steps(self) -> str:
        steps = [self.recipe.resize, "the model", "decoding"]
        steps += ["NMS"] * self.layout.needs_nms + ["masks"] * (self.head == "masks")
        return f"{', '.join(map(str, steps[:-1]))} and {steps[-1]}"

    def _class_numbers(self, classes: Iterable[int | str] | None) -> tuple[int, ...] | None:
        if classes is None:
            return None
        count = len(self.names) or (1 << 16 if self.layout.labelled else self.layout.classes)
        numbers = []
        for item in [classes] if isinstance(classes, str | int) else classes:
            number = int(item) if str(item).isdecimal() else -1
            if item in self.names:
                number = self.names.index(str(item))
            if not 0 <= number < count:
                raise failure("invalid-argument", f"the model has no class {item!r}", evidence=", ".join(self.names))
            numbers.append(number)
        return tuple(numbers)

    def __call__(self, image: Any, *, confidence: float | None = None, iou: float | None = None) -> Detections:
        """Detect objects in one image.

        Args:
            image: a path, a PIL image, or an array on the host or the GPU.
            confidence, iou: override the detector's thresholds, for this call.

        Returns:
            The boxes in the image's own pixels, best score first.
        """
        return self._run(as_frame(image, self.channels), self._batches[0], self._thresholds(confidence, iou))

    def batch(
        self, images: Iterable[Any], *, confidence: float | None = None, iou: float | None = None
    ) -> list[Detections]:
        """Detect in images of any sizes, in batches as large as the model takes.

        Args:
            images: paths, PIL images or arrays.
            confidence, iou: override the detector's thresholds, for this call.

        Returns:
            One `Detections` for each image, in order. In a notebook the list shows the first as small pictures.
        """
        count = len(images) if isinstance(images, Sequence | np.ndarray) else self._batches[-1]
        return Results(self.stream(images, confidence=confidence, iou=iou, batch=max(count, 1)))

    def stream(
        self,
        source: Any,
        *,
        confidence: float | None = None,
        iou: float | None = None,
        lanes: int = 6,
        batch: int | None = None,
        keep_images: bool = False,
        on_error: OnError = None,
        interleave: bool = False,
        decoder: str = "auto",
    ) -> Iterator[Detections]:
        """Detect in folders, videos, live sources or an iterable of images, yielding results in order.

        Args:
            source: a folder, a video file, a camera's number, a URL, an image, or an iterable of these.
            confidence, iou: override the detector's thresholds, for this call.
            lanes: the most batches in flight on the GPU. Results lag the source by up to that many.
            batch: images for each run, rounded to a size that the model takes. By default an engine's largest up to
                32, unless the source is live or a slow iterator.
            keep_images: put a copy of each image in its result.
            on_error: called with the error for an unreadable image, which is then skipped. By default it is raised.
            interleave: read a list's videos at once and mix their results. Cameras and URLs are always read so.
            decoder: "auto" decodes video, and 100 MB of JPEG files or more, on the GPU if a `codecs` extra is there.
                "gpu" does so for any amount and raises without it, and "cpu" never does.

        Returns:
            An iterator with one `Detections` for each image.
        """
        return self._stream(
            "detect",
            source,
            self._thresholds(confidence, iou),
            self._batches,
            lanes=lanes,
            batch=batch,
            interleave=interleave,
            decoder=decoder,
            on_error=on_error,
            finish=_keeping_image if keep_images else None,
        )

    def timings(self, image: Any) -> Generator[float, None, None]:
        return self._timings(as_frame(image, self.channels), self._batches[0], self.selection)

    def _thresholds(self, confidence: float | None, iou: float | None) -> Selection:
        if confidence is None and iou is None:
            return self.selection
        confidence = self.selection.confidence if confidence is None else confidence
        iou = self.selection.iou if iou is None else iou
        return dataclasses.replace(self.selection, confidence=confidence, iou=iou)

    def __repr__(self) -> str:
        head = f"{self.layout.name} head" + ("" if self.head == "boxes" else f" with {self.head}")
        return f"<Detector {self.runner.name}, {head}, {self.size[0]}x{self.size[1]}, {self.backend}>"


def _keeping_image(frame: Frame) -> Callable[[Detections], Detections]:
    image, tell_origin = np.array(frame.bgr()), finisher(frame, backdrop=False)

    def finish(result: Detections) -> Detections:
        result.image = image
        return tell_origin(result)

    return finish

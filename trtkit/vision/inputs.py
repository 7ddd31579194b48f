"""A model's image input: the sizes and batches that it takes, and the tensors that images become."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from trtkit.engine.profiles import ShapeRange
from trtkit.engine.runner import Runner
from trtkit.findings import Finding, failure, warning
from trtkit.graph import recipe_lookup
from trtkit.graph.recipe import GIVEN, Recipe
from trtkit.graph.tensors import Shape, TensorSpec
from trtkit.vision.images import Frame
from trtkit.vision.preprocess import PADDING, Placement, Scaling, as_size, fit, to_tensor

if TYPE_CHECKING:
    from trtkit.graph.source import Source

_MAX_HOST_BATCH = 8
_MASK = "pixel_mask"  # of DETR and its relatives: 1 where the input holds the image
_DEFAULTS = Recipe(
    interpolation="opencv", channel_order="rgb", scale=1 / 255, mean=0, std=1, origin="trtkit's defaults"
)
_USUAL_CROP = Recipe(crop_fraction=0.875, interpolation="bilinear")  # torchvision's
_RAW = Recipe(scale=1, mean=0, std=1)


class ImageInput:
    """The image input of a model, and the recipe that fills it. Raises `code` if the model has no such input.

    That is one float (batch, channels, height, width) tensor, or uint8 (batch, height, width, channels) pixels, as
    `add_preprocessing` leaves it. For `feeds_only`, any layout of either type will do, and a `pixel_mask` beside it.
    `with_mask` allows only that mask.

    Attributes:
        recipe: `given`, over the model's own, over the defaults. `resize` is the task's default.
        findings: what was guessed, read from another file, or ignored.
        declared, ranges: the input's shape, and its shapes in each profile of an engine, always with channels first.
        has_kernel: whether the preprocessing kernels can write this input.
    """

    def __init__(
        self,
        model: Runner | Source,
        given: Recipe | None = None,
        *,
        resize: str | None = None,
        channels: Sequence[int] = (1, 3),
        code: str = "model-unsuitable",
        metadata: Mapping[str, Any] | None = None,
        feeds_only: bool = False,
        with_mask: bool = False,
    ) -> None:
        specs = dict(model.inputs)
        has_mask = (feeds_only or with_mask) and _MASK in specs and len(specs[_MASK].shape or ()) == 3
        self.mask = specs.pop(_MASK) if has_mask else None
        spec = next(iter(specs.values())) if len(specs) == 1 else None
        last = _has_channels_last(spec, channels, feeds_only) if spec else None
        if spec is None or last is None:
            expected = f"(batch, {' or '.join(map(str, channels))}, height, width)"
            message = f"{model.name} does not take one float tensor of shape {expected}"
            raise failure(code, message, evidence=", ".join(map(str, model.inputs.values())))
        self.model_name, self.name, self.dtype, self.channels_last = model.name, spec.name, spec.dtype, last
        self.declared, self.has_kernel = self._channels_first(spec.shape or ()), not last and spec.dtype.kind == "f"
        self.metadata = model.metadata if metadata is None else metadata
        profiles = model.profiles if isinstance(model, Runner) else []
        self.ranges = [ShapeRange(*map(self._channels_first, profile[spec.name])) for profile in profiles]
        depth = self.ranges[0].opt[1] if self.ranges else self.declared[1]
        self.channels = depth if depth in channels else 3

        own, self.findings = recipe_lookup.find(model)
        self.recipe = self._completed((given or Recipe()).over(own), resize)
        self.padding = PADDING if self.recipe.resize == "letterbox" else None
        self.has_kernel &= not (self.mask and self.padding)  # the kernels leave the mask full
        self.scaling = _scaling(self.recipe, self.channels)

    def _channels_first(self, shape: Shape) -> Shape:
        return (shape[0], shape[3], shape[1], shape[2]) if self.channels_last else tuple(shape)

    def _completed(self, known: Recipe, resize: str | None) -> Recipe:
        values = {name: value for name, value in known.settings().items() if name in _RAW.settings()}
        takes_pixels = self.dtype == np.uint8
        settings: dict[str, Any] = _DEFAULTS.settings() | {"resize": resize}
        settings |= (_USUAL_CROP.settings() if known.resize == "crop" else {}) | known.settings()
        settings |= _RAW.settings() if takes_pixels else {}
        recipe = Recipe(**settings, origin=(known or _DEFAULTS).origin)
        if takes_pixels and any(np.any(np.not_equal(value, _RAW.settings()[name])) for name, value in values.items()):
            message = "the model takes uint8 pixels and normalises them itself, so mean, std and scale were not applied"
            self.findings.append(warning("preprocessing-ignored", message))
        if not (known.channel_order or self.channels == 1 if takes_pixels else values):
            self.findings.append(_guessed(recipe, takes_pixels))
        return recipe

    def size(self, requested: int | Sequence[int] | None, default: int) -> tuple[int, int]:
        """Height and width: as requested, or else from the static shape, the `opt` profile or the export metadata."""
        if requested is None:
            trained = self.metadata.get("imgsz") or self.recipe.size or (default, default)
            guess = self.ranges[0].opt[2:] if self.ranges else trained
            requested = [side if fixed == -1 else fixed for fixed, side in zip(self.declared[2:], guess, strict=True)]
        return as_size(requested)

    def place(self, image: tuple[int, int], size: tuple[int, int]) -> Placement:
        """Where the recipe puts an image of this size."""
        return fit(image, size, self.recipe.resize or "stretch", self.recipe.crop_fraction or 1.0)

    def batch_sizes(self, size: tuple[int, int]) -> list[int]:
        """The batch sizes to run at, smallest first. They are few, because each needs its own context and graph."""
        limits = self._batch_limits(size)
        return sorted({min(max(1 << power, low), high) for low, high in limits for power in range(8)})

    def shape(self, size: tuple[int, int], batch: int | None = None) -> Shape:
        """The input's shape at this size, by default with the smallest batch that the model takes."""
        batch = batch or max(min(self._batch_limits(size))[0], 1)
        return (batch, *size, self.channels) if self.channels_last else (batch, self.channels, *size)

    def item(self, frame: Frame, placement: Placement, size: tuple[int, int], padding: int | None = None) -> np.ndarray:
        """One item of a batch. `padding` replaces the recipe's."""
        planes = to_tensor(frame, placement, size, self.scaling, self.padding if padding is None else padding)
        return np.ascontiguousarray(planes.transpose(1, 2, 0) if self.channels_last else planes, self.dtype)

    def tensor(
        self, frame: Frame, placement: Placement, size: tuple[int, int], padding: int | None = None
    ) -> np.ndarray:
        """An input of `shape(size)`, with the image in every item of the batch."""
        item, batch = self.item(frame, placement, size, padding), self.shape(size)[0]
        return item[None] if batch == 1 else item[None].repeat(batch, axis=0)

    def feed(
        self, frame: Frame, placement: Placement, size: tuple[int, int], padding: int | None = None
    ) -> dict[str, np.ndarray]:
        """`tensor` by its name, with the model's `pixel_mask` if it has one."""
        tensor = self.tensor(frame, placement, size, padding)
        return {self.name: tensor, **self.mask_feed([placement] * len(tensor), size)}

    def mask_shape(self, size: tuple[int, int], batch: int) -> dict[str, Shape]:
        """The shape of the model's `pixel_mask` by its name; empty if it has none."""
        if self.mask is None:
            return {}
        sides = [side if own == -1 else own for own, side in zip((self.mask.shape or ())[1:], size, strict=True)]
        return {_MASK: (batch, *sides)}

    def mask_feed(self, placements: Sequence[Placement], size: tuple[int, int]) -> dict[str, np.ndarray]:
        """Likewise its values, for a batch."""
        if self.mask is None:
            return {}
        masks = np.zeros(self.mask_shape(size, len(placements))[_MASK], self.mask.dtype)
        for mask, spot in zip(masks, placements, strict=True):
            rows = (np.arange(mask.shape[0]) + 0.5) * size[0] / mask.shape[0] - spot.top
            columns = (np.arange(mask.shape[1]) + 0.5) * size[1] / mask.shape[1] - spot.left
            mask[:] = np.outer((rows >= 0) & (rows < spot.new_height), (columns >= 0) & (columns < spot.new_width))
        return {_MASK: masks}

    def _batch_limits(self, size: tuple[int, int]) -> list[tuple[int, int]]:
        if fitting := [limits for limits in self.ranges if limits.holds((limits.max[0], self.channels, *size))]:
            return [(limits.min[0], limits.max[0]) for limits in fitting]
        fixed = self.declared[0]
        return [(1, _MAX_HOST_BATCH) if fixed == -1 else (fixed, fixed)]


def _has_channels_last(spec: TensorSpec, channels: Sequence[int], any_layout: bool) -> bool | None:
    """None if the tensor is not an image input."""
    shape, is_pixels = spec.shape or (), spec.dtype == np.uint8
    if len(shape) != 4 or not (is_pixels or spec.dtype.name in ("float32", "float16")):
        return None
    if shape[3] in channels and shape[1] not in channels and (is_pixels or any_layout):
        return True
    return False if shape[1] in (*channels, -1) and (any_layout or not is_pixels) else None


def _scaling(recipe: Recipe, channels: int) -> Scaling:
    mean, std = np.ravel(recipe.mean or 0), np.ravel(recipe.std or 1)
    if channels == 1 and recipe.origin != GIVEN:  # timm keeps ImageNet's three for a model made with `in_chans=1`
        mean, std = mean.mean(keepdims=True), std.mean(keepdims=True)
    return replace(
        Scaling.of(mean.tolist(), std.tolist(), channels),
        divisor=1 / (recipe.scale or 1),
        bgr=recipe.channel_order == "bgr" and channels == 3,
        interpolation=recipe.interpolation or "opencv",
    )


def _guessed(recipe: Recipe, takes_pixels: bool) -> Finding:
    """It does not name the model, so that a report on several says it once."""
    if takes_pixels:
        message = "nothing records the model's channel order, so it was given RGB pixels"
        advice = "give `--channel-order bgr`, or `rgb` if that is right"
    else:
        message = "nothing records the model's preprocessing, so images were scaled to 0..1, with no mean or std"
        advice = (
            "give `--mean`, `--std` and `--resize`: `--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 --resize crop` "
            "for most ImageNet classifiers, or `--mean 0` if the guess is right"
        )
    return warning("preprocessing-guessed", message, evidence=f"used: {recipe}", help=advice)

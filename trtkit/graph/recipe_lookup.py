"""Find a model's recipe: in its own metadata, in Ultralytics', or in a configuration file next to it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

from trtkit.files import read_text
from trtkit.findings import Finding, TrtkitError, note, warning
from trtkit.graph.recipe import Recipe
from trtkit.graph.recipe_configs import from_image_processor, from_timm
from trtkit.graph.tensors import TensorSpec

FLAGS = "--mean, --std, --resize, --channel-order and --scale"

_MAX_CONFIG_BYTES = 1 << 24
_ULTRALYTICS = Recipe(channel_order="rgb", scale=1 / 255, mean=0, std=1, origin="Ultralytics' metadata")
_ULTRALYTICS_TASKS: dict[str, dict[str, Any]] = {
    "classify": {"resize": "crop", "crop_fraction": 1, "interpolation": "bilinear"},
    **{task: {"resize": "letterbox"} for task in ("detect", "segment", "pose", "obb")},
    "semantic": {},
}


class Described(Protocol):
    """A `Source` or a `Runner`."""

    @property
    def name(self) -> str: ...
    @property
    def path(self) -> Path | None: ...
    @property
    def inputs(self) -> Mapping[str, TensorSpec]: ...
    @property
    def metadata(self) -> Mapping[str, Any]: ...


def find(model: Described) -> tuple[Recipe, list[Finding]]:
    """The model's recipe, which is empty if it has none, and findings about what was read or ignored."""
    recipe, findings = in_metadata(model.metadata, model.name)
    if recipe or findings or not model.path or Path(model.path).suffix.lower() != ".onnx":
        return recipe, findings
    return _beside(Path(model.path), model.inputs)


def first(models: Iterable[Described]) -> tuple[Recipe, list[Finding]]:
    """The recipe of the first model that has one, for those that have none, such as an engine from another tool."""
    findings = []
    for model in models:
        recipe, own = find(model)
        findings += own
        if recipe:
            return recipe, findings
    return Recipe(), findings


def in_metadata(metadata: Mapping[str, Any], name: str = "the model") -> tuple[Recipe, list[Finding]]:
    """trtkit's own property, over what Ultralytics' metadata implies."""
    implied = Recipe()
    task = metadata.get("task", "")
    if task == "detect" or (task in _ULTRALYTICS_TASKS and {"imgsz", "stride"} <= metadata.keys()):
        geometry = {"resize": "stretch"} if metadata.get("head") == "RTDETRDecoder" else _ULTRALYTICS_TASKS[task]
        implied = Recipe(**geometry, origin=_ULTRALYTICS.origin).over(_ULTRALYTICS)
    if "preprocessing" not in metadata:
        return implied, []
    try:
        return Recipe.from_dict(metadata["preprocessing"]).over(implied), []
    except ValueError as problem:
        advice = f"upgrade trtkit if a newer one wrote it, or give {FLAGS}"
        message = "the stored preprocessing recipe was ignored"
        return implied, [warning("preprocessing-ignored", message, where=name, evidence=str(problem), help=advice)]


def to_store(model: Described, given: Recipe) -> Recipe | None:
    """The recipe for a copy or an engine of the model to carry; None if its metadata already says as much."""
    recipe = given.over(find(model)[0])
    return None if recipe == in_metadata(model.metadata)[0] else recipe


def _beside(model: Path, inputs: Mapping[str, TensorSpec]) -> tuple[Recipe, list[Finding]]:
    images = [spec for spec in inputs.values() if len(spec.shape or ()) == 4 and spec.dtype.kind == "f"]
    if len(images) != 1:
        return Recipe(), []
    folder = model.absolute().parent
    for parent in (folder, folder.parent) if folder.name == "onnx" else (folder,):
        for path in (parent / "preprocessor_config.json", parent / "config.json"):
            try:
                recipe = _read_config(path)
                if recipe:
                    _check_fit(recipe, images[0])
                    message = f"the preprocessing was read from `{path.name}`"
                    return recipe, [note("preprocessing-found", message, where=str(path), evidence=str(recipe))]
            except (OSError, ValueError, LookupError, TypeError, ArithmeticError, RecursionError, TrtkitError) as fault:
                reason = fault.report[0].message if isinstance(fault, TrtkitError) else str(fault)
                reason = f"it has no {reason}" if isinstance(fault, KeyError) else reason
                message, advice = f"the preprocessing in `{path.name}` was ignored", f"give {FLAGS}"
                return Recipe(), [
                    warning("preprocessing-ignored", message, where=str(path), evidence=reason, help=advice)
                ]
    return Recipe(), []


def _read_config(path: Path) -> Recipe | None:
    """None if there is no such file, or it is about something else: `config.json` is a common name."""
    if not path.is_file() or path.stat().st_size > _MAX_CONFIG_BYTES:
        return None
    content, is_timms = read_text(path), path.name == "config.json"
    if is_timms and '"pretrained_cfg"' not in content:
        return None
    if not isinstance(config := json.loads(content), dict):
        raise ValueError("it is not a JSON object")
    if is_timms:
        return from_timm(dict(config["pretrained_cfg"]), "timm's config.json")
    is_for_images = config.keys() & {"image_mean", "size", "image_processor_type"}
    return from_image_processor(config, "Hugging Face's preprocessor_config.json") if is_for_images else None


def _check_fit(recipe: Recipe, image: TensorSpec) -> None:
    """A folder may hold several models, so the input must have Hugging Face's name or the configuration's size."""
    _, channels, *sides = image.shape or ()
    fits = recipe.size is None or all(side in (-1, size) for side, size in zip(sides, recipe.size, strict=True))
    if channels not in (3, -1) or not (fits or image.name == "pixel_values"):
        wanted = "x".join(map(str, (3, *(recipe.size or ()))))
        raise ValueError(f"it is for images of {wanted}, and the model takes {image}, so it is likely another model's")

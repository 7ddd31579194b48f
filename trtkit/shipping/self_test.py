"""The samples of a C++ project's self-test, and the files that hold them."""

from __future__ import annotations

import io
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trtkit.findings import Finding, failure, note
from trtkit.graph.samples import on_host
from trtkit.shipping.engine_info import EngineInfo
from trtkit.vision.detect.result import Detections
from trtkit.vision.draw import encode
from trtkit.vision.sources import first_frames

MAX_IMAGES = 4


@dataclass
class Recording:
    """`files` go into `recorded/`, and `constants` into `model.hpp`."""

    count: int = 0
    files: dict[str, bytes] = field(default_factory=dict)
    constants: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def add(self, arrays: dict[str, np.ndarray]) -> None:
        """One sample: for each suffix of a file's name, its array or BGR image."""
        for suffix, array in arrays.items():
            self.files[f"{self.count}{suffix}"] = _npy(array) if suffix.endswith(".npy") else encode(array, "PPM")
        self.count += 1


def _npy(array: np.ndarray) -> bytes:
    content = io.BytesIO()
    np.save(content, np.asarray(array, order="C"), allow_pickle=False)
    return content.getvalue()


def detection_arrays(found: Detections) -> dict[str, np.ndarray]:
    """One image's detections by the suffixes of their files, as `recorded.hpp` reads them."""
    columns = [found.boxes, found.scores, found.class_ids]
    if found.keypoints is not None:
        columns.append(found.keypoints.reshape(len(found), 3 * found.keypoints.shape[1]))
    if found.oriented is not None:
        columns.append(found.oriented)
    arrays = {"-boxes.npy": np.column_stack(columns).astype(np.float32)}
    if (masks := found.masks) is not None:
        pixels = np.concatenate([np.empty(0, bool), *(masks.crop(index).ravel() for index in range(len(masks)))])
        arrays |= {"-windows.npy": masks.windows.astype(np.int32), "-masks.npy": np.packbits(pixels, bitorder="little")}
    return arrays


def sample_images(images: Any) -> list[np.ndarray]:
    """The first few of the user's images as BGR, or else a synthetic one."""
    if images is None:
        return [_discs()]
    more = note("input-skipped", f"the self-test holds only the first {MAX_IMAGES} images")
    found = [np.array(frame.bgr(), order="C") for frame in first_frames(images, MAX_IMAGES, more)]
    if not found:
        raise failure("invalid-argument", "there is no image among those given")
    return found


def _discs(height: int = 301, width: int = 403) -> np.ndarray:
    """Coloured discs on dark noise. The odd sides make the kernels resize and pad."""
    generator = np.random.default_rng(0)
    image = generator.integers(0, 24, (height, width, 3), np.uint8)
    rows, columns = np.ogrid[:height, :width]
    for _ in range(24):
        y, x, radius = generator.integers((0, 0, 6), (height, width, 30))
        image[(rows - y) ** 2 + (columns - x) ** 2 < radius**2] += generator.integers(60, 230, 3, np.uint8)
    return image


def sample_feeds(info: EngineInfo, feeds: Any) -> list[dict[str, np.ndarray]]:
    """The user's feeds; or else random ones at each profile's `opt` shapes, and at the first one's `min`."""
    if feeds is not None:
        given = [feed if isinstance(feed, dict) else dict.fromkeys(info.inputs, feed) for feed in on_host(feeds) or ()]
        for feed in given:
            _require_fit(info, feed)
        return given
    opt_shapes = [{name: limits.opt for name, limits in profile.items()} for profile in info.profiles]
    samples = [info.random_feeds(shapes, number) for number, shapes in enumerate(opt_shapes)]
    min_shapes = {name: limits.min for name, limits in info.profiles[0].items()}
    if (
        min_shapes not in opt_shapes
        and not info.value_ranges[0]
        and not any(0 in shape for shape in min_shapes.values())
    ):
        samples.append(info.random_feeds(min_shapes, seed=1))
    return samples


def _require_fit(info: EngineInfo, feed: dict[str, np.ndarray]) -> None:
    """ONNX Runtime would take shapes that the engine does not."""
    shapes = {name: array.shape for name, array in feed.items() if name in info.inputs}
    if not any(all(profile[name].holds(shape) for name, shape in shapes.items()) for profile in info.profiles):
        allowed = "; ".join(f"{name} {limits}" for profile in info.profiles for name, limits in profile.items())
        message = "a sample is outside the shapes this engine accepts"
        raise failure("shape-out-of-profile", message, evidence=f"{shapes}; allowed: {allowed}")

"""Find the image's placement in a tensor: letterboxed, stretched or cropped.

Both are averaged over a coarse grid, which hides how they were resized. Each usual placement is then scored by how
much of the tensor no linear mix of the image's channels explains, so wrong colours and scales do not disturb it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from trtkit.vision.checks.areas import WHOLE, Areas, Box, SourceImage
from trtkit.vision.preprocess import place

_MAX_CELLS, _MIN_CELL_SIDE = 48, 5
GOOD_FIT = 0.1  # below this cost, nothing else needs trying
_CROPS = (1, 224 / 232, 0.95, 0.9, 224 / 256)  # the fractions of the shorter side that classifiers keep
SIDES = ("top", "left", "bottom", "right")


@dataclass(frozen=True, eq=False)
class Fit:
    """One placement: `source`, in fractions of the image, lies at `target` in the tensor.

    Attributes:
        cost: 0 if the image explains the tensor there wholly, 1 if not at all.
        colours: the value along each padded side; None where the padding is not uniform.
        image, tensor: both on the same grid, the image in BGR.
    """

    kind: str
    target: Box
    source: Box
    cost: float
    colours: dict[str, np.ndarray | None]
    image: np.ndarray
    tensor: np.ndarray

    @property
    def uniform(self) -> bool:
        return all(colour is not None for colour in self.colours.values())

    @property
    def penalised_cost(self) -> float:
        """The cost, raised if the padding is uneven."""
        return self.cost if self.uniform else 2 * self.cost + 0.03

    def related(self) -> bool:
        """Unrelated photographs can share their broad light and dark, but not their detail."""
        if self.cost < 0.2:
            return True
        first, second = _gradients(self.image), _gradients(self.tensor)
        correlation = abs(first @ second) / (np.sqrt((first @ first) * (second @ second)) or 1)
        if correlation > max(0.5, 5 / np.sqrt(first.size or 1)):
            return True
        # Noise and fine texture correlate weakly with themselves once they are resized by sampling.
        grey = self.image.mean(axis=2)
        grainy = min(grey.shape) > 1 and np.diff(grey).var() > grey.var()
        return bool(self.cost < 0.95 and grainy and correlation > 8 / np.sqrt(grey.size))


def _gradients(grid: np.ndarray) -> np.ndarray:
    return np.concatenate([np.diff(grid.mean(axis=2), axis=axis).ravel() for axis in (0, 1)])


def placements(image_size: tuple[int, int], size: tuple[int, int]) -> Iterator[tuple[str, Box, Box]]:
    """The usual ways to put an image into a tensor: a kind, a target and a source."""
    placement, whole = place(image_size, size), Box(0, 0, *size)
    height, width = placement.new_height, placement.new_width
    yield "letterbox", Box(placement.top, placement.left, placement.top + height, placement.left + width), WHOLE
    yield "stretch", whole, WHOLE
    yield "letterbox-corner", Box(0, 0, height, width), WHOLE
    yield "elsewhere", Box(size[0] - height, size[1] - width, *size), WHOLE
    zoom = max(size[0] / image_size[0], size[1] / image_size[1])
    for fraction in _CROPS:
        down, across = fraction * np.array(size) / zoom / image_size / 2
        yield "crop", whole, Box(0.5 - down, 0.5 - across, 0.5 + down, 0.5 + across)
    spare = size[0] - image_size[0], size[1] - image_size[1]
    if min(spare) > 2:
        for top, left in ((spare[0] // 2, spare[1] // 2), (0, 0)):
            yield "elsewhere", Box(top, left, top + image_size[0], left + image_size[1]), WHOLE


def fits(image: SourceImage, pixels: np.ndarray) -> list[Fit]:
    """Every usual placement, and the one that the tensor's own uniform borders mark out."""
    image_size = image.size
    size, tensor, borders = (pixels.shape[0], pixels.shape[1]), Areas(pixels), _borders(pixels)
    marked = Box(borders[0][0], borders[1][0], size[0] - borders[2][0], size[1] - borders[3][0])
    found, candidates = [], list(placements(image_size, size))
    if min(marked.size) > 0 and all(np.abs(np.subtract(marked, item[1])).max() > 4 for item in candidates):
        candidates.append(("elsewhere", marked, WHOLE))
    for kind, target, source in candidates:
        pads = (target.top, target.left, size[0] - target.bottom, size[1] - target.right)
        # Libraries round sizes differently, and resizing after padding blurs the edge of the padding.
        slack = 1 + 3 * max(target.size[0] / image_size[0], 1)
        colours = {
            side: colour if run >= max(pad - slack, pad // 2) else None
            for side, pad, (run, colour) in zip(SIDES, pads, borders, strict=True)
            if pad > 1
        }
        edges = zip(marked, target, pads, strict=True)
        snapped = Box(*(seen if pad and abs(seen - edge) <= 1 else edge for seen, edge, pad in edges))
        target = snapped if min(snapped.size) > 0 else target
        inner = _inner(target)
        cells = _cells(target.size[0]), _cells(target.size[1])
        grids = image.averaged(source.part(inner), cells), tensor.grid(target.part(inner), cells)
        found.append(Fit(kind, target, source, _cost(*grids), colours, *grids))
    return found if any(fit.penalised_cost < GOOD_FIT for fit in found) else [_resampled(fit, image) for fit in found]


def _cells(side: float) -> int:
    return int(np.clip(side // _MIN_CELL_SIDE, 1, _MAX_CELLS))


def _inner(target: Box) -> Box:
    """The part of a target, in fractions, that its neighbours do not bleed into."""
    down, across = (min(2, side // 8) / side for side in target.size)
    return Box(down, across, 1 - down, 1 - across)


def samplings(fit: Fit, image: SourceImage) -> list[np.ndarray]:
    """What else `fit.image` may have been, had the image been resized by sampling."""
    if fit.source != WHOLE or not fit.uniform:
        return []
    size, cells = (round(fit.target.size[0]), round(fit.target.size[1])), (fit.image.shape[0], fit.image.shape[1])
    return image.sampled(size, _inner(fit.target), cells)


def _resampled(fit: Fit, image: SourceImage) -> Fit:
    others = (replace(fit, image=grid, cost=_cost(grid, fit.tensor)) for grid in samplings(fit, image))
    return min((fit, *others), key=lambda other: other.cost)


def _borders(pixels: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """For each side, how many lines from it have one colour, and that colour."""
    sample = pixels[:: max(len(pixels) // 64, 1)].astype(np.float64)
    tolerance = (sample.max(axis=(0, 1)) - sample.min(axis=(0, 1))) / 400
    found = []
    for lines in (pixels, pixels.swapaxes(0, 1), pixels[::-1], pixels.swapaxes(0, 1)[::-1]):
        colour, run = lines[0, 0].astype(np.float64), 0
        while run < len(lines):
            same = (np.abs(lines[run : run + 32] - colour) <= tolerance).all(axis=(1, 2))
            run += len(same) if same.all() else int(same.argmin())
            if not same.all():
                break
        found.append((run, colour))
    return found


def _cost(image: np.ndarray, tensor: np.ndarray) -> float:
    pixels, values = (grid.reshape(-1, grid.shape[2]) - grid.mean(axis=(0, 1)) for grid in (image, tensor))
    total = float((values**2).sum())
    flat_image, flat_tensor = np.abs(pixels).max() < 1e-3, total <= 1e-12 * float((tensor**2).sum())
    if flat_image or flat_tensor:
        return float(flat_image != flat_tensor)
    residual = values - pixels @ np.linalg.lstsq(pixels, values, rcond=1e-6)[0]
    return float(np.sqrt((residual**2).sum() / total))

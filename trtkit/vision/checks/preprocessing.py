"""`check_preprocessing`: how an input tensor made by other code differs from what the model expects."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from trtkit.findings import Finding
from trtkit.vision.checks import geometry, messages, tensor_layouts, values
from trtkit.vision.checks.areas import Box, Original
from trtkit.vision.checks.geometry import Fit
from trtkit.vision.checks.recipe import Recipe, recipe
from trtkit.vision.checks.result import PicturedReport
from trtkit.vision.checks.tensor_layouts import Reading
from trtkit.vision.images import as_frame
from trtkit.vision.preprocess import PADDING


def check_preprocessing(
    bgr_image: Any,
    tensor: Any,
    *,
    size: int | Sequence[int] | None = None,
    channels: str = "rgb",
    layout: str = "nchw",
    resize: str = "letterbox",
    padding: float | Sequence[float] = PADDING,
    scale: float = 1 / 255,
    mean: float | Sequence[float] = 0,
    std: float | Sequence[float] = 1,
    dtype: str | None = None,
) -> PicturedReport:
    """Name each mistake in a tensor that your own code made from an image. The defaults are what Ultralytics does.

    Args:
        bgr_image: an array as `cv2.imread` gives it, a path or a PIL image.
        tensor: an array on the host or the GPU, a `.npy` file, or a raw dump as a file or bytes. Of a batch, the
            first image is checked.
        size: the model's input, as a side or (height, width). By default any size is accepted.
        channels: "rgb", "bgr" or "grey".
        layout: "nchw" or "nhwc".
        resize: "letterbox", "letterbox-corner" (padded right and below), "stretch" or "crop" (from the centre).
        padding: the letterbox's colour, as pixel values.
        scale, mean, std: the model expects `(pixel * scale - mean) / std`.
        dtype: the type in a raw dump, if the guess is wrong: "float32", "float16", "uint8" or "float64".
    """
    expected = recipe(size, scale, mean, std, padding, channels=channels, layout=layout, resize=resize)
    bgr = as_frame(bgr_image).bgr()
    ways = tensor_layouts.read(tensor, expected, (bgr.shape[0], bgr.shape[1]), dtype)
    image = Original(bgr, min(max(ways[0].size), 1280))
    reading, fits = _search(image, ways)
    seen = reading.arranged(expected.layout if reading.depth == expected.depth else reading.layout)
    return PicturedReport(
        _findings(image, reading, fits, expected),
        _ideal(bgr, reading.size, expected),
        expected.as_seen(seen[..., np.arange(expected.depth) % reading.depth]),
        ("What the model expects", "What it sees in your tensor"),
    )


def _search(image: Original, ways: list[Reading]) -> tuple[Reading, list[Fit]]:
    """The reading that shows the image best, with its placements. A later one has to be clearly better."""
    best: tuple[float, Reading, list[Fit]] = (np.inf, ways[0], [])
    for reading in itertools.chain(ways, tensor_layouts.turned(ways[:4])):
        rival = reading.size == best[1].size and not reading.turn  # a smooth image fits even in the wrong layout
        if best[0] < (0.01 if rival else geometry.CONVINCING):
            break
        if np.isfinite(reading.flat).all():
            fits = geometry.fits(image, reading.upright())
            doubt = min((fit.doubt for fit in fits if fit.related()), default=4)
            if doubt < (0.8 if rival else 0.5) * best[0]:
                best = doubt, reading, fits
    return best[1:]


def _findings(image: Original, reading: Reading, fits: list[Fit], expected: Recipe) -> Iterator[Finding]:
    fits_found = [fit for fit in fits if fit.related()]
    if not fits_found:
        plain = Reading(reading.flat, reading.size, reading.declared or expected.layout, reading.declared)
        yield from messages.arrangement(plain, expected)
        yield messages.unreadable(reading, expected)
        return
    wanted = min((fit for fit in fits if fit.kind == expected.resize), key=lambda fit: fit.cost)
    fit = _chosen(fits_found, wanted, expected)
    found = values.explain(fit.image, fit.tensor, expected)
    if not found.usual:  # on a smooth slope, the half pixel between two ways of resizing looks like a mean
        others = (values.explain(grid, fit.tensor, expected) for grid in geometry.samplings(fit, image))
        found = next((other for other in others if other.usual), found)
    yield from messages.arrangement(reading, expected)
    yield from messages.values(found, reading, expected)
    yield from messages.placement(fit, wanted, found.formula, expected, same=not fits[0].colours)


def _chosen(fits: list[Fit], wanted: Fit, expected: Recipe) -> Fit:
    """The expected placement gets the benefit of the doubt, and one with uneven padding does not."""
    best = min(fits, key=lambda fit: fit.doubt)
    close = [fit for fit in fits if fit.uniform and fit.cost <= 1.25 * best.cost + 0.01]
    if wanted.uniform and wanted in fits and wanted.cost <= 1.5 * best.cost + 0.06:
        formula = values.explain(wanted.image, wanted.tensor, expected).formula
        if messages.wrong_padding(wanted, formula, expected) is None:
            return wanted
    # Uniform borders that the placement does not account for are the image's own only if it fits better.
    return best if not close else min(close, key=_oddness)


def _oddness(fit: Fit) -> tuple[bool, float, int]:
    """Where placements fit alike, as for an image of one colour, the one with the least padding explains most."""
    return fit.kind in ("crop", "elsewhere"), round(fit.cost, 6), len(fit.colours)


def _ideal(bgr: np.ndarray, size: tuple[int, int], expected: Recipe) -> np.ndarray:
    ways = geometry.placements((bgr.shape[0], bgr.shape[1]), size)
    _, target, source = next(way for way in ways if way[0] == expected.resize)
    top, left, bottom, right = map(int, target)
    part = Box(0, 0, *bgr.shape[:2]).part(Box(*np.clip(source, 0, 1)))
    resized = Image.fromarray(np.ascontiguousarray(bgr)).resize(
        (right - left, bottom - top),
        Image.Resampling.BILINEAR,
        (part.left, part.top, min(part.right, bgr.shape[1]), min(part.bottom, bgr.shape[0])),
    )
    canvas = np.full((*size, expected.depth), expected.padding)
    canvas[top:bottom, left:right] = expected.ordered(np.asarray(resized))
    return expected.as_seen(expected.values(canvas))

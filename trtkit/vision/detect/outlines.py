"""Polygons: the outline of a mask, and the corners of an oriented box."""

from __future__ import annotations

from typing import Any

import numpy as np

_NEARLY_INSIDE = 0.999  # a contour at this level passes through the centres of the outermost pixels
_MAX_JOINTS = 256  # of one outline, the points among which the shortest bridge is sought


def outline(mask: np.ndarray) -> np.ndarray:
    """One closed path of whole x and y around every part of a bool mask; no points for an empty one."""
    if not mask.any():
        return np.empty((0, 2), np.int64)
    import contourpy

    contours = contourpy.contour_generator(z=np.pad(mask, 1), fill_type="OuterOffset")
    parts: Any = contours.filled(_NEARLY_INSIDE, 2)  # its type depends on `fill_type`
    points, offsets = parts
    rings = (np.rint(part[: ends[1] - 1]).astype(np.int64) - 1 for part, ends in zip(points, offsets, strict=True))
    path, *others = sorted(map(_corners_only, rings), key=len, reverse=True)
    for ring in others:
        path = _bridged(path, ring)
    return path


def _corners_only(ring: np.ndarray) -> np.ndarray:
    moved = (ring != np.roll(ring, 1, axis=0)).any(axis=1)
    if not moved.any():
        return ring[:1]
    steps = np.roll(ring[moved], -1, axis=0) - ring[moved]
    return ring[moved][(steps != np.roll(steps, 1, axis=0)).any(axis=1)]


def _bridged(path: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """`path`, with a detour around `ring` from where they are closest."""
    steps = [len(points) // _MAX_JOINTS + 1 for points in (path, ring)]
    distances = np.square(path[:: steps[0], None] - ring[None, :: steps[1]]).sum(axis=2)
    leave, enter = np.multiply(np.unravel_index(distances.argmin(), distances.shape), steps)
    return np.concatenate([path[: leave + 1], ring[enter:], ring[: enter + 1], path[leave:]])


def rectangle_corners(oriented: np.ndarray) -> np.ndarray:
    """(n, 4, 2) from rows of centre x, centre y, width, height and angle, in Ultralytics' order."""
    cosine, sine = np.cos(oriented[:, 4]), np.sin(oriented[:, 4])
    along = np.column_stack([cosine, sine]) * oriented[:, 2:3] / 2
    across = np.column_stack([-sine, cosine]) * oriented[:, 3:4] / 2
    return oriented[:, None, :2] + np.stack([along + across, along - across, -along - across, across - along], axis=1)

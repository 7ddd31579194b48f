"""Input tensors as users make them: with several libraries, and with mistakes."""

import itertools

import cv2
import numpy as np
from PIL import Image

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
MISTAKES = (
    "channel-order",
    "input-scale",
    "input-normalization",
    "input-layout",
    "stretched-not-letterboxed",
    "letterbox-padding",
)
# A stretched image has no padding to get wrong.
PAIRS = [pair for pair in itertools.combinations(MISTAKES, 2) if pair != MISTAKES[-2:]]


def _torch(image, size, **options):
    import torch

    pixels = torch.from_numpy(image.copy()).permute(2, 0, 1)[None].float()
    return torch.nn.functional.interpolate(pixels, size[::-1], **options)[0].permute(1, 2, 0).numpy()


RESIZERS = {
    "OpenCV linear": cv2.resize,
    "OpenCV area": lambda image, size: cv2.resize(image, size, interpolation=cv2.INTER_AREA),
    "OpenCV nearest": lambda image, size: cv2.resize(image, size, interpolation=cv2.INTER_NEAREST),
    "Pillow bicubic": lambda image, size: np.asarray(Image.fromarray(image).resize(size)),
    "Pillow Lanczos": lambda image, size: np.asarray(Image.fromarray(image).resize(size, Image.Resampling.LANCZOS)),
    "torch bilinear": lambda image, size: _torch(image, size, mode="bilinear", align_corners=True),
    "torch antialiased": lambda image, size: _torch(image, size, mode="bicubic", antialias=True),
}


def boxed(bgr, side=640, resizer="OpenCV linear", rounding=round, padding=114, corner=False):
    gain = side / max(bgr.shape[:2])
    height, width = (max(rounding(extent * gain), 1) for extent in bgr.shape[:2])
    top, left = (0, 0) if corner else ((side - height) // 2, (side - width) // 2)
    canvas = np.full((side, side, 3), padding, np.float32)
    canvas[top : top + height, left : left + width] = RESIZERS[resizer](bgr, (width, height))
    return canvas


def finished(canvas, mistakes=(), variant=0):
    """From BGR pixels to a tensor. `variant` picks among the forms that a mistake takes."""
    values = canvas.astype(np.float32)[..., :: 1 if "channel-order" in mistakes else -1]
    if "input-scale" not in mistakes:
        values = values / 255
    elif variant % 3 == 2 and "input-normalization" not in mistakes:
        values = values / 255 / 255
    if "input-normalization" in mistakes:
        values = (values - 0.5) / 0.5 if variant % 2 else (values - IMAGENET["mean"]) / IMAGENET["std"]
    if "input-layout" in mistakes:
        values = values if variant % 2 else values.reshape(3, *values.shape[:2])
    else:
        values = values.transpose(2, 0, 1)
    return np.ascontiguousarray(values[None], np.float32)


def made(bgr, mistakes=(), variant=0, side=640, resizer="OpenCV linear", rounding=round):
    if "stretched-not-letterboxed" in mistakes:
        canvas = RESIZERS[resizer](bgr, (side, side))
    else:
        wrong = [{"padding": 0}, {"corner": True}, {"padding": 255}, {"padding": 128}, {"padding": (114, 0, 0)}]
        canvas = boxed(bgr, side, resizer, rounding, **(wrong[variant % 5] if "letterbox-padding" in mistakes else {}))
    return finished(canvas, mistakes, variant)


def visible(bgr, mistakes, side=640):
    """The mistakes that change this image's tensor: a grey image hides one, and a square one two."""
    hidden = set()
    if np.sqrt(np.mean((bgr[..., 0].astype(float) - bgr[..., 2]) ** 2)) < 1:
        hidden.add("channel-order")
    if side - side * min(bgr.shape[:2]) / max(bgr.shape[:2]) < 2.5:
        hidden.update(MISTAKES[-2:])
    return set(mistakes) - hidden


def alarms(report):
    return {finding.code for finding in report if finding.severity != "note"}

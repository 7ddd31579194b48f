"""Drawing results on images, and encoding the pictures."""

from __future__ import annotations

import colorsys
import io
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from trtkit.findings.markup import escape
from trtkit.render.images import data_uri
from trtkit.vision.images import as_frame


def class_colour(number: int) -> tuple[int, int, int]:
    """A light RGB colour that black text shows on, far from those of neighbouring classes."""
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb((0.33 + number * 0.618) % 1, 0.65, 1))
    return red, green, blue


def draw_boxes(image: Any, rows: list[dict[str, Any]], *, scores: bool = True) -> np.ndarray:
    """`rows` are as `Detections.to_list` gives them."""
    picture = to_pil(as_frame(image).bgr())
    pen, line = ImageDraw.Draw(picture), max(round(max(picture.size) / 350), 1)
    font = ImageFont.load_default(max(7 * line, 11))
    for row in reversed(rows):  # the best is drawn last, on top
        colour, text = class_colour(row["class_id"]), " ".join(row["label"].split())
        text += f" {row['score']:.2f}" if scores else ""
        (left, right), (top, bottom) = sorted(row["box"][::2]), sorted(row["box"][1::2])
        pen.rectangle((left, top, right, bottom), outline=colour, width=line)
        _, _, width, height = pen.textbbox((2 * line, line), text, font)
        x, y = max(min(left, picture.width - width), 0), max(top - height, 0)
        pen.rectangle((x, y, x + width, y + height), fill=colour)
        pen.text((x + line, y), text, fill="black", font=font)
    return np.array(np.asarray(picture)[..., ::-1], order="C")


def encode(bgr: np.ndarray, kind: str = "JPEG", longest_side: int | None = None) -> bytes:
    buffer = io.BytesIO()
    to_pil(bgr, longest_side).save(buffer, kind, quality=88)
    return buffer.getvalue()


def inline(bgr: np.ndarray, description: str, longest_side: int = 640) -> str:
    """An HTML image element with the pixels embedded."""
    return f'<img alt="{escape(description)}" src="{data_uri(to_pil(bgr, longest_side))}">'


def to_pil(bgr: np.ndarray, longest_side: int | None = None) -> Image.Image:
    """A BGR or greyscale array as a PIL image, shrunk if it is larger than `longest_side`."""
    picture = Image.fromarray(np.ascontiguousarray(bgr[..., ::-1] if bgr.ndim == 3 else bgr))
    if longest_side:
        picture.thumbnail((longest_side, longest_side))
    return picture

"""Pixels inside a picture."""

from __future__ import annotations

import base64
import io

from PIL import Image

from trtkit.render.canvas import Canvas


def paste(canvas: Canvas, image: Image.Image, x: float, width: float, height: float) -> None:
    """At the canvas's free row. An image with a palette keeps its exact colours and square pixels."""
    exact, content = image.mode == "P", io.BytesIO()
    image.save(content, "PNG" if exact else "JPEG", quality=75, optimize=True)
    canvas.add(
        "image",
        x=float(x),
        y=canvas.top,
        width=float(width),
        height=float(height),
        preserveAspectRatio="none",
        style="image-rendering:pixelated" if exact else None,
        href=f"data:image/{'png' if exact else 'jpeg'};base64,{base64.b64encode(content.getvalue()).decode()}",
    )

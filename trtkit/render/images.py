"""Embedding images in HTML and SVG."""

from __future__ import annotations

import base64
import io

from PIL import Image


def data_uri(image: Image.Image) -> str:
    """A PNG for an image of up to 16 colours, such as a heat map, which must stay exact; otherwise a JPEG."""
    image, content, kind = image.convert("RGB"), io.BytesIO(), "jpeg"
    if image.getcolors(16):
        image, kind = image.quantize(16), "png"
    image.save(content, kind, quality=75, optimize=True)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"

"""A video with real content and motion, made from photographs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

_FRAMES_PER_PHOTO, _STEP = 30, 2


def write_clip(
    path: Path,
    photos: Sequence[Path],
    frames: int,
    size: tuple[int, int] = (1080, 1920),
    codec: str = "libx264",
    **settings: Any,
) -> Path:
    """Pans across one photo after another. `settings` are attributes of the encoder, such as `pix_fmt`."""
    (height, width), margin = size, _FRAMES_PER_PHOTO * _STEP
    with av.open(str(path), "w") as container:
        stream: Any = container.add_stream(codec, 30, {"preset": "veryfast"})
        stream.codec_context.thread_type = "AUTO"
        for name, value in {"width": width, "height": height, "pix_fmt": "yuv420p", **settings}.items():
            setattr(stream.codec_context, name, value)
        for index in range(frames):
            if not (left := index % _FRAMES_PER_PHOTO * _STEP):
                with Image.open(photos[index // _FRAMES_PER_PHOTO % len(photos)]) as photo:
                    scene = np.asarray(photo.convert("RGB").resize((width + margin, height)))
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(scene[:, left : left + width]), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path

"""`letterbox`: YOLO's preprocessing in NumPy, for use with a `Runner` or with TensorRT directly."""

from __future__ import annotations

from typing import Any

import numpy as np

from trtkit.vision.images import as_frame
from trtkit.vision.preprocess import PADDING, Placement, Scaling, place, to_tensor

__all__ = ["letterbox"]


def letterbox(image: Any, size: tuple[int, int] = (640, 640)) -> tuple[np.ndarray, Placement]:
    """Fit an image into a network's input without stretching it, centred on grey, exactly as `Detector` does.

    Args:
        image: a BGR array, a PIL image or a path.
        size: the input's height and width.

    Returns:
        A (1, 3, height, width) float32 RGB tensor in 0..1, and the image's placement in it, whose `to_image(boxes)`
        maps corner boxes back to the image.

    Raises:
        TrtkitError: `image-invalid` if the image cannot be read.

    Example:
        >>> import numpy as np
        >>> from trtkit.vision.letterboxing import letterbox
        >>> tensor, placement = letterbox(np.zeros((360, 640, 3), np.uint8))
        >>> tensor.shape, placement.top
        ((1, 3, 640, 640), 140)
    """
    frame, size = as_frame(image), (size[0], size[1])
    placement = place(frame.size, size)
    return to_tensor(frame, placement, size, Scaling.of(0, 1, 3), PADDING)[None], placement

"""The small models and data that come with trtkit."""

from __future__ import annotations

from pathlib import Path

import numpy as np

__all__ = ["data_path", "mnist_digits", "mnist_layernorm_model", "mnist_model", "nuclei", "nuclei_set", "unet_model"]


def data_path(name: str) -> Path:
    """A file of the project's `data/` folder, which a wheel carries inside this package."""
    packaged = Path(__file__).with_name("data") / name
    return packaged if packaged.exists() else Path(__file__).resolve().parents[2] / "data" / name


def mnist_model() -> Path:
    """A trained digit classifier in ONNX: `image` (batch, 1, 28, 28) to `logits` (batch, 10)."""
    return data_path("mnist.onnx")


def mnist_layernorm_model() -> Path:
    """A smaller digit classifier with the same input and output, which has shape arithmetic and LayerNormalization."""
    return data_path("mnist_layernorm.onnx")


def mnist_digits(*, held_out: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Images as (n, 1, 28, 28) floats in 0..1, and labels: the 1,000 that the model never saw, or the other 4,000."""
    table = np.loadtxt(data_path("mnist_5k.csv.gz"), delimiter=",", dtype=np.uint8)
    turns = table.reshape(10, 500, -1).transpose(1, 0, 2)  # the file is sorted by label; take the labels in turn
    rows = (turns[400:] if held_out else turns[:400]).reshape(-1, table.shape[1])
    return rows[:, :-1].reshape(-1, 1, 28, 28).astype(np.float32) / 255, rows[:, -1].astype(np.int64)


def unet_model() -> Path:
    """A trained nucleus segmenter in ONNX: `image` (batch, 3, height, width) to `logits` (batch, 1, height, width)."""
    return data_path("unet.onnx")


def nuclei() -> tuple[np.ndarray, np.ndarray]:
    """A 512 x 512 BGR image that the UNet never saw, and its true mask of 0 and 1."""
    from trtkit.vision.images import read_image

    return read_image(data_path("nuclei.png")), (read_image(data_path("nuclei-mask.png"))[..., 0] > 0).astype(np.uint8)


def nuclei_set(path: str | Path, *, held_out: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """BGR images and masks from the UNet's training file: every fifth, which it never saw, or the rest."""
    with np.load(path) as archive:
        images, masks = archive["images"], archive["masks"]
    chosen = (np.arange(len(images)) % 5 == 0) == held_out
    images = images[..., None].repeat(3, axis=3) if images.ndim == 3 else images[..., 2::-1]
    return np.ascontiguousarray(images[chosen]), (masks[chosen] > 0).astype(np.uint8)

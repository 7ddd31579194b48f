"""Small Darknet models, and OpenCV 4 as their reference."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.darknet import HEADER
from trtkit.exporter.darknet import cfg, convert, weights

OPENCV_EPSILON = 1e-6  # in its batch normalisation, where Darknet has 1e-5


def conv(filters, size=3, activation="leaky", **options):
    options = {"batch_normalize": 1, "stride": 1, "pad": 1} | options
    return layer("convolutional", filters=filters, size=size, activation=activation, **options)


def layer(kind, **options):
    return f"[{kind}]\n" + "".join(f"{key.rstrip('_')}={value}\n" for key, value in options.items()) + "\n"


def head(classes=2, mask="0,1", activation="linear", **options):
    last = conv((mask.count(",") + 1) * (5 + classes), 1, activation, batch_normalize=0)
    return last + layer("yolo", mask=mask, anchors="4,6, 10,8, 20,30", classes=classes, num=3, **options)


def network(*layers, **options):
    return layer("net", **{"width": 48, "height": 32, "channels": 3} | options) + "".join(layers)


def kernels(path):
    return convert.structure(cfg.read(path), 17).kernels


def write(folder, text, name="net"):
    """The cfg, and random weights for it."""
    path, random, parts = folder / f"{name}.cfg", np.random.default_rng(0), []
    path.write_text(text)
    for kernel in kernels(path):
        count = kernel.shape[0]
        parts += [random.normal(0, 0.3, count)]
        if kernel.normalised:
            parts += [random.uniform(0.7, 1.5, count), random.normal(0, 0.3, count), random.uniform(0.5, 2, count)]
        parts += [random.normal(0, np.prod(kernel.shape[1:]) ** -0.5, kernel.shape).ravel()]
    path.with_suffix(".weights").write_bytes(HEADER + np.concatenate(parts).astype("<f4").tobytes())
    return path, path.with_suffix(".weights")


def with_opencv_epsilon(path, weights_path, target):
    """Write weights with which OpenCV divides by what Darknet does."""
    values, start = np.fromfile(weights_path, "<f4", offset=len(HEADER)), 0
    for kernel in kernels(path):
        if kernel.normalised:
            values[start + 3 * kernel.shape[0] : start + 4 * kernel.shape[0]] += weights.EPSILON - OPENCV_EPSILON
        start += kernel.count
    target.write_bytes(HEADER + values.tobytes())
    return target


def in_opencv(path, weights_path, batch, folder):
    """OpenCV's table, with its boxes in pixels. A class score is times the objectness, and 0 if below 0.2."""
    packages = os.environ.get("TRTKIT_TEST_OPENCV4") or pytest.skip("needs OpenCV 4 in TRTKIT_TEST_OPENCV4")
    np.save(folder / "in.npy", batch)
    script, environment = Path(__file__).with_name("opencv_darknet.py"), os.environ | {"PYTHONPATH": packages}
    command = [sys.executable, script, path, weights_path, folder / "in.npy", folder / "out.npy"]
    subprocess.run(command, env=environment, check=True)
    table = np.load(folder / "out.npy")
    table[..., :4] *= np.tile(batch.shape[:1:-1], 2)
    return table


def errors(ours, theirs):
    """The largest differences from OpenCV's table: of centres in pixels, of sizes as a fraction, and of scores."""
    scores = ours[..., 4:5] * ours[..., 5:]
    shown = (theirs[..., 5:] > 0) | (scores > 0.201)
    return (
        np.abs(ours[..., :2] - theirs[..., :2]).max(),
        (np.abs(ours[..., 2:4] - theirs[..., 2:4]) / np.maximum(theirs[..., 2:4], 1)).max(),
        max(np.abs(ours[..., 4] - theirs[..., 4]).max(), np.abs(scores - theirs[..., 5:])[shown].max()),
    )

"""Segment images, folders, videos or streams with a UNet engine or ONNX model."""

from __future__ import annotations

import argparse

import trtkit
from trtkit.cli import image_commands, options
from trtkit.cli.image_commands import Picture, Rows, View
from trtkit.findings.result import Result
from trtkit.findings.terminal import plural

_PICTURES = (
    Picture("mask", "mask.png", lambda result: result.mask),
    Picture("picture", "overlay.jpg", lambda result: result.overlay),
)


def configure(parser: argparse.ArgumentParser) -> None:
    image_commands.add_arguments(parser, "write each image's mask, a PNG of class indices, and its overlay here")
    options.add_preprocessing(parser)
    options.add_segmentation(parser)


def run(arguments: argparse.Namespace) -> Result:
    view = View(lambda result: {"size": list(result.mask.shape), "classes": result.to_list()}, _rows, _PICTURES)
    return image_commands.run(arguments, "Segmenter", view, overlay=bool(arguments.output))


def _rows(result: trtkit.Segmentation) -> Rows:
    return [(row["label"], f"{row['share']:.1%}", plural(row["pixels"], "pixel")) for row in result.to_list()]

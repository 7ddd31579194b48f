"""Classify images with an engine or ONNX model, and list the top classes."""

from __future__ import annotations

import argparse

import trtkit
from trtkit.cli import image_commands, options
from trtkit.cli.image_commands import Rows, View
from trtkit.findings.result import Result


def configure(parser: argparse.ArgumentParser) -> None:
    image_commands.add_arguments(parser)
    parser.add_argument("--size", type=int, help="the input size, for a model with dynamic axes")
    options.add_preprocessing(parser)


def run(arguments: argparse.Namespace) -> Result:
    return image_commands.run(arguments, "Classifier", View(lambda result: {"classes": result.to_list()}, _rows))


def _rows(result: trtkit.Classification) -> Rows:
    return [(row["label"], f"{row['score']:.1%}") for row in result.to_list()]

"""Say whether an ONNX model will build, and run correctly, on a TensorRT version."""

from __future__ import annotations

import argparse

import trtkit
from trtkit.cli import options
from trtkit.findings import Report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an ONNX file")
    options.add_target(parser, "to check against")
    parser.add_argument(
        "--judge",
        choices=("builder", "parser", "tables"),
        help="default: the builder if the target is installed, otherwise the tables",
    )
    options.add_shapes(parser)
    options.add_shape_values(parser)
    options.add_plugins(parser)
    options.add_timeout(parser, 60, "for the installed TensorRT")


def run(arguments: argparse.Namespace) -> Report:
    return trtkit.lint(**options.keywords(arguments))

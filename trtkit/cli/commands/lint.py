"""Say whether an ONNX model will build, and run correctly, on a TensorRT version."""

from __future__ import annotations

import argparse

from trtkit.cli import options
from trtkit.findings import Report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an ONNX file")
    parser.add_argument(
        "--target", metavar="V", help="8.5, 8.6, 10, 11, rtx, or a release such as 10.3; default: the installed one"
    )
    parser.add_argument(
        "--judge",
        choices=("builder", "parser", "tables"),
        help="default: the builder if the target is installed, otherwise the tables",
    )
    options.add_shapes(parser)
    options.add_shape_values(parser)
    options.add_plugins(parser)
    parser.add_argument(
        "--timeout", type=float, default=60, metavar="SECONDS", help="for the installed TensorRT; default: %(default)s"
    )


def run(arguments: argparse.Namespace) -> Report:
    from trtkit.linter.lint import lint

    return lint(
        arguments.model,
        arguments.target,
        judge=arguments.judge,
        shapes=options.shapes(arguments.shapes),
        shape_values=options.shapes(arguments.shape_values),
        plugins=arguments.plugin,
        timeout=arguments.timeout,
    )

"""Say what an engine or model file is, and whether it will load here."""

from __future__ import annotations

import argparse

import trtkit
from trtkit.cli import options
from trtkit.findings.result import Result


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="an engine or an ONNX model, under any name")
    parser.add_argument(
        "--load", action="store_true", help="load it and list its layers; an engine needs a GPU, and must be trusted"
    )
    parser.add_argument("--device", type=int, default=0, metavar="N", help="the GPU index; default: %(default)s")
    options.add_plugins(parser)
    options.add_timeout(parser, 300, "for reading or loading it")


def run(arguments: argparse.Namespace) -> Result:
    return trtkit.inspect(arguments.file, **options.keywords(arguments, "file"))

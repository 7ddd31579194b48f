"""Say what an engine or model file is, and whether it will load here."""

from __future__ import annotations

import argparse

from trtkit.cli import options
from trtkit.findings.result import Result


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="an engine or an ONNX model, under any name")
    parser.add_argument(
        "--load", action="store_true", help="really load it and list its layers; an engine needs a GPU, and your trust"
    )
    parser.add_argument("--device", type=int, default=0, metavar="N", help="the GPU's number; default: %(default)s")
    options.add_plugins(parser)
    parser.add_argument("--timeout", type=float, default=300, metavar="SECONDS", help="default: %(default)s")


def run(arguments: argparse.Namespace) -> Result:
    from trtkit.inspection.inspect import inspect

    return inspect(
        arguments.file,
        load=arguments.load,
        device=arguments.device,
        plugins=arguments.plugin,
        timeout=arguments.timeout,
    )

"""Check that two models or engines give the same results."""

from __future__ import annotations

import argparse

import trtkit
from trtkit.cli import options
from trtkit.findings.result import Result
from trtkit.vision import TASK_NAMES


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reference", help="an ONNX file or an engine")
    parser.add_argument("candidate", help="an ONNX file or an engine")
    options.add_samples(parser)
    options.add_plugins(parser)
    parser.add_argument("--precision", choices=("fp32", "fp16", "int8"), help="whose tolerances apply")
    parser.add_argument("--atol", type=float, help="absolute tolerance")
    parser.add_argument("--rtol", type=float, help="relative tolerance")
    parser.add_argument(
        "--task",
        choices=("auto", *TASK_NAMES, "none"),
        default="auto",
        help="how to judge the results; by default the outputs tell",
    )
    parser.add_argument("--locate", action="store_true", help="name the first tensor that differs")


def run(arguments: argparse.Namespace) -> Result:
    with (
        trtkit.load(arguments.reference, plugins=arguments.plugin) as reference,
        trtkit.load(arguments.candidate, plugins=arguments.plugin) as candidate,
    ):
        settings = {
            name: getattr(arguments, name) for name in ("images", "precision", "atol", "rtol", "task", "locate")
        }
        return trtkit.compare(reference, candidate, options.feeds(arguments), **settings)

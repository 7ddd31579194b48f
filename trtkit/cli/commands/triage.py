"""Find the nodes that make a conversion crash, hang or fail, and try to repair them; or watch a command die."""

from __future__ import annotations

import argparse
from pathlib import Path

import trtkit
from trtkit.cli import options
from trtkit.engine.options import PRECISIONS
from trtkit.findings.result import Result
from trtkit.isolation.progress import progress_bar


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [MODEL] [options] [-- COMMAND ...]"
    parser.epilog = "COMMAND alone is watched. With a MODEL it is the test, and {} in it stands for each candidate."
    parser.set_defaults(after_dashes=None)
    parser.add_argument("model", nargs="?", help="an ONNX file")
    parser.add_argument("-o", "--output", metavar="DIR", help="for the bundle; default: NAME-triage, given a model")
    parser.add_argument("--precision", choices=PRECISIONS, default="fp32", help="default: %(default)s")
    options.add_shapes(parser)
    options.add_shape_values(parser)
    parser.add_argument("--input", metavar="FILE", help="a .npy or .npz of the real input that it fails on")
    options.add_builder_settings(parser)
    options.add_plugins(parser)
    parser.add_argument("--flavour", choices=("tensorrt", "rtx"), help="which TensorRT, if both are installed")
    parser.add_argument("--python", metavar="PATH", help="the interpreter in which it fails")
    parser.add_argument(
        "--interpreter", action="append", default=[], metavar="PATH", help="another to compare with; may be repeated"
    )
    parser.add_argument("--attempts", type=int, metavar="N", help="how often to try it, for a rare failure")
    parser.add_argument("--no-repair", action="store_true", help="stop once the guilty nodes are known")
    parser.add_argument("--no-gdb", action="store_true", help="do not run a crashed command again under gdb")
    parser.add_argument(
        "--timeout", type=float, default=300, metavar="SECONDS", help="silence that counts as a hang; default: 300"
    )
    parser.add_argument("--budget", type=float, default=3600, metavar="SECONDS", help="for all of it; default: 3600")


def run(arguments: argparse.Namespace) -> Result:
    model, feeds = arguments.model, None
    if arguments.input:
        from trtkit.graph.samples import read_arrays

        feeds = read_arrays(arguments.input)
    with progress_bar() as show:
        return trtkit.triage(
            model,
            arguments.output or (f"{Path(model).stem}-triage" if model else None),
            command=arguments.after_dashes,
            **options.build_settings(arguments),
            feeds=feeds,
            interpreters=arguments.interpreter,
            attempts=arguments.attempts,
            repair=not arguments.no_repair,
            gdb=not arguments.no_gdb,
            timeout=arguments.timeout,
            budget=arguments.budget,
            progress=show,
        )

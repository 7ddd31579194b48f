"""Find the nodes that make a conversion crash, hang or fail, and try to repair them; or explain a command's crash."""

from __future__ import annotations

import argparse
from pathlib import Path

import trtkit
from trtkit.cli import options
from trtkit.findings.result import Result


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [MODEL] [options] [-- COMMAND ...]"
    parser.epilog = "COMMAND alone is run and diagnosed. With a MODEL it is the test, and {} stands for each candidate."
    parser.add_argument("model", nargs="?", help="an ONNX file")
    parser.add_argument("-o", "--output", metavar="DIR", help="for the bundle; default: NAME-triage, given a model")
    options.add_build(parser, "fp32")
    options.add_builder_settings(parser)
    parser.add_argument("--input", dest="feeds", nargs=1, metavar="FILE", help="a .npy or .npz of the failing input")
    text = "another interpreter to compare with; may be repeated"
    parser.add_argument("--interpreter", dest="interpreters", action="append", metavar="PATH", help=text)
    parser.add_argument("--attempts", type=int, metavar="N", help="how often to try it, for an intermittent failure")
    parser.add_argument("--no-repair", dest="repair", action="store_false", help="only find the failing nodes")
    parser.add_argument("--no-gdb", dest="gdb", action="store_false", help="do not rerun a crashed command under gdb")
    options.add_timeout(parser, 300, "time without output that counts as a hang")
    parser.add_argument("--budget", type=float, default=3600, metavar="SECONDS", help="total time; default: 3600")


def run(arguments: argparse.Namespace) -> Result:
    if not arguments.output:
        arguments.output = f"{Path(arguments.model).stem}-triage" if arguments.model else None
    return trtkit.triage(**options.keywords(arguments))

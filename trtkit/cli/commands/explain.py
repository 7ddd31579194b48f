"""Say what a log means, rewrite a trtexec command, or describe a finding's code."""

from __future__ import annotations

import argparse
import shlex
import sys

from trtkit.findings import Report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "subject",
        nargs="+",
        metavar="FILE|-|CODE",
        help="a log file, - for standard input, a code, or a message or trtexec command in quotes or after --",
    )
    parser.add_argument("--target", metavar="VERSION", help="the TensorRT to rewrite for; default: the installed one")


def run(arguments: argparse.Namespace) -> Report:
    from trtkit.findings import failure
    from trtkit.logs import trtexec
    from trtkit.logs.explain import explain

    first, *others = arguments.subject
    if others:
        if not trtexec.is_command(command := shlex.join(arguments.subject)):
            raise failure("invalid-argument", "explain takes one log at a time", help="put a message in quotes")
        return explain(command, target=arguments.target)
    if first == "-":
        return explain(getattr(sys.stdin, "buffer", sys.stdin), target=arguments.target)
    return explain(first, target=arguments.target)

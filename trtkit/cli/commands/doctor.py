"""Say what is wrong with this machine's set-up, or with a planned one, and how to fix it."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util

from trtkit.findings import Report
from trtkit.isolation.progress import progress_bar

_VERSIONS = ("driver", "cuda", "cudnn", "tensorrt", "python")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-trial", action="store_true", help="do not build and run a tiny engine")
    parser.add_argument("--interpreter", metavar="PATH", help="examine another Python")
    parser.add_argument("--save", metavar="FILE", help="write the facts to a snapshot, without user or host names")
    parser.add_argument("--snapshot", metavar="FILE", help="judge a saved snapshot instead of this machine")
    parser.add_argument("--against", metavar="FILE", help="also list the differences from a saved snapshot")
    parser.add_argument("--timeout", type=float, default=20, metavar="SECONDS", help="per probe; default: %(default)s")
    plan = parser.add_argument_group("a planned combination, judged instead of this machine")
    plan.add_argument("--gpu", metavar="NAME", help='such as "RTX 4090", or a compute capability')
    for name in _VERSIONS:
        plan.add_argument(f"--{name}", metavar="VERSION", help="a planned version, whole or in part")
    plan.add_argument("--os", type=str.lower, choices=("linux", "windows"), help="default: linux")


def run(arguments: argparse.Namespace) -> Report:
    from trtkit.environment.doctor import doctor

    # doctor has to run in a broken environment, which may lack tqdm too.
    with progress_bar() if importlib.util.find_spec("tqdm") else contextlib.nullcontext() as show:
        return doctor(
            trial=not arguments.no_trial,
            interpreter=arguments.interpreter,
            save=arguments.save,
            snapshot=arguments.snapshot,
            against=arguments.against,
            gpu=arguments.gpu,
            os=arguments.os,
            timeout=arguments.timeout,
            progress=show,
            **{name: getattr(arguments, name) for name in _VERSIONS},
        )

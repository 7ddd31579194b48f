"""Options that several commands share."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from typing import Any

from trtkit.engine.options import PRECISIONS
from trtkit.findings import failure
from trtkit.releases.flavours import BUILDERS


def add_shapes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shapes",
        action="append",
        default=[],
        metavar="NAME:MIN[,OPT,MAX]",
        help="shapes of a dynamic input, such as images:1x3x640x640; naming an input again starts another profile",
    )


def add_shape_values(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shape-values",
        action="append",
        default=[],
        metavar="NAME:MIN[,OPT,MAX]",
        help="as --shapes, for an input that holds a shape",
    )


def add_builder_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workspace", metavar="SIZE", help="a ceiling on scratch memory, such as 2GiB")
    parser.add_argument("--optimization-level", type=int, metavar="0-5", help="0 is the quickest build")
    parser.add_argument("--library-tactics", action="store_true", help="let TensorRT use cuBLAS and cuDNN")


def add_build(parser: argparse.ArgumentParser, precision: str) -> None:
    parser.add_argument("--precision", choices=PRECISIONS, default=precision, help="default: %(default)s")
    add_shapes(parser)
    add_plugins(parser)
    parser.add_argument("--flavour", choices=BUILDERS, help="which TensorRT, if both are installed")
    parser.add_argument("--timeout", type=float, default=3600, metavar="SECONDS", help="default: %(default)s")


def add_plugins(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plugin", action="append", default=[], metavar="LIBRARY", help="may be repeated")


def add_scaling(parser: argparse.ArgumentParser) -> None:
    def numbers(text: str) -> list[float]:
        return [float(part) for part in text.split(",")]

    parser.add_argument("--mean", type=numbers, default=0.0, metavar="R,G,B", help="taken from pixels in 0..1")
    parser.add_argument("--std", type=numbers, default=1.0, metavar="R,G,B", help="what they are then divided by")


def add_samples(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--input", action="append", metavar="FILE", help="a .npy or .npz of real input; may be repeated")
    group.add_argument("--images", action="append", metavar="PATH", help="an image or folder; may be repeated")


def feeds(arguments: argparse.Namespace) -> list[Any] | None:
    from trtkit.graph.samples import read_arrays

    return [read_arrays(path) for path in arguments.input] if arguments.input else None


def shapes(given: Sequence[str]) -> list[dict[str, Any]]:
    """Also reads trtexec's `a:1x3,b:1x4`. A name may hold colons, as TensorFlow's do."""
    entries: list[tuple[str, list[tuple[int, ...]]]] = []
    for text in given:
        for number, piece in enumerate(text.split(",")):
            name, _, extents = piece.strip().rpartition(":")
            if not re.fullmatch(r"-?\d+([x×]-?\d+)*", extents, re.IGNORECASE) or not (name or number):
                advice = "write NAME:1x3x640x640, or NAME:MIN,OPT,MAX with each written that way"
                raise failure("invalid-argument", f"`{text}` is not a name with shapes", help=advice)
            if name:
                entries.append((name.strip("'"), []))
            entries[-1][1].append(tuple(map(int, re.findall(r"-?\d+", extents))))
    profiles: list[dict[str, Any]] = []
    for name, rows in entries:
        if not profiles or name in profiles[-1]:
            profiles.append({})
        profiles[-1][name] = rows[0] if len(rows) == 1 else rows
    return profiles


def build_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """What `build` and `triage` both take, so that triage tries the very build that failed."""
    return {
        "precision": arguments.precision,
        "shapes": shapes(arguments.shapes),
        "shape_values": shapes(arguments.shape_values),
        "workspace": arguments.workspace,
        "optimization_level": arguments.optimization_level,
        "library_tactics": arguments.library_tactics,
        "plugins": arguments.plugin,
        "flavour": arguments.flavour,
        "python": arguments.python,
    }

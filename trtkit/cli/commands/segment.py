"""Find a mask for images, folders or videos with a UNet engine or ONNX model."""

from __future__ import annotations

import argparse
from typing import Any

import trtkit
from trtkit import files
from trtkit.cli import image_commands, options
from trtkit.findings import Finding, Report
from trtkit.findings.result import Result


def configure(parser: argparse.ArgumentParser) -> None:
    image_commands.add_sources(parser, "write each image's mask, a PNG of class numbers, and its overlay here")
    parser.add_argument("--threshold", type=float, default=0.5, help="a probability; default: %(default)s")
    parser.add_argument("--scores", choices=("logits", "probabilities"), help="by default a trial run tells")
    parser.add_argument("--stride", type=int, help="what the input's sides must be multiples of")
    parser.add_argument("--tile", type=int, help="the longest side of one run")
    parser.add_argument("--overlap", type=int, default=128, help="pixels that tiles share; default: %(default)s")
    options.add_scaling(parser)
    options.add_plugins(parser)


def run(arguments: argparse.Namespace) -> Result:
    from trtkit.vision.draw import encode

    settings = image_commands.settings(arguments, "threshold", "scores", "stride", "tile", "overlap", "mean", "std")
    findings: list[Finding] = []
    images, folder = [], image_commands.folder(arguments)
    with (
        trtkit.load(arguments.model, plugins=arguments.plugin) as runner,
        trtkit.Segmenter(runner, **settings) as segmenter,
    ):
        for found in segmenter.stream(
            arguments.images, overlay=bool(folder), on_error=lambda problem: findings.extend(problem.report)
        ):
            entry = image_commands.entry(found, size=list(found.mask.shape), classes=found.to_list())
            if folder and found.overlay is not None:
                mask, overlay = folder.path_for(entry, "mask.png"), folder.path_for(entry, "overlay.jpg")
                files.write(mask, encode(found.mask, "PNG"))
                files.write(overlay, encode(found.overlay))
                entry |= {"mask": str(mask), "picture": str(overlay)}
            images.append(entry)
    return image_commands.Listing(runner.backend, images, _rows, Report([*findings, *runner.report]))


def _rows(image: dict[str, Any]) -> list[tuple[str, ...]]:
    return [(row["label"], f"{row['share']:.1%}", f"{row['pixels']:,} pixels") for row in image["classes"]]

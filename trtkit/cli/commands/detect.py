"""Find objects in images, folders or videos with a YOLO engine or ONNX model."""

from __future__ import annotations

import argparse
from typing import Any

import trtkit
from trtkit import files
from trtkit.cli import image_commands, options
from trtkit.findings import Finding, Report
from trtkit.findings.result import Result


def configure(parser: argparse.ArgumentParser) -> None:
    image_commands.add_sources(parser, "write each image here with its boxes drawn")
    parser.add_argument("--confidence", type=float, default=0.25, help="default: %(default)s")
    parser.add_argument("--iou", type=float, default=0.7, help="default: %(default)s")
    parser.add_argument("--max-detections", type=int, default=300, help="default: %(default)s")
    parser.add_argument(
        "--class", dest="classes", action="append", metavar="NAME", help="keep only this class; may be repeated"
    )
    parser.add_argument("--layout", help="the output's layout, if it cannot be recognised")
    parser.add_argument("--size", type=int, help="the input's side, for a model with dynamic axes")
    options.add_plugins(parser)


def run(arguments: argparse.Namespace) -> Result:
    from trtkit.vision.draw import encode

    settings = image_commands.settings(arguments, "confidence", "iou", "max_detections", "classes", "layout", "size")
    findings: list[Finding] = []
    images, folder = [], image_commands.folder(arguments)
    with (
        trtkit.load(arguments.model, plugins=arguments.plugin) as runner,
        trtkit.Detector(runner, **settings) as detector,
    ):
        for found in detector.stream(
            arguments.images, keep_images=bool(folder), on_error=lambda problem: findings.extend(problem.report)
        ):
            entry = image_commands.entry(found, detections=found.to_list())
            if folder:
                path = folder.path_for(entry, "boxes.jpg")
                files.write(path, encode(found.draw(found.image)))
                entry["picture"] = str(path)
            images.append(entry)
    return image_commands.Listing(runner.backend, images, _rows, Report([*findings, *runner.report]))


def _rows(image: dict[str, Any]) -> list[tuple[str, ...]]:
    return [
        (row["label"], f"{row['score']:.2f}", " ".join(f"{edge:6.1f}" for edge in row["box"]))
        for row in image["detections"]
    ]

"""Name the likeliest classes of images with a classifier's engine or ONNX model."""

from __future__ import annotations

import argparse
from typing import Any

import trtkit
from trtkit.cli import image_commands, options
from trtkit.findings import Finding, Report
from trtkit.findings.result import Result


def configure(parser: argparse.ArgumentParser) -> None:
    image_commands.add_sources(parser)
    parser.add_argument("--size", type=int, help="the input's side, for a model with dynamic axes")
    options.add_scaling(parser)
    options.add_plugins(parser)


def run(arguments: argparse.Namespace) -> Result:
    findings: list[Finding] = []
    with (
        trtkit.load(arguments.model, plugins=arguments.plugin) as runner,
        trtkit.Classifier(runner, **image_commands.settings(arguments, "size", "mean", "std")) as classifier,
    ):
        results = classifier.stream(arguments.images, on_error=lambda problem: findings.extend(problem.report))
        images = [image_commands.entry(found, classes=found.to_list()) for found in results]
    return image_commands.Listing(runner.backend, images, _rows, Report([*findings, *runner.report]))


def _rows(image: dict[str, Any]) -> list[tuple[str, ...]]:
    return [(row["label"], f"{row['score']:.1%}") for row in image["classes"]]

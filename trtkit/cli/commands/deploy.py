"""Export, check, build, verify and time a model, and write one HTML report."""

from __future__ import annotations

import argparse

import trtkit
from trtkit.cli import options
from trtkit.findings.result import Result
from trtkit.isolation.progress import progress_bar


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", help="ONNX or Ultralytics .pt; by default the bundled MNIST model")
    parser.add_argument("-o", "--output", metavar="DIR", help="default: NAME-deploy")
    options.add_build(parser, "fp16")
    options.add_samples(parser)


def run(arguments: argparse.Namespace) -> Result:
    from trtkit import examples

    model, feeds, labels = arguments.model, options.feeds(arguments), None
    if model is None:
        model = examples.mnist_model()
        if feeds is None and arguments.images is None and not arguments.shapes:
            digits, labels = examples.mnist_digits()
            feeds = list(digits.reshape(-1, 50, *digits.shape[1:]))
    with progress_bar() as show:
        return trtkit.deploy(
            model,
            arguments.output,
            precision=arguments.precision,
            shapes=options.shapes(arguments.shapes),
            feeds=feeds,
            labels=labels,
            images=arguments.images,
            plugins=arguments.plugin,
            flavour=arguments.flavour,
            timeout=arguments.timeout,
            progress=show,
        )

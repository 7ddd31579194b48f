"""Write a C++ project or a Triton model repository for an engine."""

from __future__ import annotations

import argparse
import functools

import trtkit
from trtkit.cli import image_commands, options
from trtkit.findings.result import Result

_SETTINGS = (
    *("confidence", "iou", "max_detections", "classes", "layout", "size"),
    *("threshold", "scores", "stride", "tile", "overlap", "mean", "std"),
)


def configure(parser: argparse.ArgumentParser) -> None:
    targets = parser.add_subparsers(dest="target", required=True, metavar="TARGET")
    cpp, triton = (
        targets.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in (
            ("cpp", "Write a CMake project that runs the engine, rebuilds it and tests itself."),
            ("triton", "Write a Triton Inference Server model repository, with a client."),
        )
    )
    for target in (cpp, triton):
        target.add_argument("engine", help="an engine file; without a GPU, its .trtkit.json must lie beside it")
        target.add_argument("-o", "--output", required=True, metavar="DIR", help="a new or empty folder")
        target.add_argument("--onnx", metavar="MODEL", help="what the engine was built from, if that is not beside it")
        options.add_plugins(target)
        target.add_argument(
            "--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON object and nothing else"
        )
    _configure_cpp(cpp)
    triton.add_argument("--name", help="what clients call the model; by default the engine's name")
    triton.add_argument("--instances", type=int, default=2, help="copies on each GPU; default: %(default)s")
    triton.add_argument("--no-batching", action="store_true", help="run each request by itself")


def _configure_cpp(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--task", choices=("tensors", "classify", "detect", "segment"), help="by default the model tells"
    )
    options.add_samples(parser)
    parser.add_argument("--names", metavar="FILE", help="class names, one a line, for a model that carries none")
    options.add_scaling(parser)
    parser.set_defaults(mean=None, std=None)
    detect = functools.partial(parser.add_argument, help="as for `trtkit detect`")
    detect("--confidence", type=float)
    detect("--iou", type=float)
    detect("--max-detections", type=int, metavar="N")
    detect("--size", type=int, metavar="N")
    detect("--class", dest="classes", action="append", metavar="NAME")
    detect("--layout")
    segment = functools.partial(parser.add_argument, help="as for `trtkit segment`")
    segment("--threshold", type=float)
    segment("--scores", choices=("logits", "probabilities"))
    for flag in ("--stride", "--tile", "--overlap"):
        segment(flag, type=int, metavar="N")


def run(arguments: argparse.Namespace) -> Result:
    common = {"onnx": arguments.onnx, "plugins": arguments.plugin}
    if arguments.target == "triton":
        return trtkit.shipping.triton(
            arguments.engine,
            arguments.output,
            name=arguments.name,
            instances=arguments.instances,
            batching=not arguments.no_batching,
            **common,
        )
    settings = {
        name: value for name, value in image_commands.settings(arguments, *_SETTINGS).items() if value is not None
    }
    return trtkit.shipping.cpp(
        arguments.engine,
        arguments.output,
        task=arguments.task,
        images=arguments.images,
        feeds=options.feeds(arguments),
        **common,
        **settings,
    )

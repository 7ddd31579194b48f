"""Export a PyTorch model to an ONNX model that is checked against torch, or convert a Darknet model."""

from __future__ import annotations

import argparse

import trtkit
from trtkit.cli import options
from trtkit.findings.result import Result


def add_torch_source(parser: argparse.ArgumentParser, weights_dest: str = "weights") -> None:
    text = "the class or function that makes the model, as pkg.mod:Net, file.py:build or 'pkg.mod:Net(classes=3)'"
    parser.add_argument("--module", metavar="MODULE:FACTORY", help=text)
    text = "a checkpoint to load into it, or a Darknet cfg's weights; FILE:KEY chooses among several sets of weights"
    parser.add_argument("--weights", dest=weights_dest, metavar="FILE", help=text)


def configure(parser: argparse.ArgumentParser) -> None:
    text = "TorchScript, a .pt2, a pickled module, Ultralytics weights or a Hugging Face folder; loading runs its code"
    text += ". Or a Darknet .cfg"
    parser.add_argument("weights", nargs="?", metavar="MODEL", help=text)
    add_torch_source(parser, "checkpoint")
    parser.add_argument("-o", "--output", required=True, metavar="ONNX", help="the file to write")
    options.add_target(parser, "to choose the opset for")
    parser.add_argument("--opset", type=int, help="by default one that suits the target")
    example = parser.add_mutually_exclusive_group()
    example.add_argument("--input", dest="example", metavar="FILE", help="a .npy or .npz of example input")
    text = "the input's side, or its height and width; or the length of a token sequence"
    example.add_argument("--size", type=int, nargs="+", metavar="PIXELS", help=text)
    text = "the shape of an input, such as images:1x3x224x224; may be repeated"
    example.add_argument("--shapes", action="append", default=[], metavar="NAME:SHAPE", help=text)
    text = "make the batch dynamic, and a token sequence's length, and for Ultralytics weights the height and width"
    parser.add_argument("--dynamic", action="store_true", help=text)
    text = "torch's exporter; default: dynamo, and torchscript if that fails"
    parser.add_argument("--exporter", choices=("auto", "dynamo", "torchscript"), help=text)
    parser.add_argument("--nms-free", action="store_true", help="use the head that needs no NMS (YOLO26)")
    parser.add_argument("--names", metavar="FILE", help="a Darknet model's class names, one per line")
    options.add_timeout(parser, 600, "the time limit for each child process")


def run(arguments: argparse.Namespace) -> Result:
    shapes = options.fixed_shapes(arguments.shapes, "export")
    keywords = options.keywords(arguments, "weights", "checkpoint", "shapes")
    return trtkit.export(arguments.weights, weights=arguments.checkpoint, shapes=shapes, **keywords)

"""Measure mAP, top-1 or Dice on labelled images, and what each model loses to the first."""

from __future__ import annotations

import argparse

import trtkit
from trtkit.cli import options
from trtkit.findings.result import Result
from trtkit.vision import TASK_NAMES


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="MODEL", help="engines or ONNX files, with the reference first")
    text = "a data.yaml, a COCO JSON file, or a folder of YOLO labels, of class folders, or of images and masks"
    parser.add_argument("--data", required=True, help=text)
    text = "exit with status 1 if a later model loses more than this to the first; 0.01 is one percentage point"
    parser.add_argument("--max-drop", type=float, metavar="X", help=text)
    parser.add_argument("--split", metavar="NAME", help="such as test; default: the validation split")
    parser.add_argument("--task", choices=("auto", *TASK_NAMES), help="default: recognised from the models")
    parser.add_argument("-o", "--output", metavar="DIR", help="write report.html and the pictures here")
    parser.add_argument("--pictures", type=int, metavar="N", help="how many of the most changed images; default: 6")
    parser.add_argument("--seed", type=int, metavar="N", help="of the resampling for the intervals; default: 0")
    options.add_class_names(parser)
    options.add_plugins(parser)
    options.add_preprocessing(parser)
    options.add_detection(parser, confidence=0.001, classes=False)
    options.add_segmentation(parser)


def run(arguments: argparse.Namespace) -> Result:
    return trtkit.evaluate(**options.keywords(arguments))

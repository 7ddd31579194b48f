"""Detect objects, masks, poses or oriented boxes in images, videos or streams, with an engine or ONNX model."""

from __future__ import annotations

import argparse
import math

import trtkit
from trtkit.cli import image_commands, options
from trtkit.cli.image_commands import Picture, Rows, View
from trtkit.findings.result import Result
from trtkit.findings.terminal import plural


def configure(parser: argparse.ArgumentParser) -> None:
    image_commands.add_arguments(parser, "write each image here with its detections drawn")
    text = (
        "also write COCO JSON, YOLO labels, or a video's plain frames for them; repeatable. "
        "They go into the -o folder, beside the MP4, or into ./predictions"
    )
    parser.add_argument("--save", action="append", choices=("coco", "yolo", "frames"), help=text)
    options.add_preprocessing(parser)
    options.add_detection(parser)


def run(arguments: argparse.Namespace) -> Result:
    picture = Picture("picture", "boxes.jpg", lambda result: result.draw(result.image))
    view = View(lambda result: {"detections": result.to_list()}, _rows, [picture])
    keep = bool(arguments.output) or "frames" in (arguments.save or ())
    return image_commands.run(arguments, "Detector", view, keep_images=keep)


def _rows(found: trtkit.Detections) -> Rows:
    boxes = [" ".join(f"{edge:6.1f}" for edge in box) for box in found.boxes.tolist()]
    columns = [found.labels, [f"{score:.2f}" for score in found.scores.tolist()], boxes]
    if found.masks is not None:
        columns.append([f"mask of {plural(area, 'pixel')}" for area in found.masks.areas.tolist()])
    if found.keypoints is not None:
        from trtkit.vision.detect.skeleton import visible

        columns.append([f"{seen.sum()} of {plural(len(seen), 'keypoint')}" for seen in visible(found.keypoints)])
    if found.oriented is not None:
        sides = found.oriented[:, 2:].tolist()
        columns.append([f"{long:.1f} x {wide:.1f} at {math.degrees(angle):.1f} deg" for long, wide, angle in sides])
    return list(zip(*columns, strict=True))

"""What `detect`, `segment` and `classify` share: their arguments, the loop over the images, and the output."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import trtkit
from trtkit import files
from trtkit.cli import options
from trtkit.findings import Finding, Report, terminal
from trtkit.findings.result import Result

Record = dict[str, Any]  # one image's part of the JSON
Rows = list[tuple[str, ...]]


def add_arguments(parser: argparse.ArgumentParser, output_help: str = "") -> None:
    parser.add_argument("model", help="an engine or an ONNX file")
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="an image, a folder or a video")
    if output_help:
        parser.add_argument("-o", "--output", metavar="DIR", help=output_help)
    options.add_class_names(parser)
    options.add_plugins(parser)


def run(
    arguments: argparse.Namespace,
    pipeline_class: Callable[..., Any],
    describe: Callable[[Any, OutputFolder | None], Record],
    rows: Callable[[Record], Rows],
    **stream_options: Any,
) -> Listing:
    """Run a pipeline on each image. An unreadable image becomes a finding, and the rest are still processed.

    `describe` turns a result into its record and writes its output files. `rows` turns a record into table rows.
    """
    from trtkit.vision.sources import is_video

    settings = options.keywords(arguments, "model", "images", "plugins")
    output = settings.pop("output", None)
    folder = OutputFolder(Path(output).expanduser(), arguments.images) if output else None
    findings: list[Finding] = []
    records = []
    with (
        trtkit.load(arguments.model, plugins=arguments.plugins) as runner,
        pipeline_class(runner, **settings) as pipeline,
    ):
        stream_options["on_error"] = lambda problem: findings.extend(problem.report)
        for result in pipeline.stream(arguments.images, **stream_options):
            frame = {"frame": result.index} if is_video(result.source) else {}
            records.append({"path": result.source, **frame, **describe(result, folder)})
    return Listing(runner.backend, records, rows, Report([*findings, *runner.report]))


@dataclass(frozen=True, repr=False)
class Listing(Result):
    backend: str
    images: list[Record]
    rows: Callable[[Record], Rows]
    report: Report

    def to_text(self) -> str:
        parts = []
        for image in self.images:
            title = f"{image['path']}, frame {image['frame']}" if "frame" in image else image["path"]
            indented = [("", *row) for row in self.rows(image) or [("nothing found",)]]
            parts += [terminal.printable(title), terminal.table((), indented)]
        return "\n".join([*parts, f"run by {self.backend}"])

    def to_dict(self) -> dict[str, Any]:
        return {**self.report.to_dict(), "backend": self.backend, "images": self.images}


class OutputFolder:
    """Writes output images under names that clash neither with each other nor with any input."""

    def __init__(self, path: Path, inputs: list[str]) -> None:
        self._path = path
        paths = [Path(name).expanduser() for name in inputs]
        paths += [child for path in paths if path.is_dir() for child in path.iterdir()]
        self._taken = {str(path.resolve()).casefold() for path in paths}

    def write(self, result: Any, suffix: str, image: Any) -> str:
        """Save an image under the name of the input that gave `result`, and return its path."""
        from trtkit.vision.draw import encode
        from trtkit.vision.sources import is_video

        stem = Path(result.source).stem + (f"-{result.index:06}" if is_video(result.source) else "")
        path, number = self._path / f"{stem}-{suffix}", 1
        while str(path.resolve()).casefold() in self._taken:
            number += 1
            path = self._path / f"{stem}-{number}-{suffix}"
        self._taken.add(str(path.resolve()).casefold())
        files.write(path, encode(image, "PNG" if path.suffix == ".png" else "JPEG"))
        return str(path)

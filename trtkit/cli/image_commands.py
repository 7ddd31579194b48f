"""What the commands that run a model on images share: their arguments, their listing and their output files."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trtkit.findings import Report, markup, terminal
from trtkit.findings.result import Result


def add_sources(parser: argparse.ArgumentParser, output: str = "") -> None:
    parser.add_argument("model", help="an engine or an ONNX file")
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="an image, a folder or a video")
    if output:
        parser.add_argument("-o", "--output", metavar="DIR", help=output)
    parser.add_argument("--names", metavar="FILE", help="class names, one a line, for a model that carries none")


def settings(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The named arguments, and the class names if a file of them was given."""
    from trtkit.files import read_text

    found = {name: getattr(arguments, name) for name in names}
    if arguments.names:
        found["names"] = [line.strip() for line in read_text(arguments.names).splitlines() if line.strip()]
    return found


def entry(result: Any, **more: Any) -> dict[str, Any]:
    from trtkit.vision.sources import is_video

    return {"path": result.source, **({"frame": result.index} if is_video(result.source) else {}), **more}


@dataclass(frozen=True, repr=False)
class Listing(Result):
    backend: str
    images: list[dict[str, Any]]
    rows: Callable[[dict[str, Any]], list[tuple[str, ...]]]
    report: Report

    def _tables(self) -> list[tuple[str, list[tuple[str, ...]]]]:
        return [
            (
                image["path"] + (f", frame {image['frame']}" if "frame" in image else ""),
                [("", *row) for row in self.rows(image) or [("nothing found",)]],
            )
            for image in self.images
        ]

    def to_text(self) -> str:
        parts = [f"{terminal.printable(title)}\n{terminal.table((), rows)}" for title, rows in self._tables()]
        return "\n".join([*parts, f"run by {self.backend}"])

    def to_html(self) -> str:
        return "".join(markup.paragraph(title) + markup.table((), rows) for title, rows in self._tables())

    def to_dict(self) -> dict[str, Any]:
        return {**self.report.to_dict(), "backend": self.backend, "images": self.images}


class Folder:
    """Names for output images that clash neither with each other nor with any input."""

    def __init__(self, path: Path, inputs: list[str]) -> None:
        self._path = path
        paths = [Path(name).expanduser() for name in inputs]
        paths += [child for path in paths if path.is_dir() for child in path.iterdir()]
        self._taken = {str(path.resolve()).casefold() for path in paths}

    def path_for(self, image: dict[str, Any], ending: str) -> Path:
        stem = Path(image["path"]).stem + (f"-{image['frame']:06}" if "frame" in image else "")
        path, number = self._path / f"{stem}-{ending}", 1
        while str(path.resolve()).casefold() in self._taken:
            number += 1
            path = self._path / f"{stem}-{number}-{ending}"
        self._taken.add(str(path.resolve()).casefold())
        return path


def folder(arguments: argparse.Namespace) -> Folder | None:
    return Folder(Path(arguments.output).expanduser(), arguments.images) if arguments.output else None

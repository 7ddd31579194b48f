"""The files that `detect` and `segment` write: pictures or MP4 for `-o`, and labels for `--save`."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import trtkit
from trtkit import files
from trtkit.cli.image_commands import Group, Picture, Record
from trtkit.files import guard
from trtkit.findings import failure, notices, warning
from trtkit.vision.draw import encode
from trtkit.vision.folders import is_video
from trtkit.vision.sinks.names import Names, Stems, source_stem
from trtkit.vision.video import source_name

LABELS_FOLDER = "predictions"  # for `--save` without `-o`


class Outputs(contextlib.ExitStack):
    """Refuses, before any image is processed, if a name that it needs is taken by a file that trtkit did not write."""

    def __init__(self, arguments: argparse.Namespace, groups: Sequence[Group], pictures: Sequence[Picture]) -> None:
        super().__init__()
        output, sources = arguments.output or "", [source for group in groups for source in group.sources.values()]
        as_video = _names_a_video(output)
        if arguments.rate is not None and not as_video:
            raise failure("invalid-argument", "--rate applies only to a video", help="add -o NAME.mp4")
        self._pictures = _PictureFolder(output, sources, pictures) if output and not as_video else None
        self._videos = _video_writers(Path(output), groups, arguments.rate) if as_video else {}
        self._labels = _label_writers(getattr(arguments, "save", None) or (), output, as_video, sources)
        self._names: list[str] = []
        for writer in (*self._labels.values(), *self._videos.values()):
            self.enter_context(writer)

    def name_classes(self, pipeline: Any) -> None:
        """Labels list every class of a model that has no names, and not only those up to the highest found."""
        if self._labels and not pipeline.names and not pipeline.layout.labelled:
            self._names = [str(number) for number in range(pipeline.layout.classes)]

    def write(self, place: int, result: Any) -> Record:
        """Write everything for a result of the input at `place`, and return the paths for its record."""
        paths = self._pictures.write(result) if self._pictures else {}
        if video := self._videos.get(place):
            video.write(result)
            paths["video"] = video.path
        result = dataclasses.replace(result, names=self._names) if self._names else result
        for kind, writer in self._labels.items():
            if path := writer.write(result):
                paths["labels" if kind == "yolo" else "image"] = path
        return {key: str(path) for key, path in paths.items()}

    def end(self, group: Group) -> None:
        """Complete the videos of a group, which frees their encoders."""
        for place in group.sources.keys() & self._videos.keys():
            self._videos[place].close()

    def written(self) -> dict[str, Any]:
        videos = [str(writer.path) for _, writer in sorted(self._videos.items()) if writer.count]
        labels = {kind: str(writer.path) for kind, writer in self._labels.items() if writer.count}
        return ({"videos": list(dict.fromkeys(videos))} if self._videos else {}) | labels


def _names_a_video(output: str) -> bool:
    if not is_video(output) or not os.path.basename(output):  # noqa: PTH119 (Path drops a final slash)
        return False
    exists = os.path.isdir(Path(output).expanduser())  # noqa: PTH112 (Path.is_dir can raise)
    if output.lower().endswith(".mp4") and not exists:
        return True
    files.check_folder(output)
    message = f"`{output}` is a folder of pictures, not a video"
    advice = "for a video, give a name that ends in .mp4 and that no folder has; for a folder, end the name with /"
    notices.notice(warning("output-is-folder", message, help=advice))
    return False


def _video_writers(path: Path, groups: Sequence[Group], rate: float | None) -> dict[int, Any]:
    """A writer for each input's place. Each video has its own file, and all images share one."""
    images = [place for group in groups if group.kind == "images" for place in group.sources]
    videos = {place: source for group in groups if group.kind != "images" for place, source in group.sources.items()}
    stems = {place: source_stem(source_name(source)) for place, source in videos.items()}
    stems |= dict.fromkeys(images[:1], "images")
    names, writers = Stems(), {}
    for place, stem in sorted(stems.items()):
        name = path.name if len(stems) == 1 else f"{path.stem}-{names.free(stem)}{path.suffix}"
        writers[place] = trtkit.VideoWriter(path.with_name(name), rate=rate)
    return writers | dict.fromkeys(images, writers[images[0]]) if images else writers


def _label_writers(kinds: Sequence[str], output: str, as_video: bool, sources: list[Any]) -> dict[str, Any]:
    folder = Path(output or LABELS_FOLDER)
    coco, frames = folder / "coco.json", folder / "images"
    if as_video:
        coco, folder, frames = (folder.with_name(f"{folder.stem}-{end}") for end in ("coco.json", "yolo", "frames"))
        frames = folder / "images" if "yolo" in kinds else frames
    makers = {
        "coco": lambda: trtkit.CocoWriter(coco, source=sources, frames=frames),
        "yolo": lambda: trtkit.YoloWriter(folder, source=sources),
        "frames": lambda: trtkit.FrameWriter(frames, source=sources),
    }
    return {kind: make() for kind, make in makers.items() if kind in kinds}


class _PictureFolder:
    """Writes pictures under names that clash neither with each other nor with any input."""

    def __init__(self, output: str, sources: list[Any], pictures: Sequence[Picture]) -> None:
        self._path, self._pictures, self._stems = files.check_folder(output), pictures, Stems(sources)
        self._taken = Names()
        planned = [image.stem for image, _ in self._stems.planned_images()]
        for picture in pictures:
            for stem in planned:
                files.check_output(self._free_name(stem, picture.suffix))
            for path in sorted(self._path.glob(f"*-{picture.suffix}")):
                if self._stems.may_be_frame(path.name.removesuffix(f"-{picture.suffix}")) and not guard.input_at(path):
                    files.check_output(path)
        self._taken = Names()

    def _free_name(self, stem: str, suffix: str) -> Path:
        path, number = self._path / f"{stem}-{suffix}", 1
        while path.name in self._taken or guard.input_at(path):
            number += 1
            path = self._path / f"{stem}-{number}-{suffix}"
        self._taken.add(path.name)
        return path

    def write(self, result: Any) -> dict[str, Path]:
        paths = {}
        for picture in self._pictures:
            paths[picture.key] = path = self._free_name(self._stems.wanted(result), picture.suffix)
            files.write(path, encode(picture.pixels(result), "PNG" if path.suffix == ".png" else "JPEG"))
        return paths

"""The names of the files that are written for each image or frame."""

from __future__ import annotations

import collections
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trtkit.vision.folders import is_video, named_files
from trtkit.vision.video import is_live, source_name

_MAX_ADDRESS = 80  # characters of a URL that go into a name
_FRAME_NUMBER = re.compile(r"(.*-[0-9]{3,})([0-9]{3})(.*)", re.DOTALL)
_NUMBER = re.compile(r"-\d+$")


def is_frame(result: Any) -> bool:
    """Whether the result is for a frame of a video, a camera or a stream."""
    return result.seconds is not None or is_video(result.source)


def is_file(source: str) -> bool:
    """Whether a result's `source` can be read again."""
    return bool(source) and os.path.isfile(os.path.expanduser(source))  # noqa: PTH111, PTH113 (Path's can raise)


def image_file(result: Any) -> Path | None:
    """The file that a result's image is. None for a frame or an array."""
    return Path(result.source).expanduser() if is_file(result.source) and not is_frame(result) else None


def _expanded(source: Any) -> list[Any]:
    """The files, cameras and URLs that `stream` would read, in order. An iterator gives none."""
    if isinstance(source, list | tuple):
        return [part for item in source for part in _expanded(item)]
    return [source] if is_live(source) else list(named_files(source))


def source_stem(name: str) -> str:
    """For a result's `source`: a file's stem, "camera-0", or a URL's host, path and query."""
    if is_live(name) or re.fullmatch(r"camera -?\d+", name):
        words = re.findall(r"[^\W_]+", re.sub(r"^\w+://(.*@)?", "", name))
        return "-".join(words).encode()[:_MAX_ADDRESS].decode(errors="ignore") or "stream"
    return Path(name).stem or "image"


class Names:
    """A set that ignores case, as some file systems do. A frame takes one bit, so a stream may run for days."""

    def __init__(self) -> None:
        self._bits: dict[tuple[str, ...], int] = {}

    def add(self, name: str) -> None:
        key, bit = self._place(name)
        self._bits[key] = self._bits.get(key, 0) | bit

    def __contains__(self, name: str) -> bool:
        key, bit = self._place(name)
        return bool(self._bits.get(key, 0) & bit)

    @staticmethod
    def _place(name: str) -> tuple[tuple[str, ...], int]:
        match = _FRAME_NUMBER.fullmatch(folded := name.casefold())
        return ((match[1], match[3]), 1 << int(match[2])) if match else ((folded,), 1)


class Stems:
    """Gives each result a stem that no earlier one has.

    An image keeps its file's stem, and a frame adds its number to its video's. A clash adds -2, -3 and so on.
    """

    def __init__(self, source: Any = ()) -> None:
        """`source` fixes the order of videos with one stem, whichever of them gives the first frame."""
        self._taken = Names()
        self._tried: dict[str, int] = {}
        self._endings: dict[str, str] = {}
        self._videos: collections.Counter[str] = collections.Counter()
        self._images: list[Path] = []
        for item in _expanded(source):
            if is_live(item) or is_video(item):
                self._ending(source_name(item))
            else:
                self._images.append(item)

    @property
    def knows_source(self) -> bool:
        """Whether the constructor's `source` named any image or video."""
        return bool(self._images or self._endings)

    def of(self, result: Any) -> str:
        return self.free(self.wanted(result))

    def wanted(self, result: Any) -> str:
        """The stem before any clash with an earlier result."""
        stem = source_stem(result.source)
        if is_frame(result):
            return f"{stem}-{result.index:06}{self._ending(result.source)}"
        return stem if result.source else f"{stem}-{result.index:06}"

    def free(self, wanted: str) -> str:
        stem, number = wanted, self._tried.get(wanted, 1)
        while stem in self._taken:
            number += 1
            stem, self._tried[wanted] = f"{wanted}-{number}", number
        self._taken.add(stem)
        return stem

    def planned_images(self) -> Iterator[tuple[Path, str]]:
        """Each image of the constructor's `source`, with the stem that it will get."""
        trial = Stems()
        return ((path, trial.free(path.stem)) for path in self._images)

    def may_be_frame(self, stem: str) -> bool:
        """Whether a frame of the constructor's `source` may get this stem. How many there are is not known yet."""
        for _ in range(3):  # the frame's number, and one for each kind of clash
            if not (number := _NUMBER.search(stem)):
                break
            stem = stem[: number.start()]
            if len(number[0]) > 6 and stem.casefold() in self._videos:
                return True
        return False

    def _ending(self, name: str) -> str:
        if name not in self._endings:
            stem = source_stem(name).casefold()
            self._videos[stem] += 1
            self._endings[name] = f"-{self._videos[stem]}" if self._videos[stem] > 1 else ""
        return self._endings[name]

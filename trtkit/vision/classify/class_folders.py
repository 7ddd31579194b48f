"""Images in a folder for each class, as torchvision's `ImageFolder` reads them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from trtkit.findings import note
from trtkit.vision.datasets import folders
from trtkit.vision.datasets.config import SUFFIXES, Config
from trtkit.vision.datasets.dataset import UNLABELLED, Dataset, Problem
from trtkit.vision.images import Frame

_LAYOUT = "a classifier needs a folder of images for each class, such as val/cat and val/dog"
_EMPTY = Problem("labels-empty", "warning", "found no images in {}", "class folder")


class ClassFolders(Dataset):
    format = "class folders"

    def __init__(self, data: Path, split: str | None) -> None:
        super().__init__()
        self.location, splits = self._root(data, split)
        if folders.subfolder(self.location, "images") and folders.subfolder(self.location, "labels", "masks"):
            raise self.refuse("dataset-invalid", f"`{self.location}` has boxes or masks, not classes", help=_LAYOUT)
        # A small split may lack a class, which would shift the numbers of those after it.
        self.names = sorted({path.name for place in {self.location, *splits} for path in folders.subfolders(place)})
        self.images, self._classes = [], []
        for folder in folders.subfolders(self.location):
            images = folders.only_images(folders.files_under(folder), self.problems)
            if not images:
                self.problems.add(_EMPTY, folder)
            self.images += images
            self._classes += [self.names.index(folder.name)] * len(images)
        if not self.images:
            raise self.refuse("dataset-invalid", f"`{self.location}` has no class folders with images", help=_LAYOUT)
        loose = [path for path in folders.entries(self.location) if not folders.is_folder(path)]
        for path in folders.only_images(loose, self.problems):
            self.problems.add(UNLABELLED, path)

    def truth(self, index: int, frame: Frame) -> int:
        return self._classes[index]

    def numbering(self, classes: int | None) -> Sequence[int] | None:
        if not all(name.isdecimal() for name in self.names):
            return super().numbering(classes)
        numbers = [int(name) for name in self.names]
        if len(set(numbers)) < len(numbers) or max(numbers) >= (classes or 0):
            return super().numbering(classes) if numbers == sorted(numbers) else None  # such as 1 to 5
        if numbers != sorted(numbers) and len(numbers) == classes:
            advice = "torchvision's ImageFolder puts 10 before 2; for a model trained so, pass that order as `--names`"
            self.problems.report(note("labels-interpreted", "the folders' names are class numbers", help=advice))
        return numbers

    def _root(self, data: Path, split: str | None) -> tuple[Path, list[Path]]:
        """The folder that holds the classes, and those of the other splits."""
        if data.suffix.lower() in SUFFIXES and not folders.is_folder(data):
            data, *others = Config(data).sources(split, self.problems) or [data]
            if not others and folders.is_folder(data):
                return data, []
        if not folders.is_folder(data):
            raise self.refuse("dataset-invalid", f"`{data}` is not one folder", help=_LAYOUT)
        # `train` and `valid` can be classes too. Only a split holds more folders.
        splits = [path for path in folders.subfolders(data) if folders.subfolders(path)]
        if chosen := folders.choose_split([path.name for path in splits], split, data, self.problems):
            return data / chosen, [path for path in splits if folders.split_of(path.name) == "train"]
        if len(folders.subfolders(data)) == len(splits) == 1 and not splits[0].is_symlink():
            return self._root(splits[0], split)  # such as the folder that an archive adds
        if split:
            raise folders.no_split(split, data, [path.name for path in splits])
        return data, []

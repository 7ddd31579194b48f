"""Images with a mask file for each, in a folder of their own or beside them."""

from __future__ import annotations

import contextlib
import csv
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from trtkit.findings import failure
from trtkit.vision.datasets import folders
from trtkit.vision.datasets.classes import same_name
from trtkit.vision.datasets.config import SUFFIXES, Config, beside_images, config_in, images_in
from trtkit.vision.datasets.dataset import MALFORMED, ORPHANED, UNLABELLED, BadLabel, Dataset, Problem, listed
from trtkit.vision.datasets.orientation import TURNED, quarter_turn
from trtkit.vision.images import Frame
from trtkit.vision.segment.mask_values import Survey, read_mask

_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages", "img_dir")
_MASK_FOLDERS = (
    "masks",
    "mask",
    "segmentationclass",
    "annotations",
    "ann_dir",
    "labels",
    "label",
    "gt",
    "ground_truth",
)
_MARK = r"masks?|seg|segmentation|labels?|gt|anno|annotation|labeltrainids"
_MASK_MARK = re.compile(rf"[ _.-](?:{_MARK})$|^(?:{_MARK})[ _.-]")
_IMAGE_MARK = re.compile(r"[ _.-](?:image|img|sat)$|^(?:image|img)[ _.-]")
_LAYOUT = "a segmenter needs folders `images` and `masks`, or each mask beside its image as NAME_mask.png"
_EMPTY = Problem("labels-empty", "note", "found only background in {}", "mask")


class MaskFolders(Dataset):
    format = "masks"

    def __init__(self, data: Path, split: str | None, classes: int, progress: Callable[[float], None]) -> None:
        super().__init__()
        config = config_in(data, any_name=False) if folders.is_folder(data) else None
        if config or (data.suffix.lower() in SUFFIXES and not folders.is_folder(data)):
            pairs = self._from_config(config or Config(data), split)
        elif folders.is_folder(data):
            pairs = self._from_folders(data, split)
        else:
            raise self.refuse("dataset-invalid", f"`{data}` is neither a folder nor a YAML file", help=_LAYOUT)
        if not pairs:
            raise self.refuse("labels-missing", f"found no image with a mask in `{self.location}`", help=_LAYOUT)
        self.names = ["background", *self.names] if len(self.names) == 1 else self.names
        self._classes = len(self.names) or classes
        self.images, self._masks = [], []
        survey = Survey(self._classes)
        for done, (image, mask) in enumerate(pairs):
            progress(done / len(pairs))
            try:
                survey.add(read_mask(mask, self._classes == 2))
            except BadLabel as bad:
                self.problems.add(MALFORMED, bad.where, bad.reason)
                continue
            self.images.append(image)
            self._masks.append(mask)
        self.rejected = len(pairs) - len(self.images)
        self._table, findings = survey.table()
        for finding in findings:
            self.problems.report(finding)

    def truth(self, index: int, frame: Frame) -> np.ndarray:
        path = self._masks[index]
        values = read_mask(path, self._classes == 2)
        mask = values.astype(np.int32) if values.max() == 1 else self._table[values]  # 0 and 1 among soft masks too
        if mask.shape != frame.size:
            if mask.shape[::-1] != frame.size or (flips := quarter_turn(self.images[index])) is None:
                sizes = (f"{width}x{height}" for height, width in (mask.shape, frame.size))
                raise BadLabel(path, "it is {}, and its image {}".format(*sizes))
            mask = mask.T[:: -1 if flips[1] else 1, :: -1 if flips[0] else 1]
            self.problems.add(TURNED, self.images[index])
        if mask.max() >= self._classes:
            raise BadLabel(path, f"it has the value {mask.max()}, but the classes are 0 to {self._classes - 1}")
        if mask.max() <= 0:
            self.problems.add(_EMPTY, path)
        return mask

    def _from_config(self, config: Config, split: str | None) -> list[tuple[Path, Path]]:
        if "label_mapping" in config.keys:
            raise config.invalid("has a `label_mapping`, which is not supported", help="save masks of class numbers")
        self.location, self.names = config.path, config.names()
        names, pairs = [str(config.keys["masks_dir"])] if "masks_dir" in config.keys else _MASK_FOLDERS, []
        for source in config.sources(split, self.problems):
            by_folder: dict[Path, list[Path]] = {}
            for image in images_in(source, self.problems):
                by_folder.setdefault(image.parent, []).append(image)
            for folder, images in by_folder.items():
                places = [beside_images(images[0], name).parent for name in names]
                masks = next(filter(folders.is_folder, places), places[0])
                paths = folders.entries(masks) if masks != folder and folders.is_folder(masks) else []
                paths = folders.only_images(paths, self.problems)
                pairs += self._pair(images, folder, paths, masks, orphans=folders.is_folder(source))
        return pairs

    def _from_folders(self, root: Path, split: str | None) -> list[tuple[Path, Path]]:
        if sides := self._sibling_folders(root, split):
            return self._pair_folders(*sides)
        chosen = None
        if not folders.subfolder(root, *_IMAGE_FOLDERS):
            chosen = folders.split_folder(root, split, self.problems)
        self.location = root = chosen or root
        self.names = _roboflow_names(root / "_classes.csv")
        images, masks = folders.subfolder(root, *_IMAGE_FOLDERS), folders.subfolder(root, *_MASK_FOLDERS)
        if images and masks and not chosen and (chosen := folders.split_folder(images, split, self.problems)):
            self.location = images = chosen
            masks = folders.subfolder(masks, chosen.name.lower()) or masks
        if split and not chosen:
            raise folders.no_split(split, root)
        if images and masks:
            return self._pair_folders(images, masks)
        paths = images_in(root, self.problems)
        marked = {path for path in paths if _MASK_MARK.search(path.stem.casefold())}
        return self._pair([path for path in paths if path not in marked], root, sorted(marked), root)

    def _sibling_folders(self, root: Path, split: str | None) -> tuple[Path, Path] | None:
        """Such as `val_masks` beside `val` or `val_images`."""
        sides = {}
        for masks in folders.subfolders(root):
            stem = _MASK_MARK.sub("", masks.name.lower())
            names = [stem, *(f"{stem}_{name}" for name in _IMAGE_FOLDERS)]
            if stem != masks.name.lower() and (images := folders.subfolder(root, *names)):
                sides[stem] = images, masks
        if chosen := folders.choose_split(list(sides), split, root, self.problems):
            self.location = sides[chosen][0]
        return sides[chosen] if chosen else None

    def _pair_folders(self, images: Path, masks: Path) -> list[tuple[Path, Path]]:
        return self._pair(images_in(images, self.problems), images, images_in(masks, self.problems), masks)

    def _pair(
        self, images: list[Path], image_root: Path, masks: list[Path], mask_root: Path, *, orphans: bool = True
    ) -> list[tuple[Path, Path]]:
        """By the same name if there is one, and otherwise by the name without a mark such as `_mask`."""
        exact = _grouped((_key(mask, mask_root), mask) for mask in masks)
        plain = _grouped((_key(mask, mask_root, _MASK_MARK), mask) for mask in masks)
        pairs, used = [], set()
        for image in images:
            key = _key(image, image_root)
            keys = (key, key + image.suffix.casefold(), _key(image, image_root, _IMAGE_MARK))
            found = next((group[key] for key in keys for group in (exact, plain) if key in group), [])
            used.update(found)
            if len(found) == 1:
                pairs.append((image, found[0]))
            elif found:
                self.problems.add(MALFORMED, image, f"it has several masks: {listed([mask.name for mask in found])}")
            else:
                self.problems.add(UNLABELLED, image)
        for mask in masks if orphans else ():
            if mask not in used:
                self.problems.add(ORPHANED, mask)
        return pairs


def _key(path: Path, root: Path, mark: re.Pattern[str] | None = None) -> str:
    stem = path.stem.casefold()
    return f"{path.parent.relative_to(root).as_posix().casefold()}/{mark.sub('', stem) if mark else stem}"


def _grouped(items: Iterable[tuple[str, Path]]) -> dict[str, list[Path]]:
    groups: dict[str, list[Path]] = {}
    for key, path in items:
        groups.setdefault(key, []).append(path)
    return groups


def _roboflow_names(path: Path) -> list[str]:
    """From a table with the columns `Pixel Value` and `Class`."""
    lines = [line for _, line in folders.text_lines(path)] if folders.exists(path) else []
    delimiter = max(",;\t", key=lambda mark: sum(mark in line for line in lines))
    names: dict[float, str] = {}
    column = 0
    for row in csv.reader((line.replace("\0", "") for line in lines), delimiter=delimiter, skipinitialspace=True):
        cells = [cell.strip() for cell in row[:2]]
        if "pixel value" in (header := list(map(same_name, cells))):
            column = header.index("pixel value")
        with contextlib.suppress(ValueError, IndexError):  # a row that is no class leaves a gap, or is a title
            names[float(cells[column])] = cells[1 - column]
    if lines and (not names or sorted(names) != list(range(len(names)))):
        message = f"`{path.name}` does not give a class for each pixel value from 0"
        raise failure("dataset-invalid", message, where=str(path), evidence=f"its lines are {listed(lines)}")
    return [names[value] for value in range(len(names))]

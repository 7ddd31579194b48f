"""The `data.yaml` of Ultralytics and Roboflow: class names, and where each split's images are."""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path
from typing import Any

from trtkit import files
from trtkit.findings import TrtkitError, failure
from trtkit.findings.terminal import plural
from trtkit.vision.datasets import folders
from trtkit.vision.datasets.dataset import RELOCATED, Problems, listed

SUFFIXES = (".yaml", ".yml")
_USUAL_STEMS = ("data", "dataset")
_NULLS = ("", "~", "null", "None")


class Config:
    def __init__(self, path: Path) -> None:
        import yaml

        self.path, text = path, files.read_text(path)
        try:
            content = yaml.load(text, yaml.BaseLoader)  # all text, so a class `no` is not False
        except (yaml.YAMLError, RecursionError) as problem:
            mark = getattr(problem, "problem_mark", None)
            where, reason = f"{path}:{mark.line + 1}" if mark else str(path), getattr(problem, "problem", problem)
            lines = text.splitlines()[max(mark.line - 1, 0) : mark.line + 1] if mark else []
            evidence = "\n".join([str(reason), *(repr(line[:100]) for line in lines)])  # which shows odd spaces
            raise failure(
                "dataset-invalid", f"`{path.name}` is not valid YAML", where=where, evidence=evidence
            ) from None
        if not isinstance(content, dict):
            raise self.invalid("does not hold keys such as `val` and `names`")
        self.keys: dict[str, Any] = {key: value for key, value in content.items() if value not in _NULLS}

    def invalid(self, problem: str, **details: str) -> TrtkitError:
        return failure("dataset-invalid", f"`{self.path.name}` {problem}", where=str(self.path), **details)

    def names(self) -> list[str]:
        """The class names; empty if the file only counts the classes."""
        names = self.keys.get("names", [])
        if isinstance(names, dict):
            numbered = {int(key): name for key, name in names.items() if key.isdecimal()}
            if sorted(numbered) != list(range(len(names))):
                raise self.invalid("does not number its `names` from 0 without gaps", evidence=listed(list(names)))
            names = [numbered[number] for number in range(len(names))]
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise self.invalid("has `names` that are neither a list nor a mapping from numbers to names")
        if names and (count := self.keys.get("nc", str(len(names)))) != str(len(names)):
            raise self.invalid(f"has `nc: {count}`, but {plural(len(names), 'class name')}")
        return names

    def keypoint_shape(self) -> tuple[int, int]:
        """The points of a pose and the values of each; zeros if the data has none."""
        shape = self.keys.get("kpt_shape", ["0", "0"])
        if not isinstance(shape, list) or len(shape) != 2 or not all(str(side).isdecimal() for side in shape):
            raise self.invalid("has a `kpt_shape` that is not two whole numbers")
        return int(shape[0]), int(shape[1])

    def sigmas(self, points: int) -> tuple[float, ...]:
        """How far each keypoint may stray; empty if the file does not say."""
        if not (given := self.keys.get("kpt_oks_sigmas")):
            return ()
        with contextlib.suppress(TypeError, ValueError):
            sigmas = tuple(map(float, given if isinstance(given, list) else ()))
            if len(sigmas) == points and all(0 < sigma < math.inf for sigma in sigmas):
                return sigmas
        raise self.invalid(f"has `kpt_oks_sigmas` that are not {plural(points, 'positive number')}")

    def sources(self, wanted: str | None, problems: Problems) -> list[Path]:
        """The folders, lists and images that make up a split."""
        splits = [key for key in self.keys if folders.split_of(key) or key == wanted]
        split = folders.choose_split(splits, wanted, self.path, problems)
        if split is None:
            raise folders.no_split(wanted or "val", self.path, splits)
        entries = self.keys[split] if isinstance(self.keys[split], list) else [self.keys[split]]
        if not all(isinstance(entry, str) for entry in entries):
            raise self.invalid(f"has a `{split}` that is neither a path nor a list of paths")
        return [self._locate(split, folders.portable(entry), problems) for entry in entries]

    def _locate(self, split: str, entry: Path, problems: Problems) -> Path:
        here, root = self.path.parent, folders.portable(str(self.keys.get("path", ".")))
        # Ultralytics takes a relative `path` from its folder of data sets, which is usually one of these.
        bases = [here, here / "..", here / "datasets", here / ".." / "datasets", Path()] if root.parts else [here]
        places = [base / root / entry for base in bases]
        if entry.parts[:1] == ("..",):  # Roboflow writes ../valid/images for a folder beside the file
            places.insert(0 if not root.parts else len(places), here.joinpath(*entry.parts[1:]))
        places = list(dict.fromkeys(Path(os.path.normpath(place)) for place in places))
        if found := next(filter(folders.exists, places), None):
            return found
        if found := here / entry if folders.exists(here / entry) else folders.moved(entry, here):
            problems.add(RELOCATED, self.path, f"`{root / entry}` is at `{found}`")
            return found
        evidence = "looked for " + ", ".join(map(str, places))
        raise self.invalid(f"has `{split}: {entry}`, which does not exist", evidence=evidence, help="correct `path`")


def config_in(folder: Path, *, any_name: bool = True) -> Config | None:
    """The folder's `data.yaml`, or else the only YAML file in it that describes a data set."""
    paths = [path for path in folders.entries(folder) if path.suffix.lower() in SUFFIXES]
    if usual := [path for path in paths if path.stem.lower() in _USUAL_STEMS]:
        return Config(usual[0])
    configs = [Config(path) for path in paths if any_name and _mentions_names(path)]
    if len(configs) > 1:
        message = f"`{folder}` describes several data sets: {listed([config.path.name for config in configs])}"
        raise failure("dataset-invalid", message, help="pass one of those files")
    return configs[0] if configs else None


def config_above(folder: Path) -> Config | None:
    """The `data.yaml` of the data set that a folder such as `valid`, `valid/images` or `images/val` is a part of."""
    folder = Path(os.path.abspath(folder))  # noqa: PTH100 (links must stay as they are)
    while folder.name.lower() == "images" or folders.split_of(folder.name):
        folder = folder.parent
        if config := config_in(folder, any_name=False):
            return config
    return None


def _mentions_names(path: Path) -> bool:
    return any(line.startswith(("names:", "nc:")) for _, line in folders.text_lines(path))


def images_in(source: Path, problems: Problems) -> list[Path]:
    """The images of a folder at any depth, or those that a `.txt` file lists."""
    if folders.is_folder(source):
        return folders.only_images(folders.files_under(source), problems)
    if source.suffix.lower() != ".txt":
        return [source]
    images = []
    for number, line in folders.text_lines(source):
        path = folders.portable(line.strip('"'))
        found = next(filter(folders.exists, (source.parent / path, path)), None)
        if not found and (found := folders.moved(path, source.parent)):
            problems.add(RELOCATED, f"{source}:{number}", f"`{path}` is at `{found}`")
        images.append(found or source.parent / path)
    return images


def beside_images(image: Path, name: str) -> Path:
    """The image's path with its last folder `images` replaced by `name`, which is where Ultralytics keeps labels."""
    for parts in (image.parts, image.absolute().parts):
        if places := [place for place, part in enumerate(parts[:-1]) if part.lower() == "images"]:
            return Path(*parts[: places[-1]], name, *parts[places[-1] + 1 :])
    return image

"""Finding splits, images and moved paths in a data set's folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from trtkit import files
from trtkit.findings import failure, note
from trtkit.vision.datasets.dataset import Problem, Problems, listed
from trtkit.vision.folders import COMPANIONS, image_suffixes

_SPLITS = ("val", "test", "train")  # in order of preference
_SPLIT = re.compile(r"(?:^|[_.-])(val|test|train)(?:id|idation|ing)?\d*(?:$|[_.-])", re.IGNORECASE)
_NOT_READ = Problem("input-skipped", "warning", "left out {} of a type that is not read as an image", "file")


def entries(folder: Path) -> list[Path]:
    """What a folder holds, in order, without hidden files and what macOS adds to an archive."""
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith((".", "__MACOSX"))]  # noqa: PTH208
    except OSError as problem:
        raise failure("file-unreadable", f"`{folder}` cannot be read: {problem.strerror}") from None


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir can raise)


def exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path.exists can raise)


def subfolders(folder: Path) -> list[Path]:
    return list(filter(is_folder, entries(folder)))


def subfolder(folder: Path, *names: str) -> Path | None:
    """The first of these that exists, in any case. `names` are in lower case."""
    present = {path.name.lower(): path for path in subfolders(folder)}
    return next((present[name] for name in names if name in present), None)


def files_under(folder: Path, parents: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files at any depth. Links are followed, except in a circle."""
    if (real := folder.resolve()) not in parents:
        for path in entries(folder):
            yield from files_under(path, (*parents, real)) if is_folder(path) else [path]


def only_images(paths: Iterable[Path], problems: Problems) -> list[Path]:
    """The images among these files. Any other that is no label or description is reported."""
    images, suffixes = [], image_suffixes()
    for path in paths:
        if path.suffix.lower() in suffixes:
            images.append(path)
        elif path.suffix not in ("", ".labels", ".npy", ".zip") and not COMPANIONS.fullmatch(path.suffix.lower()):
            problems.add(_NOT_READ, path)
    return images


def split_of(name: str) -> str | None:
    """The split that a name stands for, such as "val" for `valid`, `val2017` or `instances_val2017.json`."""
    return match[1].lower() if (match := _SPLIT.search(name)) else None


def choose_split(names: Sequence[str], wanted: str | None, where: Path, problems: Problems) -> str | None:
    """The name for the wanted split, or by default for the best to evaluate on. None if none of them is a split."""
    if wanted in names:
        return wanted
    for split in [split_of(wanted) or wanted] if wanted else _SPLITS:
        fitting = [split] if split in names else [name for name in names if split_of(name) == split]
        if len(fitting) > 1:
            message = f"several splits could be meant: {listed(fitting)}"
            raise failure("dataset-invalid", message, where=str(where), help="choose one with `--split`")
        if fitting:
            if not wanted and split != "val":
                message = f"there is no validation split, so `{fitting[0]}` was scored"
                problems.report(note("labels-interpreted", message, where=str(where)))
            return fitting[0]
    return None


def split_folder(folder: Path, wanted: str | None, problems: Problems) -> Path | None:
    chosen = choose_split([path.name for path in subfolders(folder)], wanted, folder, problems)
    return folder / chosen if chosen else None


def no_split(wanted: str, where: Path, names: Sequence[str] = ()) -> Exception:
    evidence = f"it has {listed(names)}" if names else ""
    return failure("dataset-invalid", f"`{where}` has no split `{wanted}`", evidence=evidence)


def portable(text: str) -> Path:
    """A path from a file that may have been written on Windows."""
    return Path(os.path.expanduser(text.strip().replace("\\", "/")))  # noqa: PTH111 (Path.expanduser can raise)


def moved(path: Path, base: Path) -> Path | None:
    """The longest end of `path` that exists in `base`, for a path that was written on another machine."""
    parts = PurePosixPath(path.as_posix().lstrip("/")).parts
    return next(filter(exists, (base.joinpath(*parts[start:]) for start in range(1, len(parts)))), None)


def text_lines(path: Path) -> list[tuple[int, str]]:
    """The number and text of each line that is not blank. An empty file has none."""
    text = "" if exists(path) and not path.stat().st_size else files.read_text(path)
    return [(number, line.strip()) for number, line in enumerate(text.splitlines(), 1) if line.strip()]

"""Which files of a folder are images."""

from __future__ import annotations

import collections
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from trtkit import files
from trtkit.findings import Finding, failure, note, notices, warning
from trtkit.findings.terminal import plural

VIDEO_SUFFIXES = (
    *(".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ts", ".webm"),
    *(".wmv", ".h264", ".h265", ".hevc"),
)

# Pillow only identifies most of these, or runs another program on them.
_NOT_PICTURES = ("BUFR", "EPS", "FITS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF")
# What lies beside images and is not mistaken for one: labels, notes, models and code.
COMPANIONS = re.compile(
    r"\.(txt|csv|tsv|json|jsonl|xml|xmp|ya?ml|toml|ini|cfg|names|md|html|log|cache|db|lock|onnx|data|pth?|engine|plan"
    r"|trt|py|ipynb|sh)"
)
_MAX_NAMES = 5
_NUMBER = re.compile(r"\d+")


def is_video(path: files.PathLike) -> bool:
    return Path(path).suffix.lower() in VIDEO_SUFFIXES


def image_suffixes() -> set[str]:
    """Those that Pillow reads, with any plugin that the caller has registered. PFM and FITS hold floats."""
    known = Image.registered_extensions().items()
    return {suffix for suffix, kind in known if kind in (*Image.OPEN, "MPO") and kind not in _NOT_PICTURES} - {".pfm"}


def image_files(folder: Path) -> list[Path]:
    """The images directly inside `folder`, with frame2 before frame10. Whatever else may be one is noticed."""
    images, others = _listing(folder)
    skipped = list(_skipped(folder, others))
    if not images:
        message, advice = f"there are no images in `{folder}`", "name the folder that holds them"
        evidence = "\n".join(finding.message for finding in skipped)
        raise failure("image-invalid", message, evidence=evidence, help=f"{advice}; subfolders are not searched")
    notices.notice(*skipped)
    return images


def named_files(source: Any) -> list[Path]:
    """The files that `frames` would read, for the write guard. An iterator is left unread, and gives none."""
    if isinstance(source, list | tuple | set):
        return [path for item in source for path in named_files(item)]
    if not isinstance(source, files.PATHS):
        return []
    path = Path(source).expanduser()
    return _listing(path)[0] if os.path.isdir(path) else [path]  # noqa: PTH112 (Path.is_dir can raise)


def _listing(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images, and everything else that is not hidden."""
    try:
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not entry.name.startswith(".")]
    except OSError as problem:
        raise failure("file-unreadable", f"`{folder}` cannot be read: {problem.strerror}") from None
    entries.sort(key=lambda entry: (_NUMBER.sub(lambda digits: digits[0].zfill(20), entry.name), entry.name))
    suffixes, images, others = image_suffixes(), list[Path](), list[Path]()
    for entry in entries:
        is_image = os.path.splitext(entry.name)[1].lower() in suffixes and not _is_folder(entry)  # noqa: PTH122
        (images if is_image else others).append(folder / entry.name)
    return images, others


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """Only a link needs another look at the disk."""
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112 (is_dir can raise for a link)


def _skipped(folder: Path, others: list[Path]) -> Iterator[Finding]:
    subfolders, by_suffix, suffixes = [], collections.defaultdict(list), image_suffixes()
    for path in others:
        if os.path.isdir(path):  # noqa: PTH112
            if any(Path(name).suffix.lower() in suffixes for _, _, names in os.walk(path) for name in names):
                subfolders.append(path)
        elif not COMPANIONS.fullmatch(path.suffix.lower()):
            by_suffix[path.suffix.lower()].append(path)
    for suffix, paths in by_suffix.items():
        what = plural(len(paths), f"{suffix} file") if suffix else f"{plural(len(paths), 'file')} with no suffix"
        advice = (
            "name a video itself" if suffix in VIDEO_SUFFIXES else "if they are images, convert them to PNG or JPEG"
        )
        yield warning("input-skipped", f"skipped {what} in `{folder}`", evidence=_names(paths), help=advice)
    if subfolders:
        message = f"skipped {plural(len(subfolders), 'subfolder')} with images in `{folder}`"
        yield note("input-skipped", message, evidence=_names(subfolders), help="name each folder that you want read")


def _names(paths: list[Path]) -> str:
    more = f" and {len(paths) - _MAX_NAMES:,} more" if len(paths) > _MAX_NAMES else ""
    return ", ".join(path.name for path in paths[:_MAX_NAMES]) + more

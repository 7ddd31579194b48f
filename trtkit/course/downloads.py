"""Downloading official weights and full data sets, or taking them from a local folder. No lesson depends on them."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from trtkit import files
from trtkit.engine import cache
from trtkit.findings import TrtkitError, failure

FOLDER = "TRTKIT_COURSE_DATA"

_ULTRALYTICS = "https://github.com/ultralytics/assets/releases/download"
_COCO = "https://s3.amazonaws.com/images.cocodataset.org"


@dataclass(frozen=True)
class Remote:
    url: str
    sha256: str
    size: int
    licence: str

    def __str__(self) -> str:
        return f"{self.size / 1e6:.0f} MB, {self.licence}"


FILES = {
    "yolo26n.pt": Remote(
        f"{_ULTRALYTICS}/v8.4.0/yolo26n.pt",
        "9b09cc8bf347f0fc8a5f7657480587f25db09b34bf33b0652110fb03a8ad4fef",
        5_544_453,
        "AGPL-3.0",
    ),
    "yolov8n.pt": Remote(
        f"{_ULTRALYTICS}/v8.3.0/yolov8n.pt",
        "f59b3d833e2ff32e194b5bb8e08d211dc7c5bdf144b90d2c8412c47ccfc83b36",
        6_549_796,
        "AGPL-3.0",
    ),
    "mnist.npz": Remote(
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz",
        "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1",
        11_490_434,
        "CC BY-SA 3.0",
    ),
    "val2017.zip": Remote(
        f"{_COCO}/zips/val2017.zip",
        "4f7e2ccb2866ec5041993c9cf2a952bbed69647b115d0f74da7ce8f4bef82f05",
        815_585_330,
        "each image under its own Flickr licence",
    ),
    "annotations_trainval2017.zip": Remote(
        f"{_COCO}/annotations/annotations_trainval2017.zip",
        "113a836d90195ee1f884e704da6304dfaaecff1f023f49b6ca93c4aaae470268",
        252_907_541,
        "CC BY 4.0",
    ),
}

_from_folder: dict[str, Path] = {}  # the files that `download` was given a folder for


def local_copy(name: str) -> Path | None:
    """The file's path, without checking its checksum, if it is available offline."""
    chosen = os.environ.get(FOLDER)
    candidates = (_from_folder.get(name), Path(chosen).expanduser() / name if chosen else None, _cache_path(name))
    return next((path for path in candidates if path and path.is_file()), None)


def download(name: str, folder: files.PathLike | None = None) -> Path:
    """Get an official weights file or data set, downloading it into trtkit's cache if it is not available offline.

    Args:
        name: "yolo26n.pt", "yolov8n.pt", "mnist.npz", "val2017.zip" or "annotations_trainval2017.zip".
        folder: take the file from here, and never from the network. `TRTKIT_COURSE_DATA` names a folder to try first.

    Returns:
        The path of the file, whose checksum has been verified.

    Raises:
        TrtkitError: `download-failed`; `checksum-mismatch`; `file-not-found` if `folder` lacks the file;
            `invalid-argument` for an unknown name.

    Example:
        >>> from trtkit import course
        >>> course.download("yolo26n.pt").name  # doctest: +SKIP
        'yolo26n.pt'
    """
    if name not in FILES:
        raise failure("invalid-argument", f"there is no download named `{name}`", help=f"use {', '.join(FILES)}")
    remote, cached = FILES[name], _cache_path(name)
    path = local_copy(name) if folder is None else Path(folder).expanduser() / name
    if path is None or (path == cached and folder is None):
        _fetch(remote, cached)
        return cached
    if (digest := files.digest(files.readable(path, "checksum-mismatch"))) != remote.sha256:
        evidence = f"{path.stat().st_size} bytes, SHA-256 {digest}\nexpected: {remote.size} bytes, {remote.sha256}"
        raise _mismatch(f"`{path}`", evidence, remote)
    if folder is not None:
        _from_folder[name] = path.absolute()
    return path


def _cache_path(name: str) -> Path:
    return cache.folder().with_name("downloads") / name


def _mismatch(origin: str, evidence: str, remote: Remote) -> TrtkitError:
    message, advice = f"{origin} is not the expected file", f"get it again from {remote.url}"
    return failure("checksum-mismatch", message, evidence=evidence, help=advice)


def _fetch(remote: Remote, path: Path) -> None:
    """Download to `path`, unless the right file is there."""
    import pooch

    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 16)
    try:
        pooch.retrieve(remote.url, f"sha256:{remote.sha256}", path.name, path.parent, downloader=downloader)
    except OSError as problem:
        advice = f'fetch it some other way, then call course.download("{path.name}", folder="where/it/is")'
        message = f"`{path.name}` could not be downloaded"
        raise failure("download-failed", message, where=remote.url, evidence=str(problem), help=advice) from None
    except ValueError as problem:
        raise _mismatch(f"what {remote.url} sent", str(problem), remote) from None

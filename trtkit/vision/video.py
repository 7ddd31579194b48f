"""The frames of a video file, and whether any are missing."""

from __future__ import annotations

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from trtkit import files
from trtkit.findings import Finding, error, failure, warning
from trtkit.findings.terminal import plural
from trtkit.vision.images import Frame

_MAX_FAILED_READS = 5000  # in a row; at the end of the file they fail at once
_COUNTING = (".avi", ".m4v", ".mov", ".mp4")
_SLACK_SECONDS = 0.25  # other containers state only a duration, which includes the sound's
_ADVICE = "compare the file's size with the original's, and copy or record it again"


def read(path: Path, pool: ThreadPoolExecutor) -> Generator[Frame, None, Finding | None]:
    """Yield every frame that can be decoded, reading one ahead. Returns a finding if that is not all of them."""
    cv2, video, path = _open(path)
    stated, rate = int(video.get(cv2.CAP_PROP_FRAME_COUNT)), video.get(cv2.CAP_PROP_FPS)

    def next_frame() -> tuple[Any, int, float]:
        """The pixels or None, how many frames before it could not be decoded, and its time in seconds."""
        for failed in range(_MAX_FAILED_READS):
            ok, pixels = video.read()
            if ok:
                return pixels, failed, video.get(cv2.CAP_PROP_POS_MSEC) / 1000
        return None, 0, 0

    count, damaged, last_time = 0, 0, 0.0
    pending = pool.submit(next_frame)
    try:
        while (result := pending.result())[0] is not None:
            pending = pool.submit(next_frame)
            damaged, last_time = damaged + result[1], max(last_time, result[2])
            yield Frame(result[0], source=str(path), index=count + damaged)
            count += 1
    finally:
        pending.exception()  # the read must end before the capture is released
        video.release()
    if not count:
        raise failure("image-invalid", f"`{path.name}` holds no frame that OpenCV can decode", where=str(path))
    return _missing(path, count, max(stated, count + damaged), damaged, last_time, rate)


def frame_at(path: Path, index: int) -> Frame:
    """One frame, by seeking. In a damaged video, or one with a variable frame rate, it may be a neighbour."""
    cv2, video, path = _open(path)
    try:
        video.set(cv2.CAP_PROP_POS_FRAMES, index)
        ok, pixels = video.read()
    finally:
        video.release()
    if not ok:
        raise failure("image-invalid", f"`{path.name}` has no frame {index}", where=str(path))
    return Frame(pixels, source=str(path), index=index)


def stated_length(path: Path) -> int:
    """The number of frames according to the header, or 0."""
    cv2, video, _ = _open(path)
    try:
        return max(int(video.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
    finally:
        video.release()


def _open(path: Path) -> tuple[Any, Any, Path]:
    """OpenCV, its capture of the file, and the file's checked path."""
    path = files.readable(path, "image-invalid")
    try:
        import cv2
    except ImportError:
        raise failure(
            "package-missing", "reading video needs OpenCV", help="pip install opencv-python-headless"
        ) from None
    if not files.is_unicode(name := str(path.absolute())):  # OpenCV crashes on such a name
        raise failure("file-unreadable", f"OpenCV cannot open `{path}`: its path is not UTF-8", help="rename it")
    return cv2, cv2.VideoCapture(name), path


def _missing(path: Path, count: int, stated: int, damaged: int, last_time: float, rate: float) -> Finding | None:
    message = f"`{path.name}` gave {count:,} of {plural(stated, 'frame')}"
    if stated == count or not rate > 0:
        return None
    evidence = f"its frames end at {last_time + 1 / rate:.2f} s of {stated / rate:.2f} s"
    if _is_cut(path):
        return error("input-truncated", f"{message}: it is cut short", where=str(path), evidence=evidence, help=_ADVICE)
    if damaged:
        evidence = f"{plural(damaged, 'frame')} could not be decoded"
        return error("input-truncated", f"{message}: it is damaged", where=str(path), evidence=evidence, help=_ADVICE)
    if path.suffix.lower() not in _COUNTING and stated - count <= _SLACK_SECONDS * rate:
        return None
    advice = (
        "this is harmless if it was trimmed, has a variable frame rate or has longer sound; otherwise copy it again"
    )
    return warning("input-truncated", message, where=str(path), evidence=evidence, help=advice)


def _is_cut(path: Path) -> bool:
    """Whether an MP4 or AVI file is shorter than its own headers say."""
    size, position = path.stat().st_size, 0
    with path.open("rb") as file:
        head = file.read(16)
        if head.startswith(b"RIFF"):
            return 8 + int.from_bytes(head[4:8], "little") > size
        if head[4:8] != b"ftyp":
            return False
        while position < size and (length := int.from_bytes(head[:4], "big")):
            position += max(int.from_bytes(head[8:], "big") if length == 1 else length, 8)
            file.seek(min(position, size))
            head = file.read(16)
    return position > size

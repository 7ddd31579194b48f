"""How many frames a recorded video should have, and whether any are missing."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from trtkit.findings import Finding, error, warning
from trtkit.findings.terminal import plural
from trtkit.vision.video.addresses import Source, is_live, short_name, source_name
from trtkit.vision.video.decoding import Decoding, frame_rate

if TYPE_CHECKING:
    import av

_SLACK_SECONDS = 0.25  # where a container states only a duration, which may include the sound's
_ADVICE = "compare the file's size with the original's, and copy or record it again"
_HARMLESS = "this is harmless if it was trimmed, has a variable frame rate or has longer sound; otherwise copy it again"


def stated_frames(stream: av.VideoStream) -> int:
    """The number of frames according to the header, or 0."""
    if stream.frames and "mov" in stream.container.format.name.split(","):  # its index follows the edit list
        return sum(not entry.is_discard for entry in stream.index_entries)
    return stream.frames or round(_stated_seconds(stream) * (frame_rate(stream) or 0))


def _stated_seconds(stream: av.VideoStream) -> float:
    if stream.duration and stream.time_base:
        return max(float(stream.duration * stream.time_base), 0)
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):  # Matroska's end time
        start = (stream.start_time or 0) * (stream.time_base or 0)
        return max(int(tag[1]) * 3600 + int(tag[2]) * 60 + float(tag[3]) - float(start), 0)
    return max((getattr(stream.container, "duration", None) or 0) / 1e6, 0)


def missing(source: Source, stream: av.VideoStream, decoding: Decoding, read_error: str) -> Finding | None:
    """A finding, unless `decoding` gave every frame. `read_error` is what stopped the reading, if anything did."""
    count, rate, where = decoding.count, decoding.rate, source_name(source)
    stated = max(stated_frames(stream), count + decoding.damaged)
    amount = f"{count:,} of {plural(stated, 'frame')}" if stated > count else plural(count, "frame")
    message = f"`{short_name(source)}` gave {amount}"
    evidence = f"its frames end at {decoding.seconds + 1 / rate:.2f} s of {stated / rate:.2f} s" if rate else ""
    if stated == count and not read_error:
        return None
    if not is_live(source) and _is_cut(Path(where)):
        cause = "it is cut short"
    elif read_error:
        cause, evidence = "the rest could not be read", read_error
    elif decoding.damaged:
        cause, evidence = "it is damaged", f"{plural(decoding.damaged, 'frame')} could not be decoded"
    elif not stream.frames and stated - count <= _SLACK_SECONDS * (rate or 0):
        return None
    else:
        return warning("input-truncated", message, where=where, evidence=evidence, help=_HARMLESS)
    return error("input-truncated", f"{message}: {cause}", where=where, evidence=evidence, help=_ADVICE)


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

"""`VideoWriter`: results drawn on their frames, as an MP4 file that browsers play."""

from __future__ import annotations

import contextlib
import math
import numbers
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from trtkit import files
from trtkit.files import seals
from trtkit.findings import failure
from trtkit.vision.draw import resized
from trtkit.vision.images import as_frame
from trtkit.vision.sinks.names import is_frame
from trtkit.vision.sinks.writer import Writer, image_of
from trtkit.vision.video.opening import import_av

DEFAULT_RATE = 25
_MIN_RATE, _MAX_RATE = 0.01, 1000
_MIN_TICKS = 10_000  # a second
_ROUNDING_SECONDS = 0.0011  # Matroska and FLV keep whole milliseconds
_BT709, _LIMITED_RANGE = 1, 1  # FFmpeg's numbers
# Without B-frames, a file's duration is exact even where the frames are unevenly spaced.
_ENCODERS = {"libx264": {"preset": "veryfast", "crf": "21", "bf": "0"}, "libopenh264": {"b": "8M"}}


class VideoWriter(Writer):
    """Writes results, drawn on their images, as H.264 in an MP4 file. Use it in a `with` block.

    Frames keep their times, so skipping some does not speed the video up. The first frame sets the size, and others
    are fitted into it. An odd side gains a pixel. The file appears when the writer is closed. If an error or Ctrl-C
    ends the block, it is written only if a frame came from a camera, a URL or an array.

    Args:
        path: the file to write.
        rate: evenly spaced frames a second, in place of the source's timing. Still images get 25 by default.

    Attributes:
        path: the file.
        count: the number of frames so far.

    Raises:
        TrtkitError: `output-unwritable` or `output-overwrites-input` if writing would lose a file, `package-missing`
            if PyAV has no H.264 encoder, or `invalid-argument` for a bad `rate`.

    Example:
        >>> import trtkit
        >>> from trtkit.examples import scenes
        >>> images = [scenes.digit_scene()[0]] * 3
        >>> with trtkit.Detector(scenes.digit_yolo()) as detector, trtkit.VideoWriter("out.mp4") as video:
        ...     for detections in detector.stream(images, keep_images=True):
        ...         video.write(detections)
        >>> video.count
        3
    """

    def __init__(self, path: files.PathLike, *, rate: float | None = None) -> None:
        if rate is not None and not (isinstance(rate, numbers.Real) and _MIN_RATE <= rate <= _MAX_RATE):
            raise failure("invalid-argument", f"the frame rate is from {_MIN_RATE} to {_MAX_RATE}, not {rate!r}")
        super().__init__(files.check_output(path))
        self._av, self._rate = import_av(), rate
        self._encoder = next((name for name in _ENCODERS if name in self._av.codecs_available), "")
        if not self._encoder:
            advice = "install PyAV's own wheel: pip install --force-reinstall --only-binary av av"
            raise failure("package-missing", "this build of PyAV has no H.264 encoder", help=advice)
        self._stream: Any = None
        self._source: str | None = None
        self._left: set[str] = set()

    def write(self, result: Any, picture: Any = None) -> None:
        """Add one frame.

        Args:
            result: `Detections` from `stream(..., keep_images=True)`, or a `Segmentation`.
            picture: your own BGR array or PIL image to write for the result, which then gives only the time.
        """
        self._check(result)
        if is_frame(result) and result.index and result.source in self._left and result.source != self._source:
            message = f"frames of `{result.source}` and `{self._source}` are mixed in `{self.path}`"
            raise failure("invalid-argument", message, help="use one writer for each `source`")
        bgr = _drawn(result) if picture is None else as_frame(picture).bgr()
        with self._writing(result), self._encoding():
            if self._stream is None:
                self._open(bgr.shape[:2], self._rate or result.rate)
            frame = self._av.VideoFrame.from_ndarray(_fitted(bgr, self._size), format="bgr24")
            frame = self._converter.reformat(frame, format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
            frame.pts, frame.time_base = self._clock.next(*self._timing(result)), self._clock.tick
            self._mux(frame)

    def _timing(self, result: Any) -> tuple[float | None, bool]:
        """The frame's time in its source, and whether that is another source than the last."""
        changed, self._source = result.source != self._source, result.source
        if changed and is_frame(result):
            self._left.add(result.source)
        return None if self._rate else result.seconds, changed

    def _open(self, size: tuple[int, ...], rate: float | None) -> None:
        self._size = size[0] + size[0] % 2, size[1] + size[1] % 2
        self._clock = _Clock(rate if rate and _MIN_RATE <= rate <= _MAX_RATE else DEFAULT_RATE)
        self._converter = self._av.video.reformatter.VideoReformatter()
        self._scratch = self._cleanup.enter_context(files.replacing(self._absolute))
        self._container = self._av.open(str(self._scratch), "w", format="mp4", options={"movflags": "+faststart"})
        self._cleanup.callback(self._abandon)
        self._stream = self._container.add_stream(self._encoder, self._clock.rate, dict(_ENCODERS[self._encoder]))
        codec = self._stream.codec_context
        codec.height, codec.width = self._size
        codec.pix_fmt, codec.thread_type = "yuv420p", "AUTO"
        codec.time_base = self._stream.time_base = self._clock.tick
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = _LIMITED_RANGE

    def _mux(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._clock.step  # it counts only for the last frame
            self._container.mux(packet)

    def _finish(self) -> None:
        with self._encoding():
            self._mux(None)
            self._container.close()
        seals.append(self._scratch, ".mp4")
        files.check_output(self._absolute)

    def _abandon(self) -> None:
        with contextlib.suppress(self._av.FFmpegError):
            self._container.close()
        self._stream = self._container = self._converter = None  # the encoder holds dozens of frames

    @contextlib.contextmanager
    def _encoding(self) -> Iterator[None]:
        try:
            yield
        except self._av.FFmpegError as problem:
            if isinstance(problem, OSError):
                raise
            cause = f"{self._encoder} failed on frames of {self._size[1]}x{self._size[0]}: {problem.strerror}"
            raise OSError(cause) from None


class _Clock:
    """Turns the times of frames in their sources into rising timestamps that start at 0."""

    def __init__(self, rate: float) -> None:
        self.rate = Fraction(float(rate)).limit_denominator(1001)
        factor = math.ceil(_MIN_TICKS / self.rate.numerator)
        self.tick, self.step = Fraction(1, self.rate.numerator * factor), self.rate.denominator * factor
        self._last, self._start = -self.step, 0
        self._origin: float | None = None
        self._seconds = 0.0

    def next(self, seconds: float | None, new_source: bool) -> int:
        if seconds is None or self._origin is None or new_source or seconds <= self._seconds:
            self._last = self._start = self._last + self.step
            self._origin = seconds
        else:
            ticks = (seconds - self._origin) * self.tick.denominator
            even = round(ticks / self.step) * self.step
            ticks = even if abs(ticks - even) <= _ROUNDING_SECONDS * self.tick.denominator else round(ticks)
            self._last = max(self._start + ticks, self._last + 1)
        self._seconds = seconds or 0.0
        return self._last


def _drawn(result: Any) -> np.ndarray:
    if (overlay := getattr(result, "overlay", None)) is not None:
        return overlay
    if not hasattr(result, "draw"):
        raise failure("invalid-argument", f"a `{type(result).__name__}` has nothing to draw", help="pass `picture`")
    return result.draw(image_of(result))


def _fitted(bgr: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A picture that lacks a row or a column repeats its last. Any other is resized, and centred on black."""
    rows, columns = size[0] - bgr.shape[0], size[1] - bgr.shape[1]
    if not rows and not columns:
        return np.ascontiguousarray(bgr)
    if {rows, columns} <= {0, 1}:
        return np.pad(bgr, ((0, rows), (0, columns), (0, 0)), "edge")
    bgr = resized(bgr, min(size[0] / bgr.shape[0], size[1] / bgr.shape[1]))
    rows, columns = size[0] - bgr.shape[0], size[1] - bgr.shape[1]
    return np.pad(bgr, ((rows // 2, rows - rows // 2), (columns // 2, columns - columns // 2), (0, 0)))

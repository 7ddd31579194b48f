"""Frames from video files, cameras and network streams, through PyAV, which is imported on first use."""

from trtkit.vision.video.addresses import Source, is_live, source_name
from trtkit.vision.video.decoders import DecodeError, Decoder, MakeDecoder, Unsupported
from trtkit.vision.video.reader import read
from trtkit.vision.video.recorded import frame_at, stated_length

__all__ = [
    "DecodeError",
    "Decoder",
    "MakeDecoder",
    "Source",
    "Unsupported",
    "frame_at",
    "is_live",
    "read",
    "source_name",
    "stated_length",
]

"""Reading files with clear errors, and writing them without losing anything."""

from trtkit.files.guard import check_folder, check_output, protecting
from trtkit.files.reading import (
    ENGINE_SUFFIXES,
    ENGINE_TAGS,
    PATHS,
    PathLike,
    as_list,
    digest,
    is_unicode,
    pieces,
    plugin_files,
    prefix_length,
    read_names,
    read_text,
    readable,
    sniff,
)
from trtkit.files.space import scratch_folder
from trtkit.files.writing import copy, overwrite, replacing, write

__all__ = [
    "ENGINE_SUFFIXES",
    "ENGINE_TAGS",
    "PATHS",
    "PathLike",
    "as_list",
    "check_folder",
    "check_output",
    "copy",
    "digest",
    "is_unicode",
    "overwrite",
    "pieces",
    "plugin_files",
    "prefix_length",
    "protecting",
    "read_names",
    "read_text",
    "readable",
    "replacing",
    "scratch_folder",
    "sniff",
    "write",
]

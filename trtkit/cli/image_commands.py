"""What `detect`, `segment` and `classify` share: their arguments, the loop over the images, and the listing."""

from __future__ import annotations

import argparse
import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import trtkit
from trtkit import files
from trtkit.cli import options
from trtkit.cuda import driver
from trtkit.findings import Finding, Report, failure, terminal, warning
from trtkit.findings.result import Result
from trtkit.isolation import interrupts
from trtkit.isolation.progress import reporting
from trtkit.vision import DECODERS

if TYPE_CHECKING:
    from trtkit.cli.image_outputs import Outputs

Record = dict[str, Any]  # one image's part of the JSON
Rows = list[tuple[str, ...]]

_VIDEOS_AT_ONCE = 8  # each takes a decoder, and perhaps an encoder
_SAVED = {"coco": "", "yolo": "YOLO labels in ", "frames": "frames in "}
_NOT_SETTINGS = "model", "images", "plugins", "output", "save", "rate", "max_frames"


class Picture(NamedTuple):
    """A file that `-o DIR` writes for each image: its key in the JSON, the end of its name, and its pixels."""

    key: str
    suffix: str
    pixels: Callable[[Any], Any]


class View(NamedTuple):
    """What a command makes of one result. Only `record` or `rows` is called, as `--json` decides."""

    record: Callable[[Any], Record]
    rows: Callable[[Any], Rows]
    pictures: Sequence[Picture] = ()


class Group(NamedTuple):
    """Inputs for one call of `stream`, by their places on the command line."""

    kind: str  # "images", "videos" or "live"
    sources: dict[int, Any]


def add_arguments(parser: argparse.ArgumentParser, output_help: str = "") -> None:
    parser.add_argument("model", help="an engine or an ONNX file")
    text = "an image, a folder, a video, a camera's number or a URL; Ctrl-C ends a camera or a stream"
    parser.add_argument("images", nargs="+", metavar="IMAGE", help=text)
    if output_help:
        text = f"{output_help}; or, for a name that ends in .mp4, a video"
        parser.add_argument("-o", "--output", metavar="DIR|NAME.mp4", help=text)
        text = "the MP4's frames a second; default: the source's own timing, or 25 for images"
        parser.add_argument("--rate", type=options.number, metavar="FPS", help=text)
    text = "images for each run of the model; default: chosen for the model and the input"
    parser.add_argument("--batch", type=options.count, metavar="N", help=text)
    parser.add_argument("--decoder", choices=DECODERS, help="where files are decoded; default: auto")
    text = "stop after this many images and frames in all"
    parser.add_argument("--max-frames", type=options.count, metavar="N", help=text)
    options.add_class_names(parser)
    options.add_plugins(parser)


def run(arguments: argparse.Namespace, class_name: str, view: View, **stream_options: Any) -> Listing:
    """Run a pipeline on each image. An unreadable image becomes a finding, and the rest are still processed."""
    if Path(arguments.model).suffix.lower() in files.ENGINE_SUFFIXES:
        driver.start_early()
    pipeline_class = getattr(trtkit, class_name)  # by name, so that it is imported only now
    settings = options.keywords(arguments, *_NOT_SETTINGS)
    stream_options |= {name: settings.pop(name) for name in ("batch", "decoder") if name in settings}
    groups = _grouped([_source(word) for word in arguments.images], in_order=bool(arguments.max_frames))
    outputs = None
    with contextlib.ExitStack() as stack:
        if any(getattr(arguments, name, None) is not None for name in ("output", "save", "rate")):
            from trtkit.cli.image_outputs import Outputs

            outputs = Outputs(arguments, groups, view.pictures)
        with reporting(Path(arguments.model).name) as reporter:
            reporter.step("load")
            runner = stack.enter_context(trtkit.load(arguments.model, plugins=arguments.plugins))
            pipeline = stack.enter_context(pipeline_class(runner, **settings))
        if outputs:
            outputs.name_classes(pipeline)
        listing = Listing(runner.backend, view, arguments.json, is_live=groups[-1].kind == "live")
        stream_options["on_error"] = lambda problem: listing.findings.extend(problem.report)
        with outputs or contextlib.nullcontext():
            stream = functools.partial(pipeline.stream, **stream_options)
            _process(groups, stream, listing, outputs, arguments.max_frames)
        listing.findings += pipeline.report
    listing.outputs = outputs.written() if outputs else {}
    return listing


def _source(word: str) -> Any:
    """A camera's number, or else the word. A file that has the name of a camera or a URL is that file."""
    if word.isascii() and word.isdecimal():
        return word if os.path.lexists(word) else int(word)
    return Path(word) if "://" in word and os.path.lexists(word) else word


def _grouped(sources: Sequence[Any], *, in_order: bool) -> list[Group]:
    """Videos that follow each other are read at once. Live sources come last, all at once, since they may never end."""
    from trtkit.vision.folders import is_video
    from trtkit.vision.video import is_live, source_name

    groups: list[Group] = []
    live = Group("live", {})
    for place, source in enumerate(sources):
        if is_live(source):
            if (name := source_name(source)) in map(source_name, live.sources.values()):
                raise failure("invalid-argument", f"`{name}` is given twice", help="run one command for each")
            live.sources[place] = source
            continue
        kind = "videos" if is_video(source) and not os.path.isdir(source_name(source)) else "images"  # noqa: PTH112
        joins = bool(groups) and groups[-1].kind == kind
        if joins and kind == "videos":
            names = list(map(source_name, groups[-1].sources.values()))
            joins = not in_order and len(names) < _VIDEOS_AT_ONCE and source_name(source) not in names
        if not joins:
            groups.append(Group(kind, {}))
        groups[-1].sources[place] = source
    return [*groups, live] if live.sources else groups


def _process(
    groups: Sequence[Group],
    stream: Callable[..., Iterator[Any]],
    listing: Listing,
    outputs: Outputs | None,
    limit: int | None,
) -> None:
    """If a source is live, Ctrl-C only ends the loop."""
    from trtkit.vision.video import source_name

    whole = interrupts.deferred if listing.is_live else contextlib.nullcontext
    group = groups[0]
    try:
        for group in groups:
            if listing.count == limit:
                break
            places = {source_name(source): place for place, source in group.sources.items()}
            first = min(group.sources)
            mixed = {"interleave": True} if group.kind != "images" and len(group.sources) > 1 else {}
            with contextlib.ExitStack() as stack:
                if group.kind == "live" and not listing.as_json:  # its results show the progress
                    stack.enter_context(reporting("stream", lambda step: None))
                results = stream(list(group.sources.values()), **mixed)
                stack.callback(getattr(results, "close", lambda: None))
                for result in itertools.islice(results, limit and limit - listing.count):
                    place = places[result.source] if mixed else first
                    with whole():
                        listing.add(place, result, outputs.write(place, result) if outputs else {})
                    if group.kind == "live" and not listing.print_so_far():
                        return
            if outputs and group.kind == "videos":
                outputs.end(group)
    except KeyboardInterrupt:
        if not listing.is_live or not listing.count:
            raise
        if group.kind != "live":
            listing.findings.append(warning("interrupted", "stopped on request, before all files were read"))


@dataclass(repr=False)
class Listing(Result):
    backend: str
    view: View
    as_json: bool
    is_live: bool = False
    count: int = 0
    findings: list[Finding] = field(default_factory=list)
    outputs: dict[str, Any] = field(default_factory=dict)
    _entries: dict[int, list[Any]] = field(default_factory=dict)  # records or text, by the input's place
    _decoders: set[str] = field(default_factory=set)

    @property
    def report(self) -> Report:  # type: ignore[override]
        return Report(self.findings)

    def add(self, place: int, result: Any, written: Record) -> None:
        frame = {} if result.seconds is None else {"frame": result.index, "seconds": round(result.seconds, 6)}
        entry: Record | str
        if self.as_json:
            entry = {"path": result.source, **frame, "decoder": result.decoder, **self.view.record(result), **written}
        else:
            title = f"{result.source}, frame {result.index}" if frame else result.source
            indented = [("", *row) for row in self.view.rows(result) or [("nothing found",)]]
            entry = f"{terminal.printable(title)}\n{terminal.table((), indented)}"
        self._entries.setdefault(place, []).append(entry)
        self._decoders.add(result.decoder)
        self.count += 1

    def print_so_far(self) -> bool:
        """In text mode, print the entries and forget them. False if standard output takes no more."""
        if self.as_json:
            return True
        entries, self._entries = self._in_order(), {}
        try:
            print(*entries, sep="\n", flush=True)
        except OSError:  # it is met again, and reported, when the rest is printed
            return False
        return True

    def _in_order(self) -> list[Any]:
        return [entry for place in sorted(self._entries) for entry in self._entries[place]]

    def to_text(self) -> str:
        paths = [*self.outputs.get("videos", ())]
        paths += [f"{words}{self.outputs[key]}" for key, words in _SAVED.items() if key in self.outputs]
        decoders = " and ".join(sorted(filter(None, self._decoders)))
        last = f"run by {self.backend}" + (decoders and f"; decoded by {decoders}")
        return "\n".join([*self._in_order(), *(terminal.printable(f"wrote {path}") for path in paths), last])

    def to_dict(self) -> dict[str, Any]:
        return {**self.report.to_dict(), "backend": self.backend, "images": self._in_order(), **self.outputs}

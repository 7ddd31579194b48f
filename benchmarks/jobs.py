"""Time whole jobs beside Ultralytics on the same TensorRT engines, in one run, and check the ratios' targets.

    python -m benchmarks.jobs PHOTOS --detect E [--batch E] [--segment E] [--pose E] [--only JOB]

Each E is an FP16 engine from `trtkit build`: `--batch` is the `--detect` model with a batch of 32, and the others have
a batch of one. Needs Ultralytics with torch on CUDA, and the `codecs` extra.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import ultralytics
from ultralytics.utils import ASSETS

import trtkit
from benchmarks.clips import write_clip
from benchmarks.clock import side_by_side
from trtkit.engine import plan
from trtkit.findings.terminal import table
from trtkit.vision.folders import image_files
from trtkit.vision.images import read_image

FILES, FRAMES, ROUNDS = 4096, 1800, 3
PEER_ITEMS = 400  # Ultralytics' rate is steady long before this, so it is stopped there
BUS = ASSETS / "bus.jpg"

Row = tuple[str, str, str, float, float]  # the job, trtkit, what it is held against, the ratio and its target


def rate(make: Callable[[], Iterable[Any]], rounds: int = ROUNDS) -> float:
    """The median items a second from the call to the last result, after one round to warm up."""
    rates = []
    for _ in range(rounds + 1):
        started = time.perf_counter()
        rates.append(sum(1 for _ in make()) / (time.perf_counter() - started))
    return statistics.median(rates[1:])


def for_ultralytics(engine: Path, folder: Path) -> Path:
    """The very same engine, with the metadata that Ultralytics looks for in front of it."""
    with trtkit.Detector(engine) as detector:
        names = dict(enumerate(detector.names or map(str, range(detector.layout.classes))))
        metadata = {"task": "detect", "stride": 32, "imgsz": detector.size} | detector.runner.metadata
        metadata |= {"batch": 1, "names": names}
    prefix = json.dumps(metadata).encode()
    (folder / engine.name).write_bytes(len(prefix).to_bytes(4, "little") + prefix + plan.read(engine).content())
    return folder / engine.name


def peer(engine: Path, folder: Path) -> Callable[..., Any]:
    return functools.partial(ultralytics.YOLO(str(for_ultralytics(engine, folder))).predict, device=0, verbose=False)


def peer_rate(engine: Path, source: Path, folder: Path) -> float:
    """From its first result on, which leaves out its listing of the files."""
    results = peer(engine, folder)(str(source), stream=True)
    return rate(lambda: itertools.islice(results, PEER_ITEMS // 2), 2)


def one_image(arguments: argparse.Namespace, folder: Path) -> Iterator[Row]:
    image = read_image(BUS)
    for task in filter(vars(arguments).get, ("detect", "segment", "pose")):
        predict = peer(getattr(arguments, task), folder)
        with trtkit.Detector(getattr(arguments, task)) as detector:
            if len(detector(image)) != len(predict(image)[0]):
                raise SystemExit(f"{task}: trtkit and Ultralytics find different numbers of objects")
            calls = {"ours": functools.partial(detector, image), "theirs": functools.partial(predict, image)}
            ours, theirs = side_by_side(calls, runs=150).values()
        yield f"one image, {task}", f"{ours:.2f} ms", f"Ultralytics {theirs:.2f} ms", theirs / ours, 3


def jpegs(arguments: argparse.Namespace, folder: Path) -> Iterator[Row]:
    from nvidia import nvimgcodec

    (copies := folder / "jpegs").mkdir()
    for number, photo in zip(range(FILES), itertools.cycle(image_files(arguments.photos))):
        shutil.copyfile(photo, copies / f"{number}.jpg")
    theirs = peer_rate(arguments.detect, copies, folder)
    with trtkit.Detector(arguments.detect) as detector:
        ours = rate(lambda: detector.stream(copies))
        on_cpu = rate(functools.partial(detector.stream, image_files(copies)[:PEER_ITEMS], decoder="cpu"), 1)
    yield "JPEG folder", f"{ours:,.0f}/s", f"Ultralytics {theirs:,.0f}/s", ours / theirs, 10
    yield "JPEG folder, decoded on the CPU", f"{on_cpu:,.0f}/s", f"Ultralytics {theirs:,.0f}/s", on_cpu / theirs, 0
    if not arguments.batch:
        return

    decoder, data = nvimgcodec.Decoder(), [path.read_bytes() for path in image_files(copies)]
    alone = rate(lambda: (image for start in range(0, FILES, 64) for image in decoder.decode(data[start : start + 64])))
    with trtkit.load(arguments.batch) as runner, trtkit.Detector(runner) as detector:
        feeds = runner.sample()
        milliseconds = statistics.median(itertools.islice(runner.timings(feeds, transfers=False), 10, 60))
        engine = len(next(iter(feeds.values()))) / milliseconds * 1000
        ours = rate(lambda: detector.stream(copies))
    against = f"decoder alone {alone:,.0f}/s, engine alone {engine:,.0f}/s"
    yield "JPEG folder, batch engine", f"{ours:,.0f}/s", against, ours / min(alone, engine), 0.7


def videos(arguments: argparse.Namespace, folder: Path) -> Iterator[Row]:
    import PyNvVideoCodec

    if not (clip := arguments.clip or folder / "clip.mp4").exists():
        write_clip(clip, image_files(arguments.photos), FRAMES)
    copies = [shutil.copyfile(clip, folder / f"copy-{number}.mp4") for number in range(4)]

    def decoded() -> Iterator[Any]:
        demuxer = PyNvVideoCodec.CreateDemuxer(filename=str(clip))
        decoder = PyNvVideoCodec.CreateDecoder(gpuid=0, codec=demuxer.GetNvCodecId(), usedevicememory=True)
        return (frame for packet in demuxer for frame in decoder.Decode(packet))

    alone, theirs = rate(decoded), peer_rate(arguments.detect, clip, folder)
    for name, engine in (("", arguments.detect), (", batch engine", arguments.batch))[: 1 + bool(arguments.batch)]:
        with trtkit.Detector(engine) as detector:
            one = rate(functools.partial(detector.stream, clip))
            four = rate(functools.partial(detector.stream, copies, interleave=True))
        yield f"1080p H.264{name}", f"{one:,.0f}/s", f"decoder alone {alone:,.0f}/s", one / alone, 0.9
        yield f"1080p H.264{name}", f"{one:,.0f}/s", f"Ultralytics {theirs:,.0f}/s", one / theirs, 0
        yield f"four such files{name}", f"{four:,.0f}/s", f"one file {one:,.0f}/s", four / one, 3


def process(arguments: argparse.Namespace, folder: Path) -> Iterator[Row]:
    code = "import sys, ultralytics; ultralytics.YOLO(sys.argv[1])(sys.argv[2])"
    bare = "from trtkit.cuda import driver; driver.start_early()"
    commands = ["-m", "trtkit", "detect", arguments.detect], ["-c", code, for_ultralytics(arguments.detect, folder)]

    def once(*words: Any) -> list[object]:
        return [subprocess.run([sys.executable, *words, BUS], check=True, capture_output=True)]

    ours, theirs, floor = (1 / rate(functools.partial(once, *words), 2) for words in (*commands, ["-c", bare]))
    yield "a process that only starts CUDA", f"{floor:.2f} s", f"Ultralytics {theirs:.2f} s", theirs / floor, 0
    yield "a whole process, one image", f"{ours:.2f} s", f"Ultralytics {theirs:.2f} s", theirs / ours, 4


def main() -> int:
    jobs = {job.__name__: job for job in (one_image, jpegs, videos, process)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder of COCO's JPEG files")
    for name in ("detect", "batch", "segment", "pose"):
        parser.add_argument(f"--{name}", type=Path, required=name == "detect", metavar="ENGINE")
    parser.add_argument("--clip", type=Path, help="a 1080p H.264 file; by default one is made from the photos")
    parser.add_argument("--only", action="append", choices=jobs)
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.only or jobs:
            for *words, ratio, target in jobs[name](arguments, Path(folder)):
                verdict = f">= {target}: {'met' if ratio >= target else 'MISSED'}" if target else ""
                rows.append((*words, f"{ratio:.2f}", verdict))
                print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
    with trtkit.load(arguments.detect) as runner:
        print(f"{runner.backend}; Ultralytics {ultralytics.__version__}")
    print(table(("job", "trtkit", "against", "ratio", "target"), rows))
    return any("MISSED" in row[-1] for row in rows)


if __name__ == "__main__":
    sys.exit(main())

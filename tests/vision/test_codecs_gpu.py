"""Streams through the GPU's decoders, against the same streams decoded on the CPU."""

import gc
import itertools
import shutil
import warnings

import numpy as np
import pytest
from PIL import Image

import trtkit
from benchmarks.clips import write_clip
from tests.support.rtsp import RtspServer
from tests.vision.test_detector_gpu import megabytes
from trtkit.cuda import driver
from trtkit.vision.codecs import jpeg, nvdec
from trtkit.vision.codecs.decoders import usable
from trtkit.vision.sources import frames

pytestmark = pytest.mark.gpu

SMALL = (360, 640)


@pytest.fixture(scope="module")
def detector(yolo_engine):
    if not all(usable(name, required=False) for name in (jpeg.NAME, nvdec.NAME)):
        pytest.skip("needs nvImageCodec and PyNvVideoCodec")
    with trtkit.Detector(yolo_engine) as detector:
        yield detector


@pytest.fixture(scope="module")
def photos(test_data):
    return sorted(test_data("data/coco_val128").glob("images/*/*.jpg"))


@pytest.fixture(scope="module")
def clip(photos, tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", photos, 100, SMALL)


def decoded(detector, source, **options):
    return frames(source, gpu=detector._decoders, gpu_required=True, **options)


def differences(detector, source):
    """For each frame, who decoded it and its mean distance from the CPU's."""
    found = []
    for ours, theirs in zip(decoded(detector, source), frames(source), strict=True):
        assert (ours.source, ours.index, ours.size) == (theirs.source, theirs.index, theirs.size)
        assert ours.seconds == pytest.approx(theirs.seconds)
        found.append((ours.decoder, np.abs(ours.bgr().astype(int) - theirs.bgr()).mean()))
    print("the largest mean difference:", max(distance for _, distance in found))
    return found


def test_jpegs_equal_pillows(detector, photos):
    found = differences(detector, photos[0].parent)
    assert sum(name == jpeg.NAME for name, _ in found) > 120 and max(distance for _, distance in found) < 2


def test_jpegs_as_people_save_them(detector, photos, tmp_path):
    photo = Image.open(photos[0]).crop((0, 0, 333, 201))
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        photo.save(tmp_path / f"a turned {orientation}.JPG", exif=exif, subsampling=0)
    photo.save(tmp_path / "b progressive.jpg", progressive=True, subsampling=0)
    photo.convert("L").save(tmp_path / "c 猫.jpeg")
    photo.convert("CMYK").save(tmp_path / "d print.jpg")
    photo.save(tmp_path / "e really a png.jpg", "PNG")
    photo.save(tmp_path / "f.png")
    names, distances = zip(*differences(detector, tmp_path), strict=True)
    assert names == (jpeg.NAME,) * 10 + ("Pillow",) * 3 and max(distances) < 2


def test_a_damaged_jpeg_is_named_and_the_rest_go_on(detector, photos, tmp_path):
    for number in range(6):
        shutil.copyfile(photos[number], tmp_path / f"{number}.jpg")
    (tmp_path / "1.jpg").write_bytes(photos[1].read_bytes()[:20_000])
    (tmp_path / "3.jpg").write_bytes(b"\xff\xd8\xff" + bytes(100) + b"\xff\xd9")
    (tmp_path / "4.jpg").write_bytes(b"")
    problems = []
    results = list(detector.stream(tmp_path, decoder="gpu", on_error=problems.append))
    assert [result.source[-5] for result in results] == list("025")
    assert [problem.code for problem in problems] == ["image-invalid"] * 3


def test_many_jpegs_go_to_the_gpu_by_themselves(detector, photos):
    assert [next(detector.stream(photos * count)).decoder for count in (1, 8)] == ["Pillow", jpeg.NAME]
    results, on_cpu = (list(detector.stream(photos[0].parent, decoder=decoder)) for decoder in ("gpu", "cpu"))
    assert (results[0].decoder, on_cpu[0].decoder) == (jpeg.NAME, "Pillow")
    assert [result.source for result in results] == list(map(str, photos))
    assert sum(map(len, results)) == pytest.approx(sum(map(len, on_cpu)), rel=0.02)
    assert "<img" in results[0].to_html()


@pytest.mark.parametrize(
    ("name", "settings", "decoder"),
    [
        ("plain.mp4", {}, nvdec.NAME),
        ("odd.mkv", {"size": (250, 330)}, nvdec.NAME),
        ("transport.ts", {}, nvdec.NAME),
        ("hd.mp4", {"colorspace": 1, "size": (1080, 1920)}, nvdec.NAME),
        ("full.mp4", {"color_range": 2}, nvdec.NAME),
        ("hevc.mp4", {"codec": "libx265"}, nvdec.NAME),
        ("deep.mp4", {"codec": "libx265", "pix_fmt": "yuv420p10le"}, nvdec.NAME),
        ("deep-h264.mp4", {"pix_fmt": "yuv420p10le"}, None),  # only the newest GPUs decode it
        ("chroma.mp4", {"pix_fmt": "yuv444p"}, "PyAV"),
        ("tiny.mp4", {"size": (8, 8)}, "PyAV"),
    ],
)
def test_videos_equal_pyavs(detector, photos, tmp_path, name, settings, decoder):
    found = differences(detector, write_clip(tmp_path / name, photos, 35, **{"size": SMALL, **settings}))
    assert len(found) == 35 and max(distance for _, distance in found) < 2
    assert decoder is None or {name for name, _ in found} == {decoder}


def test_a_video_whose_size_changes(detector, photos, tmp_path):
    parts = [write_clip(tmp_path / f"{size[0]}.ts", photos, 20, size) for size in (SMALL, (240, 320), (480, 854))]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", trtkit.InputWarning)  # its stated length is that of one part
        found = differences(detector, tmp_path / "joined.ts")
    assert len(found) == 60 and all(name == nvdec.NAME and distance < 2 for name, distance in found)


def test_a_truncated_video_is_reported(detector, photos, tmp_path):
    whole = write_clip(tmp_path / "whole.avi", photos, 90, SMALL).read_bytes()
    (tmp_path / "cut.avi").write_bytes(whole[: len(whole) // 2])
    problems = []
    results = list(detector.stream(tmp_path / "cut.avi", on_error=problems.append))
    assert 0 < len(results) < 90 and results[0].decoder == nvdec.NAME
    assert [problem.code for problem in problems] == ["input-truncated"]


def test_four_videos_at_once_give_the_results_of_each(detector, clip, tmp_path):
    alone = [result.to_list() for result in detector.stream(clip)]
    copies = [str(shutil.copyfile(clip, tmp_path / f"{number}.mp4")) for number in range(4)]
    results = list(detector.stream(copies, interleave=True))
    assert any(alone) and {result.decoder for result in results} == {nvdec.NAME}
    assert len(list(itertools.groupby(result.source for result in results))) > 4
    for copy in copies:
        assert [result.to_list() for result in results if result.source == copy] == alone
    assert "<img" in results[-1].to_html()
    next(detector.stream(copies, interleave=True))  # one that is abandoned must not spoil anything
    assert [result.to_list() for result in detector.stream(clip)] == alone


def test_a_stream_that_only_the_garbage_collector_frees(yolo_engine, detector, photos, clip):
    for source in (photos * 8, clip):
        cycle = [trtkit.Detector(yolo_engine).stream(source)]
        assert next(cycle[0]).decoder in (jpeg.NAME, nvdec.NAME)
        cycle.append(cycle)
        del cycle
        gc.collect()
    assert len(list(detector.stream(clip))) == 100


def test_rtsp_is_decoded_on_the_gpu_through_a_cut(detector, clip):
    with RtspServer(clip) as server, pytest.warns(trtkit.InputWarning, match="interrupted"):
        results = detector.stream(server.url)
        before = list(itertools.islice(results, 10))
        server.cut()
        after = [*itertools.takewhile(lambda _: server.plays < 2, results), *itertools.islice(results, 20)]
        results.close()
    indices = [result.index for result in before + after]
    assert indices == sorted(set(indices)) and len(indices) >= 30 and any(map(len, after))
    assert {result.decoder for result in before + after} == {nvdec.NAME} and "<img" in after[-1].to_html()


@pytest.mark.parametrize("kind", ["video", "jpeg"])
def test_memory_is_flat_over_20_000_frames(head_engine, detector, photos, tmp_path, kind):
    source = [write_clip(tmp_path / "long.mp4", photos, 1000, SMALL)] * 4 if kind == "video" else (photos * 32)[:4000]
    with trtkit.Detector(head_engine("yolov8n-seg")) as masks:

        def work(rounds):
            assert sum(1 for _ in masks.stream(source * rounds)) == 4000 * rounds
            with driver.context(0) as cuda:  # only now does the driver take back the last images' memory
                driver.check(cuda.api.cuCtxSynchronize())
            return megabytes()

        before = work(1)
        lanes = len(masks._lanes._idle[1])  # they are made as needed, so one more would show as growth
        host, gpu = work(5) - before
        print(f"lanes: {lanes}, and then {len(masks._lanes._idle[1])}")
    print(f"growth over 20,000 frames: host {host:.1f} MiB, GPU {gpu:.1f} MiB")
    assert host < 32 and gpu < 32

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import trtkit
from benchmarks.accuracy import found_and_labelled, images_of, without_lone_classes
from tests.support.helpers import fails
from tests.support.images import picture, same
from trtkit.cuda import driver
from trtkit.graph.outputs.boxes import Selection
from trtkit.measure.accuracy import mean_average_precision
from trtkit.vision.detect.postprocess import decode
from trtkit.vision.images import read_image
from trtkit.vision.letterboxing import letterbox

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def detector(yolo_engine, yolo):
    with trtkit.Detector(yolo_engine, names=trtkit.load(yolo()).metadata["names"]) as detector:
        yield detector


@pytest.fixture(scope="module")
def coco(test_data):
    return test_data("data/coco_val128")


@pytest.fixture(scope="module")
def photos(coco):
    return [read_image(path) for path in images_of(coco)[:24]]


def test_the_bus_from_every_kind_of_memory(detector, bus):
    image = read_image(bus)
    pinned = trtkit.pinned_empty(image.shape)
    pinned[...] = image
    first = detector(bus)
    assert first.counts() == {"bus": 1, "person": 4}
    for given in (image, pinned, trtkit.DeviceArray.from_numpy(image), np.dstack([image, image[..., 0]])):
        assert same(detector(given), first)
    assert detector._lanes._idle[1][-1].context.replayer.graph
    assert trtkit.benchmark(detector, image, runs=20).clock == "CUDA events"


def test_the_graph_equals_the_twins_around_the_same_engine(detector, photos):
    for image in photos:
        tensor, placement = letterbox(image)
        outputs = detector.runner.run(tensor)
        for confidence in (0.25, 0.001):
            expected = decode(outputs, 0, detector.layout, placement, Selection(confidence))
            np.testing.assert_array_equal(detector(image, confidence=confidence).boxes, expected[:, :4])


def test_the_engine_is_as_accurate_as_the_model(yolo_engine, yolo, coco):
    sides = [found_and_labelled(model, coco) for model in (yolo_engine, yolo())]
    whole = [mean_average_precision(pairs) for pairs in sides]
    steady = [mean_average_precision(without_lone_classes(pairs)) for pairs in sides]
    print(f"mAP50-95 of the engine and the model: {whole}; without the classes that have one box: {steady}")
    assert steady[0] == pytest.approx(steady[1], abs=0.005)
    assert whole[0] == pytest.approx(whole[1], abs=0.01)  # one swap in such a class moves it by 0.006


def test_the_engine_agrees_with_the_model_box_by_box(yolo_engine, yolo, coco):
    result = trtkit.compare(yolo(), yolo_engine, images=images_of(coco), precision="fp16")
    print(result)
    assert result.passed and result.task.agreed > 400


def test_eight_threads_give_the_single_thread_results(detector, photos):
    tensors = [letterbox(image)[0] for image in photos]

    def work(index):
        return detector(photos[index]).to_list(), detector.runner.run(tensors[index])["output0"].tobytes()

    expected = list(map(work, range(len(photos))))
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda turn: work(turn % 24) == expected[turn % 24], range(960)))


def test_a_stream_keeps_order_though_its_source_reuses_one_buffer(detector, photos):
    images = [np.ascontiguousarray(image[:200, :300]) for image in photos if image.shape[1] >= 300]
    buffer = trtkit.pinned_empty(images[0].shape)

    def camera():
        for image in images:
            buffer[...] = image
            yield buffer

    for found, image in zip(detector.stream(camera()), images, strict=True):
        assert same(found, detector(image))
    next(detector.stream(photos))  # one that is abandoned must not spoil the lanes
    assert all(map(same, detector.batch(photos), map(detector, photos)))


@pytest.mark.parametrize(("name", "size"), [("tiny_yolo", None), ("tiny_yolo", (40, 128)), ("half_yolo", None)])
def test_batches_on_dynamic_and_fixed_engines(engines, name, size):
    images = [picture(20 + 7 * seed, 90 - 5 * seed, seed) for seed in range(11)]
    with trtkit.Detector(engines(name), size=size, iou=1, confidence=0) as detector:
        assert detector.names == ["a", "b", "猫"]
        for count in (11, 2, 5):
            for found, image in zip(detector.batch(images[:count]), images[:count], strict=True):
                alone = detector(image)
                assert len(found) == len(alone) > 50
                np.testing.assert_allclose(np.sort(found.boxes, axis=0), np.sort(alone.boxes, axis=0), atol=0.2)
    with fails("runner-closed"):
        detector(images[0])


def test_a_size_outside_the_profile_is_named(engines):
    with fails("shape-out-of-profile"):
        trtkit.Detector(engines("tiny_yolo"), size=256)


def megabytes():
    gc.collect()
    with driver.context(0) as cuda:
        free, total = driver.check(cuda.api.cuMemGetInfo())
    return np.array([psutil.Process().memory_info().rss, total - free]) / 2**20


def test_memory_is_flat_over_20_000_inferences(detector, photos):
    tensor = letterbox(photos[0])[0]

    def work(count):
        for turn in range(count // 4):
            detector(photos[turn % len(photos)])
            detector.runner.run(tensor, device=turn % 500 < 100)
        assert sum(1 for _ in detector.stream(photos[turn % len(photos)] for turn in range(count // 2))) == count // 2

    work(800)
    before = megabytes()
    work(20_000)
    host, gpu = megabytes() - before
    print(f"growth over 20,000 inferences: host {host:.1f} MiB, GPU {gpu:.1f} MiB")
    assert host < 4 and gpu < 4


def test_memory_is_flat_over_50_loads(yolo_engine, photos):
    def cycle(count):
        for _ in range(count):
            with trtkit.Detector(yolo_engine) as detector:
                assert len(detector(photos[0])) == len(detector(photos[0]))
        return megabytes()

    before = cycle(5)
    host, gpu = cycle(50) - before
    print(f"growth over 50 loads: host {host:.1f} MiB, GPU {gpu:.1f} MiB")
    assert host < 25 and gpu < 4

"""Shipped projects, compiled and run. They need CMake, nvcc, and the installed TensorRT's headers."""

import functools
import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest

import trtkit
from tests.support import models
from tests.support.shipping import headers, run, tool
from trtkit import examples, shipping
from trtkit.engine import api
from trtkit.vision.images import read_image

pytestmark = pytest.mark.gpu


def compiled(project):
    """Build against the libraries that Python uses, and return a function that runs one of the programs."""
    major, minor = api.find().version.split(".")[:2]
    package = importlib.util.find_spec("tensorrt_libs") or importlib.util.find_spec("tensorrt")
    root, libraries = headers(f"8.{minor}" if major == "8" else major), Path(package.origin).parent
    cmake = functools.partial(run, tool("cmake"), cwd=project.folder)
    cmake("-S", ".", "-B", "build", f"-DTensorRT_ROOT={root}", f"-DTensorRT_LIBRARY_DIR={libraries}")
    if "warning" in (log := cmake("--build", "build", "-j")):
        print(log)

    def program(name, *words, status=0):
        print(output := run(project.folder / "build" / name, *words, cwd=project.folder, status=status))
        return output

    program.folder = project.folder
    return program


def passes_strictly(program):
    output = program("self_test")
    return "This engine was recorded" in output and "PASSED" in output


@pytest.mark.parametrize("name", ["two_inputs", "nonzero", "reshape"])
def test_tensors(name, engines, tmp_path):
    program = compiled(shipping.cpp(engines(name), tmp_path))
    assert passes_strictly(program)
    inputs = sorted(tmp_path.glob("recorded/0-input*.npy"))
    assert "2 thread(s)" in program("infer", *inputs, "--save", "out", "--time", 20, "--threads", 2)
    expected = np.load(tmp_path / "recorded" / "0-output0.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out0.npy"), expected)
    np.save(tmp_path / "recorded" / "0-output0.npy", expected + 1)
    assert "FAILED" in program("self_test", status=1)


@pytest.fixture(scope="module")
def classifier(engines, tmp_path_factory):
    digits = np.rint(examples.mnist_digits()[0][:4, 0] * 255).astype(np.uint8)
    images = [*digits[:3], digits[3].repeat(7, 0).repeat(3, 1)]
    folder = tmp_path_factory.mktemp("classifier")
    return compiled(shipping.cpp(engines("mnist"), folder, onnx=examples.mnist_model(), images=images))


def test_classifier(classifier):
    assert passes_strictly(classifier)
    assert "recorded/2.ppm\n  2  " in classifier("infer", "recorded/2.ppm", "--time", 200)


def test_an_engine_built_by_the_project_passes_its_self_test(engines, tmp_path):
    program = compiled(shipping.cpp(engines("two_inputs"), tmp_path, onnx=models.two_inputs()))
    program("build_engine", "here.engine")
    assert "PASSED" in program("self_test", "--engine", "here.engine")
    assert "exists" in program("build_engine", "here.engine", status=1)


def test_segmenter(engines, tmp_path):
    image = examples.nuclei()[0]
    images = [image, image[:100, :333], np.tile(image, (1, 8, 1))[:300]]  # as it is, padded, and in two tiles
    program = compiled(shipping.cpp(engines("unet"), tmp_path, images=images))
    assert passes_strictly(program)
    assert "nucleus" in program("infer", "recorded/0.ppm", "--save", "out", "--time", 100)
    assert (read_image(tmp_path / "out0-overlay.ppm") == read_image(tmp_path / "recorded" / "0-overlay.ppm")).all()


@pytest.mark.parametrize(("name", "settings"), [("half_yolo", {"classes": ["a", "猫"], "iou": 0.3}), ("painter", {})])
def test_fixed_batches_of_fp16(name, settings, engines, tmp_path):
    assert passes_strictly(compiled(shipping.cpp(engines(name), tmp_path, **settings)))


@pytest.fixture(scope="module")
def detector(yolo_engine, bus, tmp_path_factory):
    image, folder = read_image(bus), tmp_path_factory.mktemp("detector")
    return compiled(shipping.cpp(yolo_engine, folder, task="detect", images=[image, image[300:901, 5:]]))


def test_detector(detector):
    assert passes_strictly(detector)
    assert len(np.load(detector.folder / "recorded" / "0-boxes.npy")) == 5
    assert "one CUDA graph" in detector("infer", "recorded/0.ppm", "--time", 200, "--threads", 4)


def test_the_detector_is_no_slower_than_python(detector, yolo_engine, bus):
    """Needs a quiet GPU. The two take turns, and the best median of each counts; 2% is allowed for noise."""
    image, rounds = read_image(bus), []
    with trtkit.Detector(yolo_engine) as python:
        for _ in range(3):
            medians = re.findall(r"median ([\d.]+) ms", detector("infer", "recorded/0.ppm", "--time", 500))
            rounds.append([trtkit.benchmark(python, image, runs=500, warmup=50).median_ms, *map(float, medians)])
    in_python, in_cpp, pinned = np.min(rounds, axis=0)
    print(f"detector on bus.jpg: Python {in_python:.4f} ms, C++ {in_cpp:.4f} ms, C++ from pinned {pinned:.4f} ms")
    assert in_cpp <= 1.02 * in_python


def test_triton_gets_its_shapes_and_container_from_an_engine_without_a_record(engines, tmp_path):
    (tmp_path / "bare.engine").write_bytes(engines("mnist").path.read_bytes())
    shipment = shipping.triton(tmp_path / "bare.engine", tmp_path / "out")
    print(shipment)
    assert shipment.details["max_batch_size"] == 4 and "triton-batching-unchecked" not in shipment.report.codes
    assert "dims: [ 1, 28, 28 ]" in (tmp_path / "out" / "bare" / "config.pbtxt").read_text()
    assert (shipment.details["container"] is None) == ("triton-no-container" in shipment.report.codes)

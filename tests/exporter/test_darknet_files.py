"""Darknet's files as people have them, and what `export` says about those that are wrong."""

import struct
import subprocess
import sys

import numpy as np
import pytest

import trtkit
from tests.support.darknet import conv, head, layer, network, write
from tests.support.helpers import called, fails
from trtkit.deployment.pytorch import PyTorchModel
from trtkit.engine import profiles
from trtkit.graph.source import read

SMALL = network(conv(4, stride=2), conv(4, stride=2), head())


@pytest.fixture
def small(tmp_path):
    return write(tmp_path, SMALL)


def exported(pair, **settings):
    return trtkit.export(pair[0], weights=pair[1], **settings)


def line_of(text, fragment):
    return f"net.cfg:{text[: text.rindex(fragment)].count(chr(10)) + 1}"


def test_the_command_writes_a_detector(small, tmp_path, capsys):
    (tmp_path / "labels.txt").write_text("cat\r\nwild dog\r\n\r\n")
    options = ("--size", 64, 96, "--dynamic", "--names", tmp_path / "labels.txt", "-o", tmp_path / "net.onnx")
    status, data = called(capsys, "export", small[0], "--weights", small[1], *options)
    assert (status, data["verdict"], data["findings"]) == (0, "not established", [])
    source = read(tmp_path / "net.onnx")
    assert (source.inputs["images"].shape, source.outputs["output"].shape) == ((-1, 3, 64, 96), (-1, 768, 7))
    assert (source.metadata["task"], source.metadata["preprocessing"]["resize"]) == ("detect", "stretch")
    detector = trtkit.Detector(source.path)
    assert (detector.layout.name, detector.names) == ("objectness", ["cat", "wild dog"])


def test_it_needs_no_torch(small):
    code = "import sys, trtkit; sys.modules['torch'] = None; trtkit.export(sys.argv[1], weights=sys.argv[2])"
    subprocess.run([sys.executable, "-c", code, *small], check=True)


@pytest.mark.parametrize("classes", [1, 2])
def test_an_unusual_head_without_names_is_recognised(tmp_path, classes):
    result = exported(write(tmp_path, network(conv(4, stride=2), head(classes), letter_box=1)))
    layout = trtkit.Detector(result).layout
    assert (layout.name, layout.classes) == ("objectness", classes)
    assert read(result).metadata["preprocessing"]["resize"] == "letterbox"


def test_deploy_exports_for_the_shapes_that_it_is_given(small, tmp_path):
    model, output = PyTorchModel.of(small[0], None, small[1], None, None), tmp_path / "net.onnx"
    batches = profiles.parse({"images": ((1, 3, 64, 96), (2, 3, 64, 96), (4, 3, 64, 96))})
    assert read(model.export(output, None, batches)).inputs["images"].shape == (-1, 3, 64, 96)
    assert read(model.export(output, None, [])).inputs["images"].shape == (1, 3, 32, 48)
    with fails("invalid-argument", "only the batch"):
        model.export(output, None, profiles.parse({"images": ((1, 3, 32, 32), (1, 3, 64, 64), (1, 3, 96, 96))}))


def test_a_fixed_batch(small):
    assert read(exported(small, shapes={"images": (4, 3, 16, 16)})).outputs["output"].shape == (4, 32, 7)


def test_names_beside_the_cfg_are_used_only_if_one_list_fits(small, tmp_path):
    for name, text in {"obj": "cat\ndog\n", "coco": "a\nb\nc\n", "empty": ""}.items():
        (tmp_path / f"{name}.names").write_text(text)
    result = exported(small)
    assert read(result).metadata["names"] == ["cat", "dog"]
    assert (result.report.codes, "obj.names" in str(result.report)) == (["darknet-names"], True)
    (tmp_path / "other.names").write_text("x\ny\n")
    assert "obj.names and other.names" in str(exported(small).report)
    with fails("invalid-argument", "3 class names", "classes=2"):
        exported(small, names=tmp_path / "coco.names")


@pytest.mark.parametrize(
    "content",
    [
        SMALL.replace("\n", "\r\n").encode("utf-8-sig"),
        SMALL.encode("utf-16"),
        ("# réseau entraîné\n; old\n" + SMALL.replace("=", " =\t").replace("\n", "  # a, b=c\n")).encode("cp1252"),
        SMALL.replace("[net]", "[ network ]").replace("convolutional", "conv").rstrip().encode(),
    ],
    ids=["windows", "utf-16", "comments", "aliases"],
)
def test_a_cfg_as_people_save_it(small, tmp_path, content):
    (tmp_path / "net.cfg.txt").write_bytes(content)
    assert exported((tmp_path / "net.cfg.txt", small[1])).model == exported(small).model


def test_weights_with_the_old_header(small, tmp_path):
    (tmp_path / "old.weights").write_bytes(struct.pack("<4i", 0, 1, 0, 64) + small[1].read_bytes()[20:])
    assert exported((small[0], tmp_path / "old.weights")).model == exported(small).model


@pytest.mark.parametrize(
    ("section", "culprit", "code"),
    [
        (layer("region"), "[region]", "unsupported"),
        (conv(4, activation="Leaky"), "activation=Leaky", "unsupported"),
        (conv(4, xnor=1), "xnor=1", "unsupported"),
        (conv(4, dontload=1), "dontload=1", "unsupported"),
        (conv(4, share_index=0), "share_index", "unsupported"),
        (conv(4, pad=0, dilation=2), "dilation", "unsupported"),
        (layer("maxpool", maxpool_depth=1), "maxpool_depth=1", "unsupported"),
        (layer("shortcut", from_=0, weights_type="per_channel"), "weights_type", "unsupported"),
        (layer("upsample", stride=-2), "stride=-2", "unsupported"),
        (conv("four"), "filters=four", "cfg-invalid"),
        (conv(4, stride=0), "stride=0", "cfg-invalid"),
        (conv(4, groups=3), "groups=3", "cfg-invalid"),
        (layer("upsample", scale="0,5"), "scale=0,5", "cfg-invalid"),
        (layer("route", layers=7), "layers=7", "cfg-invalid"),
        (layer("route", layers="-1,"), "layers=-1,", "cfg-invalid"),
        (layer("route"), "[route]", "cfg-invalid"),
        (conv(4, stride=2) + layer("route", layers="0,1"), "layers=0,1", "cfg-invalid"),
        (layer("yolo", classes=3, anchors="1,2"), "classes=3", "cfg-invalid"),
        (layer("yolo", mask=1, anchors="1,2"), "anchors=1,2", "cfg-invalid"),
        ("filters 4\n", "filters 4", "cfg-invalid"),
    ],
)
def test_a_bad_line_is_named(small, section, culprit, code):
    small[0].write_text(text := network(conv(4), section, head()))
    with fails(f"darknet-{code}") as caught:
        exported(small)
    assert caught.value.report[0].where.split(",")[0] == line_of(text, culprit)


def test_options_that_darknet_ignores_too_get_a_warning(small):
    expected = exported(small).model
    small[0].write_text(text := SMALL + "clases=3\nclasses=5\nnum=3\njitter=.3\n")
    result = exported(small)
    assert result.model == expected
    places = [(item.code, item.where.split(",")[0]) for item in result.report.warnings]
    assert places == [("darknet-option-ignored", line_of(text, option)) for option in ("clases=3", "classes=5")]


@pytest.mark.parametrize(
    ("change", "fragments"),
    [
        (lambda data: data[:600], ("too short", "in layer 1, [convolutional]", "net.cfg:14")),
        (lambda data: data[: 20 + 4 * 124], ("before layer 1", "backbone")),
        (lambda data: data + bytes(12), ("12 bytes too long",)),
        (lambda data: data[:-4] + np.float32("nan").tobytes(), ("NaN", "layer 2")),
        (lambda data: data[:68] + np.float32(-1).tobytes() + data[72:], ("variance", "layer 0")),
        (lambda data: b"PK\x03\x04" + data[4:], ("not a file of Darknet weights",)),
        (lambda data: data[:5], ("not a file of Darknet weights",)),
    ],
)
def test_wrong_weights_are_named(small, change, fragments):
    small[1].write_bytes(change(small[1].read_bytes()))
    with fails("weights-mismatch", *fragments):
        exported(small)


@pytest.mark.parametrize("classes", [1, 80])
def test_weights_for_another_number_of_classes(small, tmp_path, classes):
    _, weights = write(tmp_path, network(conv(4, stride=2), conv(4, stride=2), head(classes)), "other")
    with fails("weights-mismatch", f"`classes={classes}`", f"`filters={2 * (5 + classes)}`"):
        exported((small[0], weights))


def test_wrong_requests(small, tmp_path):
    path, weights = small
    with fails("invalid-argument", "--weights"):
        trtkit.export(path)
    with fails("invalid-argument", "holds only weights"):
        trtkit.export(weights, weights=path)
    with fails("invalid-argument", "only the batch"):
        exported(small, dynamic={"images": {2: "height"}})
    with fails("invalid-argument", "size must be"):
        exported(small, size=[1, 2, 3])
    with fails("output-overwrites-input"):
        trtkit.export(path, weights, weights=weights)
    path.write_text("[metadata]\nname = trtkit\n")
    with fails("darknet-cfg-invalid", "does not start with [net]"):
        exported(small)
    path.write_text(network(conv(4)))
    with fails("darknet-unsupported", "no [yolo]"):
        exported(small)


def test_a_size_that_the_strides_do_not_divide(tmp_path):
    text = network(conv(4), conv(4, stride=2), layer("upsample"), layer("route", layers="0,2"), head())
    with fails("darknet-cfg-invalid", "33x33 input", "multiples"):
        exported(write(tmp_path, text), size=33)

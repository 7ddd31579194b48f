import json

import numpy as np
import onnx
import pytest

import trtkit
from tests.support import models, trtexec_exports
from tests.support.helpers import command_json, fails
from trtkit import examples
from trtkit.measure.profiler import bottlenecks, layers, nodes
from trtkit.measure.profiler.result import TimeProfile

HOSTILE = '<img src=x onerror="alert(1)"> $\\frac{ \x1b[2J'
HALF, SINGLE = "Row major linear FP16 format", "Row major linear FP32"


def chain(*names):
    made = [onnx.helper.make_node("Relu", [f"t{i}"], [f"t{i + 1}"], name) for i, name in enumerate(names)]
    return onnx.helper.make_model(onnx.helper.make_graph(made, "chain", [], []))


def test_exports_are_joined_and_mapped_to_the_model(tmp_path):
    result = trtkit.profile(trtexec_exports.write(tmp_path), onnx=examples.mnist_model())
    assert [layer.summary for layer in result.layers] == [
        "reformat",
        "Conv+Relu",
        "MaxPool",
        "Conv+Relu",
        "MaxPool+Flatten+Gemm",
    ]
    assert result.slowest(1) == result.layers_of("/4/Relu")
    assert result.by_precision() == pytest.approx({"fp16": 0.076, "reformat": 0.004})
    assert result.stages == {"upload": 0.01, "engine": 0.1, "download": 0.005}
    assert result.enqueue_ms == pytest.approx(0.02)
    assert result.report.codes == []


@pytest.mark.parametrize("medians", [True, False])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_layer_times_alone_show_fusions(tmp_path, medians, encoding):
    (path := tmp_path / "times.log").write_text(trtexec_exports.profile_text(medians=medians), encoding, newline="\r\n")
    result = trtkit.profile(path)
    assert [layer.ms for layer in result.layers] == [layer[2] for layer in trtexec_exports.LAYERS]
    assert result.layers[1].nodes == ("/0/Conv", "/1/Relu")
    assert result.report.codes == ["layer-details-missing"]


def test_newer_records_name_their_nodes(tmp_path):
    record = {
        "Name": "__myl_MaxResh_myl2_0",
        "LayerType": "kgen",
        "Outputs": [{"Name": "y", "Datatype": "Half", "Format": "(Linear) Row major linear format"}],
        "Metadata": "[ONNX Layer: /5/MaxPool]\x1f[ONNX Layer: /6/Flatten]",
    }
    (path := tmp_path / "layers.json").write_text(json.dumps({"Layers": [record], "I/O Tensors": []}))
    (layer,) = trtkit.profile(path, onnx=examples.mnist_model()).layers
    assert (layer.ops, layer.precision, layer.ms) == (("MaxPool", "Flatten"), "fp16", None)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a + PWN(PWN(a_1), f(x) + 1, y)", ["a", "a_1", "f(x) + 1, y"]),
        ("a_1 || b [profile 1]", ["a_1", "b"]),
        ("w + (Unnamed Layer* 3) [Shuffle] + b", ["b"]),
        ("b_17", ["b"]),
        ("b_myl0_4", ["b"]),
        ("node_of_t5", ["node_of_t5"]),
        ("{ForeignNode[a_1...b]}", ["a_1", "f(x) + 1, y", "b"]),
        ("Reformatting CopyNode for Input Tensor 0 to a + b", []),
        ("ab", []),
    ],
)
def test_names_lead_to_nodes(name, expected):
    (layer,) = nodes.from_model([layers.from_time(name, 1)], chain("a", "a_1", "f(x) + 1, y", "b", ""))
    assert list(layer.nodes) == expected


def test_layers_that_share_a_name_or_lack_a_record_keep_their_place():
    details = [layers.from_record(name) for name in ("a", "constant", "a")]
    times = [layers.from_time(name, ms) for name, ms in (("a", 1), ("extra", 2), ("a", 3))]
    merged = [(layer.name, layer.ms) for layer in layers.merged(details, times)]
    assert merged == [("a", 1), ("extra", 2), ("constant", None), ("a", 3)]


@pytest.mark.parametrize(
    ("times", "code", "text"),
    [
        ({"enqueue": 0.09}, "launch-bound", "use a CUDA graph"),
        ({"upload": 0.1, "download": 0.05}, "copy-bound", "copies take 60%"),
        ({"slow_every": 5}, "timing-unstable", "p90 0.315"),
    ],
)
def test_run_times_are_judged(tmp_path, times, code, text):
    (finding,) = trtkit.profile(trtexec_exports.write(tmp_path, **times)).report
    assert finding.code == code
    assert text in str(finding)


@pytest.mark.parametrize(
    ("extra", "code"),
    [
        (("x copy", "Reformat", 0.25, HALF), "reformat-cost"),
        (("big", "CaskGemm", 0.9, HALF), "dominant-layer"),
        (("norm", "PointWise", 0.38, SINGLE), "precision-fallback"),
    ],
)
def test_layers_are_judged(tmp_path, extra, code):
    even = [(f"conv{number}", "CaskConvolution", 0.1, HALF) for number in range(10)]
    assert trtkit.profile(trtexec_exports.write(tmp_path, even)).report.codes == []
    assert trtkit.profile(trtexec_exports.write(tmp_path, [extra, *even])).report.codes == [code]


def test_a_graph_that_is_in_use_is_only_noted():
    def severities(engine, direct):
        times = TimeProfile("", "", stages={"engine": engine}, direct_ms=direct, graph_ms=0.7, enqueue_ms=0.9)
        return [finding.severity for finding in bottlenecks.diagnose(times)]

    assert (severities(0.7, 1.1), severities(1.1, 1.1), severities(0.72, 0.72)) == (["note"], ["warning"], [])


def test_hostile_names_are_read_and_stay_text(tmp_path):
    result = trtkit.profile(trtexec_exports.write(tmp_path, [(HOSTILE, "Plugin", 0, HALF)]))
    assert [(layer.name, layer.ms, layer.precision) for layer in result.layers] == [(HOSTILE, 0, "fp16")]
    assert "<img src=x" not in result._repr_html_()
    assert "\x1b" not in repr(result)


def test_another_model_is_noticed(tmp_path):
    result = trtkit.profile(trtexec_exports.write(tmp_path), onnx=models.two_inputs())
    assert result.report.codes == ["layers-unmatched"]
    assert result.layers[1].nodes == ("/0/Conv", "/1/Relu")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (trtexec_exports.profile_text()[:200], "cut short"),
        ('[\n  { "count" : 0 }\n]', "lists nothing"),
        ('{"a": 1}', "not a profile"),
        ('[{"name": "a", "averageMs": "fast"}]', "'fast'"),
        ('[{"name": "a", "averageMs": NaN}]', "not a valid time"),
        ('[{"computeMs": 1}]', "h2dMs"),
        ('{"Layers": [3]}', "cannot be read"),
        ('{"format": "trtkit-profile", "version": 2}', "version 2"),
        ("[" * 100_000, "cannot be read"),
    ],
    ids=range(9),
)
def test_damaged_files_are_refused(tmp_path, text, reason):
    (tmp_path / "a.json").write_text(text)
    with fails("timing-file-invalid", "a.json", reason):
        trtkit.profile(tmp_path / "a.json")


def test_files_that_do_not_belong_together_are_refused(tmp_path):
    with fails("invalid-argument", "no export"):
        trtkit.profile(tmp_path)
    trtexec_exports.write(tmp_path)
    with fails("invalid-argument", "both hold"):
        trtkit.profile([tmp_path / "times.json"] * 2)
    (tmp_path / "layers.json").write_text(trtexec_exports.layers_text([(name, "Conv", 1, HALF) for name in "abc"]))
    with fails("timing-file-invalid", "another engine"):
        trtkit.profile(tmp_path)


def test_an_onnx_model_is_timed_in_onnx_runtime():
    result = trtkit.profile(examples.mnist_model(), shapes={"image": (8, 1, 28, 28)}, runs=3)
    assert "ONNX Runtime" in result.backend
    assert result.shapes == {"image": (8, 1, 28, 28)}
    assert sorted(node for layer in result.layers for node in layer.nodes) == sorted(
        node.name for node in onnx.load(examples.mnist_model()).graph.node
    )
    assert result.layers_of("/0/Conv")[0].ms > 0
    assert len(result.samples_ms) == 3


def test_a_detector_is_split_into_stages():
    with trtkit.Detector(models.tiny_yolo("1, 3, 64, 96")) as detector:
        result = trtkit.profile(detector, np.zeros((300, 400, 3), np.uint8), runs=3)
        with fails("invalid-argument", "on an image"):
            trtkit.profile(detector)
    assert list(result.stages) == ["model", "pre- and post-processing"]
    assert result.layers and all(layer.ms is not None for layer in result.layers)


@pytest.mark.parametrize("tile", [None, 64])
def test_a_segmenter_counts_every_tile(tile):
    with trtkit.Segmenter(examples.unet_model(), tile=tile, overlap=16) as segmenter:
        result = trtkit.profile(segmenter, np.zeros((70, 150, 3), np.uint8), runs=3)
        tiles = segmenter.tiles((70, 150))
    assert list(result.stages) == ["model", "pre- and post-processing"]
    assert result.shapes == {"image": (70, 150, 3)} | ({"tiles": (len(tiles), *tiles[0].size)} if tile else {})
    assert result.layers_of("/head/Conv")[0].ms > 0


def test_the_command_picks_the_pipeline_for_an_image():
    status, data = command_json("profile", examples.mnist_model(), "--image", examples.data_path("nuclei.png"))
    assert (status, list(data["stages"])) == (0, ["model", "pre- and post-processing"])


@pytest.mark.parametrize("timed", ["", " [profile 1]", None])
def test_only_one_optimisation_profile_is_listed(timed):
    details = [layers.from_record(name + mark) for mark in ("", " [profile 1]") for name in ("constant", "a")]
    merged = layers.merged(details, [] if timed is None else [layers.from_time("a" + timed, 1)])
    assert [layer.name for layer in merged] == [name + (timed or "") for name in ("constant", "a")]


def test_the_commands_json_reads_back(tmp_path):
    files = sorted(trtexec_exports.write(tmp_path, upload=0.2).iterdir())
    status, data = command_json("profile", *files, "--onnx", examples.mnist_model())
    assert (status, data["findings"][0]["code"]) == (0, "copy-bound")
    (saved := tmp_path / "saved.json").write_text(json.dumps(data))
    assert json.loads(json.dumps(trtkit.profile(saved).to_dict())) == data

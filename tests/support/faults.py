"""Faulty nodes, and planting them in a known-good model."""

import time

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.support import models
from trtkit.isolation.job import stage

PLANTED = "planted"


def _node(op_type, *inputs, outputs=("bad",), **attributes):
    return helper.make_node(op_type, inputs, outputs, PLANTED, **attributes)


def _ints(*values):
    return np.array(values, np.int64)


def kinds(x):
    """For each kind, nodes that make a float tensor `bad` from the 4-D tensor `x`, and their constants."""
    cast = helper.make_node("Cast", ["other"], ["bad"], to=TensorProto.FLOAT)
    flat = helper.make_node("Reshape", [x, "row"], ["flat"])
    return {
        "DepthToSpace, block size 0": ([_node("DepthToSpace", x, blocksize=0)], {}),
        "SpaceToDepth, block size 0": ([_node("SpaceToDepth", x, blocksize=0)], {}),
        "unknown operator": ([_node("Mystery", x, domain="custom")], {}),
        "Det": ([_node("Det", x)], {}),
        "NonZero": ([_node("NonZero", x, outputs=["other"]), cast], {}),
        "MaxPool with indices": ([_node("MaxPool", x, outputs=["bad", "indices"], kernel_shape=[1, 1])], {}),
        "MaxPool, stride 0": ([_node("MaxPool", x, kernel_shape=[1, 1], strides=[0, 0])], {}),
        "Conv, empty weight name": ([_node("Conv", x, "")], {}),
        "Resize, empty optional inputs": ([_node("Resize", x, "", "")], {}),
        "Slice, step 0": (
            [_node("Slice", x, "zero", "one", "one", "zero")],
            {"zero": _ints(0), "one": _ints(1)},
        ),
        "TopK of 5000": (
            [flat, _node("TopK", "flat", "k", outputs=["bad", "indices"])],
            {"row": _ints(1, -1), "k": _ints(5000)},
        ),
        "FP16 added to FP32": ([_node("Add", x, "half")], {"half": np.ones(1, np.float16)}),
        "asymmetric quantisation": (
            [
                _node("QuantizeLinear", x, "scale", "point", outputs=["other"]),
                helper.make_node("Cast", ["other"], ["bad"], to=TensorProto.FLOAT),
            ],
            {"scale": np.float32(0.1), "point": np.int8(3)},
        ),
    }


KINDS = list(kinds("x"))


def plant(model, kind, share):
    """A copy with a fault after the Conv that lies `share` of the way through. The outputs depend on the fault."""
    planted = onnx.ModelProto()
    planted.CopyFrom(model)
    graph = planted.graph
    indices = [index for index, node in enumerate(graph.node) if node.op_type == "Conv"]
    position = indices[round(share * (len(indices) - 1))]
    result, graph.node[position].output[0] = graph.node[position].output[0], "conv_output"
    nodes, constants = kinds("conv_output")[kind]
    nodes += [
        helper.make_node("ReduceMean", ["bad"], ["mean"], keepdims=0),
        helper.make_node("Add", ["conv_output", "mean"], [result]),
    ]
    for offset, node in enumerate(nodes, 1):
        graph.node.insert(position + offset, node)
    graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items())
    if any(node.domain for node in nodes):
        planted.opset_import.add(domain="custom", version=1)
    return planted


def chain(length=12, **faulty):
    """Elementwise nodes `n0`, `n1`, ... in a row. A keyword such as `n3="Tanh"` changes one's operator."""
    nodes = [
        helper.make_node(faulty.get(f"n{index}", "Abs"), [f"t{index}"], [f"t{index + 1}"], f"n{index}")
        for index in range(length)
    ]
    ends = [[helper.make_tensor_value_info(f"t{index}", TensorProto.FLOAT, [2, 8])] for index in (0, length)]
    graph = helper.make_graph(nodes, "chain", *ends)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])


def named(model):
    """Name each node after its first output."""
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def volume_sampler(settings=""):
    """A valid 5-D GridSample, among other nodes."""
    text = f"""(float[1, 2, 3, 4, 5] x, float[1, 2, 3, 2, 3] g) => (float[1, 2, 2, 3, 2] y) {{
        a = Relu(x) wide = Mul(g, reach) grid = Sub(wide, shift) s = GridSample{settings}(a, grid) y = Neg(s) }}"""
    return named(models.model(text, 20, reach=np.float32(2.6), shift=np.float32(1.3)))


def root_of_negative():
    """NaN starts at the node `root`, given input below -1."""
    text = "(float[2, 8] x) => (float[2, 8] y) { a = Add(x, one) root = Sqrt(a) b = Mul(root, a) y = Neg(b) }"
    return named(models.model(text, one=np.float32(1)))


def failing_nodes(result):
    return [node.name for node in result.nodes]


def hang():
    """A job for a worker."""
    stage("build")
    time.sleep(60)


def baked_reshape(target):
    """A dynamic batch, and a Reshape to `target`."""
    text = """(float[batch, 3, 16, 16] image) => (float[?, ?, 5] scores) {
        f = Conv<strides = [4, 4]>(image, w) r = Reshape(f, target) scores = Transpose<perm = [0, 2, 1]>(r) }"""
    return named(models.model(text, w=models.random(5, 3, 4, 4), target=target))


def masked_attention():
    text = """(float[1, 8, 16] x, float[1, 1, 8] mask) => (float[1, 8, 16] y) {
        keys = Transpose<perm = [0, 2, 1]>(x) s = MatMul(x, keys) off = Sub(one, mask) bias = Mul(off, huge)
        t = Add(s, bias) p = Softmax(t) y = MatMul(p, x) }"""
    return named(models.model(text, one=np.float32(1), huge=np.float32(-1e12)))


def quantised_head():
    """A detector, and the same with one INT8 scale over its boxes and scores."""
    text = """(float[1, 3, 64, 64] images) => (float[1, 7, 64] output0) {{
        b = Conv<strides = [8, 8]>(images, wb) unit = Sigmoid(b) boxes = Mul(unit, side)
        c = Conv<strides = [8, 8]>(images, wc) scores = Sigmoid(c) all = Concat<axis = 1>(boxes, scores) {} }}"""
    weights = {"wb": models.random(4, 3, 8, 8, scale=0.1), "wc": models.random(3, 3, 8, 8, seed=1, scale=0.1)}
    weights |= {"side": np.float32(640), "shape": [1, 7, 64], "step": np.float32(5), "zero": np.int8(0)}
    rounded = (
        "flat = Reshape(all, shape) q = QuantizeLinear(flat, step, zero) output0 = DequantizeLinear(q, step, zero)"
    )
    return [named(models.model(text.format(end), **weights)) for end in ("output0 = Reshape(all, shape)", rounded)]

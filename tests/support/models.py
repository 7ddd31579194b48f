"""Small ONNX models for tests."""

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from tests.support import heads


def model(text, opset=17, metadata=None, **weights):
    """From ONNX's text form, without its header. Keyword arrays become initializers."""
    proto = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}, "custom" : 1]> g {text}')
    if "custom." not in text:
        del proto.opset_import[1]
    proto.graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items())
    onnx.helper.set_model_props(proto, metadata or {})
    return proto


def random(*shape, seed=0, scale=1.0):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(np.float32)


def conv(shape="1, 3, 8, 8", seed=0):
    text = f"(float[{shape}] x) => (float[?, 16, ?, ?] y) {{ c = Conv(x, w) y = Relu(c) }}"
    return model(text, w=random(16, 3, 3, 3, seed=seed))


def two_inputs():
    return model(
        "(float[n, 4] a, int64[m, 4] b) => (float[?, 4] total, float[n, 4] negated)"
        "{ c = Cast<to = 1>(b) total = Add(a, c) negated = Neg(a) }"
    )


def nonzero():
    return model("(float[64] x) => (int64[1, ?] where, float[64] same) { where = NonZero(x) same = Abs(x) }")


def reshape_by_input():
    return model("(float[12] x, int64[2] shape) => (float[?, ?] y) { r = Neg(x) y = Reshape(r, shape) }")


def branching():
    return model(
        """(float[4] x) => (float[4] y) {
            total = ReduceSum<keepdims = 0>(x)
            positive = Greater(total, zero)
            y = If(positive) <then_branch = t () => (float[4] a) { a = Mul(x, x) },
                              else_branch = e () => (float[4] b) { b = Neg(x) }>
        }""",
        zero=np.float32(0),
    )


def parser_crash():
    """TensorRT's parser divides by the block size, and dies of SIGFPE."""
    proto = model("(float[1, 4, 2, 2] x) => (float[?, ?, ?, ?] y) { y = DepthToSpace<blocksize = 0>(x) }")
    proto.graph.node[0].name = "shuffle"
    return proto


def endless():
    return model(
        """(float[1] x) => (float[1] y) {
            y = Loop("", yes, x) <body = b (int64 i, bool go, float[1] v) => (bool more, float[1] w) {
                more = Identity(go) w = Neg(v) }>
        }""",
        yes=np.bool_(True),
    )


def head(outputs, size=64, metadata=None):
    """A model that takes an image and gives these fixed outputs, for testing what comes after the network."""
    declared = ", ".join(f"float[{', '.join(map(str, array.shape))}] {name}" for name, array in outputs.items())
    sums = " ".join(f"{name} = Add({name}_value, nothing)" for name in outputs)
    return model(
        f"(float[1, 3, {size}, {size}] images) => ({declared})"
        f"{{ mean = ReduceMean<keepdims = 0>(images) nothing = Mul(mean, zero) {sums} }}",
        metadata=metadata,
        zero=np.float32(0),
        **{f"{name}_value": array.astype(np.float32) for name, array in outputs.items()},
    )


def tiny_yolo(shape="batch, 3, height, width", kind="float"):
    """A raw head of three classes whose boxes and scores depend on the image."""
    dtype = np.float16 if kind == "float16" else np.float32
    return model(
        f"""({kind}[{shape}] images) => ({kind}[?, 7, ?] output0) {{
            features = Conv<strides = [8, 8]>(images, w)
            flat = Reshape(features, shape)
            unit = Sigmoid(flat)
            output0 = Mul(unit, scale)
        }}""",
        metadata={"names": "{0: 'a', 1: 'b', 2: '猫'}", "task": "detect", "imgsz": "[64, 96]"},
        w=random(7, 3, 8, 8, scale=0.25).astype(dtype),
        shape=np.array([0, 7, -1]),
        scale=np.array([96, 64, 20, 20, 1, 1, 1], dtype).reshape(1, 7, 1),
    )


def crowd(layout, candidates, classes, seed=0, size=640):
    """Outputs of one image in `layout`: clustered boxes, with many tied scores."""
    generator = np.random.default_rng(seed)
    centres = generator.uniform(0, size, (max(candidates // 12, 1), 2))
    centre = centres[generator.integers(len(centres), size=candidates)] + generator.normal(0, 4, (candidates, 2))
    extent = generator.uniform(size / 20, size / 10, (candidates, 2))
    scores = np.round(generator.random((candidates, classes)) ** 3, 2)
    corners = np.hstack([centre - extent / 2, centre + extent / 2])
    rows = {
        "raw": np.hstack([centre, extent, scores]).T,
        "raw-transposed": np.hstack([centre, extent, scores]),
        "objectness": np.hstack([centre, extent, generator.random((candidates, 1)), scores]),
        "nms-free": np.hstack([corners, scores[:, :1], generator.integers(classes, size=(candidates, 1))]),
    }
    outputs = {"output0": rows[layout]} if layout in rows else {"boxes": corners[:, None] / size, "scores": scores}
    return {name: np.ascontiguousarray(array[None], np.float32) for name, array in outputs.items()}


OVERFLOWS = {
    "rms": "square = Mul(a, a) mean = ReduceMean<axes = [1]>(square) root = Sqrt(mean) n = Div(a, root)",
    "layer norm": "mean = ReduceMean<axes = [1]>(a) centred = Sub(a, mean) square = Pow(centred, two) "
    "variance = ReduceMean<axes = [1]>(square) root = Sqrt(variance) n = Div(centred, root)",
    "tiny values": "small = Mul(a, tiny) smaller = Mul(small, tiny) back = Div(smaller, tiny) n = Div(back, tiny)",
}


def overflowing(kind):
    """Between two matrix products that suit FP16, values that do not."""
    text = f"(float[4, 64] x) => (float[4, 64] y) {{ a = MatMul(x, w) {OVERFLOWS[kind]} y = MatMul(n, v) }}"
    weights = {"w": random(64, 64, seed=1, scale=100), "v": random(64, 64, seed=2, scale=0.1)}
    optional = {"two": np.float32(2), "tiny": np.float32(5e-6)}
    return model(text, **weights, **{name: value for name, value in optional.items() if name in text})


def transformer_block():
    """As a current torch exports it: operators and forms that TensorRT 8.5 lacks or misreads."""
    return model(
        """(float[1, 8, 16] x) => (float[1, 16] y) {
            n = LayerNormalization(x, s) flat = Reshape(n, shape) h = MatMul(flat, w) g = Gelu(h)
            back = Reshape(g, whole) y = ReduceMean<keepdims = 0>(back, axes) }""",
        20,
        s=random(16),
        w=random(16, 16, scale=0.3),
        shape=[8, 16],
        whole=[1, 8, 16],
        axes=[1],
    )


def painter(shape="n, 3, h, w", kind="float"):
    """A three-class segmenter whose scores are the red, green and blue of each pixel."""
    return model(f"({kind}[{shape}] x) => ({kind}[{shape}] y) {{ y = Add(x, x) }}")


def masked_detr():
    """A DETR with a `pixel_mask`, whose boxes shrink with the share of the mask that is set."""
    outputs = heads.queries("detr")
    return model(
        """(float[1, 3, 64, 64] pixel_values, int32[1, 16, 16] pixel_mask)
            => (float[1, 100, 8] logits, float[1, 100, 4] pred_boxes) {
            mean = ReduceMean<keepdims = 0>(pixel_values) nothing = Mul(mean, zero) logits = Add(scores, nothing)
            mask = Cast<to = 1>(pixel_mask) share = ReduceMean<keepdims = 0>(mask) pred_boxes = Mul(boxes, share)
        }""",
        zero=np.float32(0),
        scores=outputs["logits"],
        boxes=outputs["pred_boxes"],
    )

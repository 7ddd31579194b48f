"""Write each kind of Darknet layer as ONNX nodes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from trtkit.exporter.darknet.activations import activated
from trtkit.exporter.darknet.cfg import Section
from trtkit.exporter.darknet.network import Features, Head, Kernel, Network

# Darknet reads these, but only to train, to schedule its work, or to filter and track the boxes afterwards.
_NOT_FOR_INFERENCE = """
    angle assisted_excitation beta1 beta_nms burnin_update clip cls_normalizer counters_per_class delta_normalizer
    dets_for_show dets_for_track dont_update dot dropblock dropblock_size_abs dropblock_size_rel embedding_layer
    focal_loss grad_centr ignore_thresh iou_loss iou_normalizer iou_thresh iou_thresh_kind jitter label_smooth_eps
    learning_rate map max max_delta nms_kind obj_normalizer objectness_smooth onlyforward out_channels probability
    random resize reverse rotate show_details sim_thresh stopbackward stream stretch stretch_sway sway track_ciou_norm
    track_history_size train_only_bn truth_thresh uc_normalizer wait_stream
"""


def _strides(section: Section) -> list[int]:
    stride = section.integer("stride", 1)
    return [section.integer("stride_y", stride), section.integer("stride_x", stride)]


def _window_counts(section: Section, x: Features, size: int, padding: int) -> list[int]:
    """The output's height and width. `padding` is that of both ends together."""
    if min(x.height, x.width) + padding < size:
        raise section.invalid(f"a window of {size} does not fit its input, {x}", "size", "give a larger --size")
    return [(side + padding - size) // step + 1 for side, step in zip(x[2:], _strides(section), strict=True)]


def _convolutional(net: Network, section: Section) -> Features:
    section.refuse("binary", "xnor", "bin_output", "antialiasing", "flipped", "coordconv")
    if section.find("share_index"):
        raise section.unsupported("`share_index`", "share_index")
    x, filters, groups = net.previous(section), section.integer("filters", 1), section.integer("groups", 1)
    if x.channels % groups or filters % groups:
        raise section.invalid(f"`groups={groups}` must divide {x.channels} channels and {filters} filters", "groups")
    size, dilation, padding = (
        section.integer("size", 1),
        section.integer("dilation", 1),
        section.integer("padding", 0, 0),
    )
    dilation, padding = dilation if size > 1 else 1, size // 2 if section.flag("pad") else padding
    if dilation > 1 and 2 * padding != size - 1:  # Darknet then allots an output of another size than it computes
        raise section.unsupported("`dilation` without an odd size and `pad=1`", "dilation")
    normalised = section.flag("batch_normalize") | section.flag("cbn")
    names = (f"{net.write.prefix}/weight", f"{net.write.prefix}/bias")
    net.kernels.append(Kernel(section, (filters, x.channels // groups, size, size), normalised, *names))
    window = {"kernel_shape": [size] * 2, "dilations": [dilation] * 2, "pads": [padding * dilation] * 4}
    y = net.write("Conv", x.name, *names, group=groups, strides=_strides(section), **window)
    return activated(net, section, Features(y, filters, *_window_counts(section, x, size, 2 * padding)), "logistic")


def _pool(op_type: str, net: Network, section: Section) -> Features:
    section.refuse("maxpool_depth", "antialiasing", "maxpool_zero_nonmax")
    x, size = net.previous(section), section.integer("size", section.integer("stride", 1))
    padding, strides = section.integer("padding", size - 1, least=0), _strides(section)
    counts, before = _window_counts(section, x, size, padding), padding // 2
    # The smaller half of the padding comes first. The odd pixel is added only if a window reaches it.
    reach = ((count - 1) * step + size - side for count, step, side in zip(counts, strides, x[2:], strict=True))
    after = [max(before, beyond - before) for beyond in reach]
    if max(after) >= size:
        raise section.unsupported("a window that holds only padding", "padding")
    y = net.write(op_type, x.name, kernel_shape=[size] * 2, strides=strides, pads=[before, before, *after])
    return Features(y, x.channels, *counts)


def _avgpool(net: Network, section: Section) -> Features:
    x = net.previous(section)
    return Features(net.write("GlobalAveragePool", x.name), x.channels, 1, 1)


def _upsample(net: Network, section: Section) -> Features:
    if section.number("stride", 2) < 0:
        raise section.unsupported("a negative `stride`", "stride")
    x, stride, scale = net.previous(section), section.integer("stride", 2), section.number("scale", 1)
    region = "" if net.write.opset >= 13 else net.number([])
    nearest = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    y = net.write("Resize", x.name, region, net.number([1, 1, stride, stride]), **nearest)
    y = y if scale == 1 else net.write("Mul", y, net.number(scale))
    return Features(y, x.channels, x.height * stride, x.width * stride)


def _require_one_size(net: Network, section: Section, key: str, parts: Sequence[Features]) -> None:
    if len({part[2:] for part in parts}) > 1:
        image, stride = net.image, 2 ** round(np.log2(net.image.height / min(part.height for part in parts)))
        advice = f"check `{key}={section.text(key)}`"
        if image.height % (2 * stride) or image.width % (2 * stride):
            advice = "the input's height and width must be multiples of the network's stride, usually 32; or " + advice
        sizes = " and ".join(map(str, parts))
        message = f"for a {image.height}x{image.width} input, it joins layers of different sizes: {sizes}"
        raise section.invalid(message, key, advice)


def _route(net: Network, section: Section) -> Features:
    parts = net.listed(section, "layers")
    groups, group = section.integer("groups", 1), section.integer("group_id", 0, least=0)
    _require_one_size(net, section, "layers", parts)
    if group >= groups:
        raise section.invalid(f"`group_id={group}` must be below `groups={groups}`", "group_id")
    names = []
    for part in parts:  # a group is taken from each layer, not from their concatenation
        share, rest = divmod(part.channels, groups)
        if rest:
            raise section.invalid(f"`groups={groups}` must divide {part.channels} channels", "groups")
        names.append(net.write.slice(part.name, 1, group * share, (group + 1) * share) if groups > 1 else part.name)
    y = net.write("Concat", *names, axis=1) if len(names) > 1 else names[0]
    return parts[0]._replace(name=y, channels=sum(part.channels for part in parts) // groups)


def _shortcut(net: Network, section: Section) -> Features:
    for key in ("weights_type", "weights_normalization"):
        if section.text(key, "none") != "none":
            raise section.unsupported(f"`{key}={section.text(key):.80}`", key)
    x, others, write = net.previous(section), net.listed(section, "from"), net.write
    _require_one_size(net, section, "from", [x, *others])
    y = x.name
    for other in others:  # only the channels that both have are added
        if other.channels < x.channels:
            shared, rest = write.split(y, 1, [other.channels, x.channels - other.channels])
            y = write("Concat", write("Add", shared, other.name), rest, axis=1)
        else:
            y = write(
                "Add", y, write.slice(other.name, 1, 0, x.channels) if other.channels > x.channels else other.name
            )
    return activated(net, section, x._replace(name=y))


def _product(net: Network, section: Section) -> Features:
    """The previous layer scales the one in `from`: by element for [sam], and otherwise by channel or by position."""
    x, other = net.previous(section), net.listed(section, "from")[0]
    if section.kind == "sam":
        needed = other
    elif section.flag("scale_wh"):
        needed = other._replace(channels=1)
    else:
        needed = other._replace(height=1, width=1)
    if x[1:] != needed[1:]:
        raise section.invalid(f"to scale {other}, the previous layer must be {needed}, but it is {x}", "from")
    if (name := section.text("activation", "linear")) in ("mish", "swish"):  # Darknet does not apply them here
        raise section.unsupported(f"`activation={name}` in [{section.kind}]", "activation")
    return activated(net, section, other._replace(name=net.write("Mul", other.name, x.name)))


def _reorg(net: Network, section: Section) -> Features:
    section.refuse("reverse")
    x, stride, write = net.previous(section), section.integer("stride", 1), net.write
    if x.height % stride or x.width % stride or (section.kind == "reorg" and x.channels % stride**2):
        raise section.invalid(f"`stride={stride}` does not divide its input, {x}", "stride")
    shape = (x.channels * stride**2, x.height // stride, x.width // stride)
    if section.kind == "reorg3d":
        return Features(write("SpaceToDepth", x.name, blocksize=stride), *shape)
    # YOLOv2's layer reads its input's memory as if it had fewer, larger channels.
    view = write("Reshape", x.name, write.constant([0, x.channels // stride**2, x.height * stride, x.width * stride]))
    return Features(
        write("Reshape", write("SpaceToDepth", view, blocksize=stride), write.constant([0, *shape])), *shape
    )


def _yolo(net: Network, section: Section) -> None:
    x, classes, total = net.previous(section), section.integer("classes", 20), section.integer("num", 1)
    mask = section.integers("mask") if section.find("mask") else list(range(total))
    sides = section.numbers("anchors")[: 2 * total]
    if min(mask) < 0 or 2 * max(mask) + 2 > len(sides):
        message = (
            f"the mask is {', '.join(map(str, mask))}, but `anchors` and `num={total}` give {len(sides) // 2} pairs"
        )
        raise section.invalid(message, "anchors")
    anchors = np.array([sides[2 * number : 2 * number + 2] for number in mask])
    if anchors.min() < 0:
        raise section.invalid("an anchor has a negative size", "anchors")
    if x.channels != (needed := len(mask) * (5 + classes)):
        message = f"`classes={classes}` with {len(mask)} anchors needs {needed} channels, but it is given {x.channels}"
        raise section.invalid(message, "classes", f"set `filters={needed}` in the [convolutional] before it")
    if net.heads and classes != net.heads[0].classes:
        message = (
            f"it has `classes={classes}`, but the [yolo] on line {net.heads[0].section.line} has {net.heads[0].classes}"
        )
        raise section.invalid(message, "classes")
    net.heads.append(Head(section, x, classes, anchors, section.number("scale_x_y", 1), section.flag("new_coords")))


_LAYERS: dict[str, Callable[[Network, Section], Features | None]] = {
    "convolutional": _convolutional,
    "maxpool": functools.partial(_pool, "MaxPool"),
    "local_avgpool": functools.partial(_pool, "AveragePool"),
    "avgpool": _avgpool,
    "upsample": _upsample,
    "route": _route,
    "shortcut": _shortcut,
    "sam": _product,
    "scale_channels": _product,
    "reorg": _reorg,
    "reorg3d": _reorg,
    "dropout": Network.previous,
    "empty": Network.previous,
    "yolo": _yolo,
}


def add(net: Network, section: Section) -> None:
    if section.kind not in _LAYERS:
        raise section.unsupported(f"the layer [{section.kind:.80}]", help=f"these can: {', '.join(_LAYERS)}")
    section.refuse("dontload", "dontloadscales")
    net.write.prefix = f"{section.index}_{section.kind}"
    net.outputs.append(_LAYERS[section.kind](net, section))
    net.findings += section.ignored(_NOT_FOR_INFERENCE.split())

"""Darknet's activation functions as ONNX operators."""

from __future__ import annotations

from collections.abc import Callable

from trtkit.exporter.darknet.cfg import Section
from trtkit.exporter.darknet.network import Features, Network

_MISH_LIMIT = 10  # from here on tanh(softplus(x)) is 1 in FP32, and the exponential in Softplus still fits FP16


def _mish(net: Network, x: str) -> str:
    return net.write("Mul", x, net.write("Tanh", net.write("Softplus", net.write("Min", x, net.number(_MISH_LIMIT)))))


_FUNCTIONS: dict[str, Callable[[Network, str], str]] = {
    "linear": lambda net, x: x,
    "leaky": lambda net, x: net.write("LeakyRelu", x, alpha=0.1),
    "mish": _mish,
    "swish": lambda net, x: net.write("Mul", x, net.write("Sigmoid", x)),
    "logistic": lambda net, x: net.write("Sigmoid", x),
    "relu": lambda net, x: net.write("Relu", x),
    "relu6": lambda net, x: net.write("Min", net.write("Relu", x), net.number(6)),
    "relie": lambda net, x: net.write("LeakyRelu", x, alpha=0.01),
    "elu": lambda net, x: net.write("Elu", x),
    "tanh": lambda net, x: net.write("Tanh", x),
}


def activated(net: Network, section: Section, features: Features, default: str = "linear") -> Features:
    name = section.text("activation", default)
    if name not in _FUNCTIONS:
        raise section.unsupported(f"the activation `{name:.80}`", "activation", f"these can: {', '.join(_FUNCTIONS)}")
    return features._replace(name=_FUNCTIONS[name](net, features.name))

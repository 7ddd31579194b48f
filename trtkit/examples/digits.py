"""The bundled digit classifier as a torch module. This module needs torch."""

from __future__ import annotations

from torch import nn

from trtkit.examples import mnist_model
from trtkit.examples.weights import restore

__all__ = ["network", "trained"]


def network() -> nn.Sequential:
    """The architecture of the bundled digit classifier.

    Returns:
        An untrained module from (batch, 1, 28, 28) in 0..1, light ink on black, to ten logits.

    Example:
        >>> import torch
        >>> from trtkit.examples import digits
        >>> digits.network()(torch.zeros(2, 1, 28, 28)).shape
        torch.Size([2, 10])
    """
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.25), nn.Linear(32 * 4 * 4, 10)),
    )


def trained() -> nn.Sequential:
    """The bundled digit classifier as a torch module.

    Returns:
        The network with the weights of `mnist.onnx`, in evaluation mode.

    Example:
        >>> from trtkit.examples import digits
        >>> digits.trained().training
        False
    """
    return restore(network(), mnist_model())

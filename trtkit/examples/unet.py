"""The architecture of the bundled UNet, and its trained weights as a torch module. This module needs torch."""

from __future__ import annotations

import itertools

import torch
from torch import nn

from trtkit.examples import unet_model
from trtkit.examples.weights import restore

__all__ = ["UNet", "trained"]

WIDTHS = (8, 16, 16, 32, 32)
STRIDE = 2 ** (len(WIDTHS) - 1)


class UNet(nn.Module):
    """The bundled UNet's architecture: RGB in 0..1, with sides that are multiples of 16, to one channel of logits.

    `UNet(batch_norm=False)` leaves out batch normalisation.

    Attributes:
        down: the encoder's blocks.
        up: the decoder's blocks.
        head: the final 1 x 1 convolution.
    """

    def __init__(self, *, batch_norm: bool = True) -> None:
        super().__init__()

        def block(*widths: int) -> nn.Sequential:
            layers: list[nn.Module] = []
            for before, after in itertools.pairwise(widths):
                norm = [nn.BatchNorm2d(after)] if batch_norm else []
                layers += [nn.Conv2d(before, after, 3, padding=1), *norm, nn.ReLU()]
            return nn.Sequential(*layers)

        self.down = nn.ModuleList(block(before, after, after) for before, after in itertools.pairwise((3, *WIDTHS)))
        self.up = nn.ModuleList(block(deep + skip, skip) for deep, skip in itertools.pairwise(WIDTHS[::-1]))
        self.head = nn.Conv2d(WIDTHS[0], 1, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        """Map `image` (batch, 3, height, width) to logits (batch, 1, height, width)."""
        skips = [self.down[0](image)]
        for block in self.down[1:]:
            skips.append(block(nn.functional.max_pool2d(skips[-1], 2)))
        features = skips.pop()
        for block in self.up:
            features = block(torch.cat([nn.functional.interpolate(features, scale_factor=2.0), skips.pop()], dim=1))
        return self.head(features)


def trained() -> UNet:
    """The bundled UNet as a torch module.

    Returns:
        The network with the weights of `unet.onnx`, in evaluation mode. Batch normalisation is folded into them.

    Example:
        >>> import torch
        >>> from trtkit.examples import unet
        >>> unet.trained()(torch.zeros(1, 3, 32, 32)).shape
        torch.Size([1, 1, 32, 32])
    """
    return restore(UNet(batch_norm=False), unet_model())

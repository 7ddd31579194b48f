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
    """RGB in 0..1, with sides that are multiples of 16, to one channel of logits."""

    def __init__(self, *, batch_norm: bool = True) -> None:
        super().__init__()

        def block(*widths: int) -> nn.Sequential:
            layers: list[nn.Module] = []
            for before, after in itertools.pairwise(widths):
                layers += [nn.Conv2d(before, after, 3, padding=1), *[nn.BatchNorm2d(after)] * batch_norm, nn.ReLU()]
            return nn.Sequential(*layers)

        self.down = nn.ModuleList(block(before, after, after) for before, after in itertools.pairwise((3, *WIDTHS)))
        self.up = nn.ModuleList(block(deep + skip, skip) for deep, skip in itertools.pairwise(WIDTHS[::-1]))
        self.head = nn.Conv2d(WIDTHS[0], 1, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        skips = [self.down[0](image)]
        for block in self.down[1:]:
            skips.append(block(nn.functional.max_pool2d(skips[-1], 2)))
        features = skips.pop()
        for block in self.up:
            features = block(torch.cat([nn.functional.interpolate(features, scale_factor=2.0), skips.pop()], dim=1))
        return self.head(features)


def trained() -> UNet:
    """The network with the weights of `unet.onnx`, where batch normalisation is folded into the convolutions."""
    return restore(UNet(batch_norm=False), unet_model())

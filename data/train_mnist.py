"""Train a digit classifier on 4,000 digits, and print its accuracy on the other 1,000.

Usage: python data/train_mnist.py [mnist | mnist_layernorm]. Takes under a minute on one thread.
"""

from __future__ import annotations

import io
import sys
from pathlib import Path

import torch
from torch import nn

from trtkit import files
from trtkit.examples import mnist_digits
from trtkit.examples.digits import network

EPOCHS, BATCH = 20, 50


class WithLayerNorm(nn.Module):
    """Exports with shape arithmetic to simplify, and with an operator that TensorRT 8.5 lacks."""

    def __init__(self) -> None:
        super().__init__()
        self.conv, self.norm, self.head = nn.Conv2d(1, 8, 5), nn.LayerNorm(8 * 6 * 6), nn.Linear(8 * 6 * 6, 10)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        maps = nn.functional.max_pool2d(self.conv(image).relu(), 4)
        return self.head(self.norm(maps.view(maps.size(0), -1)))


MODELS = {"mnist": network, "mnist_layernorm": WithLayerNorm}


def main(name: str) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    images, labels = map(torch.from_numpy, mnist_digits(held_out=False))
    model = MODELS[name]()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, total_steps=EPOCHS * len(images) // BATCH)
    for _ in range(EPOCHS):
        for chosen in torch.randperm(len(images)).split(BATCH):
            shifted = images[chosen].roll(torch.randint(-2, 3, (2,)).tolist(), dims=(2, 3))
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(shifted), labels[chosen]).backward()
            optimizer.step()
            schedule.step()

    model.eval()
    images, labels = map(torch.from_numpy, mnist_digits())
    print(f"held-out accuracy: {(model(images).argmax(1) == labels).float().mean():.3f}")
    content = io.BytesIO()
    axes = {"image": {0: "batch"}, "logits": {0: "batch"}}
    names = {"input_names": ["image"], "output_names": ["logits"]}
    torch.onnx.export(model, (images[:1],), content, dynamic_axes=axes, opset_version=17, dynamo=False, **names)
    files.overwrite(Path(__file__).with_name(f"{name}.onnx"), content.getvalue())


if __name__ == "__main__":
    wanted = " ".join(sys.argv[1:]) or "mnist"
    main(wanted if wanted in MODELS else sys.exit(__doc__))

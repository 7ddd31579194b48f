"""Train `unet.onnx` on nuclei images, and print its Dice on those held out. Takes a few minutes on one thread.

Usage: python data/train_unet.py NUCLEI.npz, a file with 8-bit `images` (n, 256, 256[, 3]) and `masks` (n, 256, 256).
"""

from __future__ import annotations

import io
import sys
from pathlib import Path

import onnx
import torch

from trtkit import files
from trtkit.examples import nuclei_set
from trtkit.examples.unet import STRIDE, UNet

STEPS, BATCH, CROP = 1500, 8, 80


def crops(images: torch.Tensor, masks: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Random pieces, turned and mirrored, with other brightness, background and noise."""
    pieces = []
    for index in torch.randint(len(images), (BATCH,)).tolist():
        top, left = torch.randint(images.shape[2] - CROP + 1, (2,)).tolist()
        both = torch.cat([images[index], masks[index]])[:, top : top + CROP, left : left + CROP]
        both = both.rot90(int(torch.randint(4, ())), (1, 2))
        pieces.append(both.flip(1) if torch.rand(()) < 0.5 else both)
    batch = torch.stack(pieces)
    gain, haze, noise = torch.rand(3, BATCH, 1, 1, 1)
    pixels = batch[:, :3] * (1.6 * gain - 0.9).exp() + 0.15 * haze**2 + 0.03 * noise**2 * torch.randn_like(batch[:, 3:])
    return pixels.clamp(0, 1), batch[:, 3:]


def tensors(path: str, *, held_out: bool) -> tuple[torch.Tensor, torch.Tensor]:
    images, masks = map(torch.from_numpy, nuclei_set(path, held_out=held_out))
    return images.flip(3).permute(0, 3, 1, 2) / 255, masks[:, None].float()


def main(path: str) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    images, masks = tensors(path, held_out=False)
    model = UNet().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.008, total_steps=STEPS)
    for _ in range(STEPS):
        pieces, truth = crops(images, masks)
        logits = model(pieces.contiguous(memory_format=torch.channels_last))
        soft = logits.sigmoid()
        dice = (2 * (soft * truth).sum() + 1) / (soft.sum() + truth.sum() + 1)
        optimizer.zero_grad()
        (torch.nn.functional.binary_cross_entropy_with_logits(logits, truth) + 1 - dice).backward()
        optimizer.step()
        schedule.step()

    model.eval()
    images, masks = tensors(path, held_out=True)
    with torch.no_grad():
        found = torch.cat([model(part) > 0 for part in images.split(4)])
    each = 2 * (found * masks).sum((1, 2, 3)) / (found + masks).sum((1, 2, 3))
    print(f"mean Dice on {len(images)} held-out images: {each.mean():.4f}")
    files.overwrite(Path(__file__).with_name("unet.onnx"), exported(model, images[:1]))


def exported(model: UNet, sample: torch.Tensor) -> bytes:
    content = io.BytesIO()
    axes = dict.fromkeys(("image", "logits"), {0: "batch", 2: "height", 3: "width"})  # noqa: RUF024
    names = {"input_names": ["image"], "output_names": ["logits"]}
    torch.onnx.export(model, (sample,), content, dynamic_axes=axes, opset_version=17, dynamo=False, **names)
    proto = onnx.load_from_string(content.getvalue())
    facts = {"task": "semantic", "names": ["background", "nucleus"], "stride": STRIDE, "imgsz": [256, 256]}
    onnx.helper.set_model_props(proto, {key: str(value) for key, value in facts.items()})
    return bytes(proto.SerializeToString())


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))

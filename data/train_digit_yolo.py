"""Train `digit_yolo.onnx` on scenes made of 4,000 digits, and print its mAP on scenes made of the other 1,000.

Takes about three minutes on one thread. With `--score`, it only measures the existing file.
"""

from __future__ import annotations

import io
import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from trtkit import files
from trtkit.examples.scenes import NAMES, digit_scene, digit_scenes
from trtkit.measure.accuracy import mean_average_precision
from trtkit.vision.detect.detector import Detector
from trtkit.vision.letterboxing import letterbox

STEPS, BATCH = 2400, 8
SIDE, STRIDE = 160, 8
USUAL_SIZE = 22.0  # of a digit in the input, in pixels
OUTPUT = Path(__file__).with_name("digit_yolo.onnx")


class DigitYolo(nn.Module):
    """One candidate for each 8x8 cell. A box is linear in the features, which spares TensorRT kernels to compile."""

    def __init__(self) -> None:
        super().__init__()
        layers = []
        for inputs, outputs, stride in ((3, 16, 2), (16, 32, 2), (32, 64, 2), (64, 64, 1), (64, 64, 1), (64, 64, 1)):
            layers += [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
        self.backbone = nn.Sequential(*layers)
        self.box, self.score = nn.Conv2d(64, 4, 1), nn.Conv2d(64, len(NAMES), 1)
        nn.init.zeros_(self.box.weight)
        nn.init.constant_(self.score.bias, -5)
        centres = torch.arange(STRIDE / 2, SIDE, STRIDE)
        y, x = torch.meshgrid(centres, centres, indexing="ij")
        self.register_buffer("grid", torch.stack([x, y, *[torch.full_like(x, USUAL_SIZE)] * 2])[None])

    def heads(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """For each cell, the box as centre and size in input pixels, and the logits."""
        features = self.backbone(images)
        offsets = nn.functional.conv2d(features, self.box.weight * STRIDE, self.box.bias * STRIDE)
        return offsets + self.grid, self.score(features)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        boxes, logits = self.heads(images)
        return torch.cat([boxes, logits.sigmoid()], dim=1).reshape(-1, 4 + len(NAMES), (SIDE // STRIDE) ** 2)


def example(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A letterboxed scene, and for each cell the box and class that it should report; class -1 means nothing."""
    rng = np.random.default_rng(seed)
    short, red = int(rng.integers(SIDE // 2, SIDE + 1)), int(rng.integers(3, 14))
    size = (short, SIDE) if rng.random() < 0.7 else (SIDE, short)
    image, truth = digit_scene(seed, size, red=red, blue=4, held_out=False)
    tensor, spot = letterbox(image, (SIDE, SIDE))
    cells = SIDE // STRIDE
    boxes, classes = np.zeros((4, cells, cells), np.float32), np.full((cells, cells), -1)
    for corners, number in zip(truth.boxes + [spot.left, spot.top] * 2, truth.class_ids, strict=True):
        centre = (corners[:2] + corners[2:]) / 2
        column, row = (int(part / STRIDE + 0.5) for part in centre)
        rows, columns = slice(max(row - 1, 0), row + 1), slice(max(column - 1, 0), column + 1)  # the nearest four
        boxes[:, rows, columns] = np.array([*centre, *(corners[2:] - corners[:2])])[:, None, None]
        classes[rows, columns] = number
    return tensor[0], boxes, classes


def train() -> DigitYolo:
    torch.manual_seed(0)
    model = DigitYolo().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.006, total_steps=STEPS, pct_start=0.15)
    for step in range(STEPS):
        batch = [example(seed) for seed in range(step * BATCH, (step + 1) * BATCH)]
        images, true_boxes, classes = (torch.from_numpy(np.stack(part)) for part in zip(*batch, strict=True))
        boxes, logits = model.heads(images.contiguous(memory_format=torch.channels_last))
        chosen = classes >= 0
        wanted = nn.functional.one_hot(classes + 1, len(NAMES) + 1)[..., 1:].permute(0, 3, 1, 2).float()
        score_loss = nn.functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum") / chosen.sum()
        box_loss = (boxes - true_boxes).abs().mean(dim=1)[chosen].mean()
        optimizer.zero_grad()
        (score_loss + box_loss).backward()
        optimizer.step()
        schedule.step()
        if step % 200 == 0:
            print(f"step {step}: score loss {score_loss.item():.2f}, box error {box_loss.item():.2f} px", flush=True)
    return model.eval()


def export(model: DigitYolo) -> None:
    content, names = io.BytesIO(), {"input_names": ["images"], "output_names": ["output0"]}
    torch.onnx.export(model, (torch.zeros(1, 3, SIDE, SIDE),), content, opset_version=17, dynamo=False, **names)
    exported = onnx.load_from_string(content.getvalue())
    metadata = {"task": "detect", "names": str(dict(enumerate(NAMES))), "imgsz": str([SIDE, SIDE])}
    onnx.helper.set_model_props(exported, metadata)
    files.overwrite(OUTPUT, exported.SerializeToString())


def score() -> None:
    scenes = digit_scenes(500)
    with Detector(OUTPUT, confidence=0.001) as detector:
        right = mean_average_precision((detector(image), truth) for image, truth in scenes)
        swapped = mean_average_precision((detector(image[..., ::-1]), truth) for image, truth in scenes)
    print(f"mAP50-95 on {len(scenes)} held-out scenes: {right:.3f}; with red and blue swapped: {swapped:.3f}")


if __name__ == "__main__":
    if "--score" not in sys.argv:
        torch.set_num_threads(1)
        export(train())
    score()

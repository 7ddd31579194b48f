"""Make models whose outputs depend on the input, for architectures whose trained weights are not at hand.

    python -m benchmarks.heads.models obb obb.onnx --weights yolo26n.pt --data coco_val128
    python -m benchmarks.heads.models yolo12n.yaml yolo12n.onnx --data coco_val128

`obb` is YOLO26n as trained, with a seeded branch for the angle. An architecture's YAML file is trained on the data
set's few images until it knows them by heart, which takes about a minute on a GPU.
"""

from __future__ import annotations

import argparse
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import ultralytics
from ultralytics.nn.tasks import OBBModel
from ultralytics.utils import DEFAULT_CFG

from trtkit.vision.images import read_image
from trtkit.vision.letterboxing import letterbox

SIDE, BATCH = 640, 16
ANGLE_SPREAD = 0.4  # radians


def photos(data: Path, count: int) -> tuple[torch.Tensor, list[np.ndarray]]:
    """Letterboxed images, and for each its rows of class, centre and size, in fractions of the input."""
    tensors, labels = [], []
    for path in sorted(data.glob("images/*/*.jpg"))[:count]:
        tensor, spot = letterbox(read_image(path), (SIDE, SIDE))
        text = data / "labels" / path.parent.name / f"{path.stem}.txt"
        rows = np.array(text.read_text().split() if text.exists() else [], np.float32).reshape(-1, 5)
        rows[:, 1:] = (rows[:, 1:] * ([spot.new_width, spot.new_height] * 2) + [spot.left, spot.top, 0, 0]) / SIDE
        tensors.append(tensor)
        labels.append(rows)
    return torch.from_numpy(np.concatenate(tensors)), labels


def oriented(weights: Path, data: Path) -> Any:
    torch.manual_seed(0)
    trained, model = ultralytics.YOLO(str(weights)), ultralytics.YOLO("yolo26n-obb.yaml")
    model.model = network = OBBModel("yolo26n-obb.yaml", nc=len(trained.names), verbose=False).eval()
    network.load(trained.model, verbose=False)
    network.names, network.args, network.task = trained.names, trained.model.args, "obb"
    images, head = photos(data, 4)[0], network.model[-1]
    for branch in (*head.cv4, *head.one2one_cv4):
        for layer in branch.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.train().momentum = 1.0
        torch.nn.init.normal_(branch[-1].weight, std=2 * ANGLE_SPREAD / branch[-1].in_channels ** 0.5)
        torch.nn.init.zeros_(branch[-1].bias)
    with torch.no_grad():
        network(images)
    network.eval()
    return model


def memorised(architecture: str, data: Path, seconds: float) -> Any:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = ultralytics.YOLO(architecture)
    network, arguments = model.model.to(device).train(), model.model.args
    network.args, network.nc = DEFAULT_CFG, len(network.names)
    images, labels = photos(data, BATCH)
    rows = torch.from_numpy(np.concatenate(labels)).to(device)
    owners = torch.from_numpy(np.repeat(np.arange(len(labels)), list(map(len, labels)))).float().to(device)
    batch = {"cls": rows[:, :1], "bboxes": rows[:, 1:], "batch_idx": owners}
    images = images.to(device)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    started, steps = 0.0, 0
    while (done := (time.monotonic() - started) / seconds if steps else 0) < 1:
        optimizer.param_groups[0]["lr"] = 3e-3 * min(10 * done + 0.01, 1, 3 * (1 - done))
        loss = network.loss(batch | {"img": images + 0.02 * torch.randn_like(images)})[0].sum()  # noise makes it robust
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 10)
        optimizer.step()
        started, steps = started or time.monotonic(), steps + 1
    print(f"{steps} steps on {len(images)} images, to a loss of {loss.item():.2f}")
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network.loss(batch | {"img": images})
    network.cpu().eval().args, network.criterion = arguments, None
    return model


def save(model: Any, output: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model.model.pt_path = str(Path(folder, "model.pt"))  # Ultralytics writes beside this
        shutil.move(model.export(format="onnx", opset=17, imgsz=SIDE, device="cpu"), output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", help="obb, or one of Ultralytics' YAML files")
    parser.add_argument("output", type=Path)
    parser.add_argument("--data", type=Path, required=True, help="a folder with images/SPLIT and labels/SPLIT")
    parser.add_argument("--weights", type=Path, default="yolo26n.pt")
    parser.add_argument("--seconds", type=float, default=45, help="how long to train")
    arguments = parser.parse_args()
    if arguments.kind == "obb":
        model = oriented(arguments.weights, arguments.data)
    else:
        model = memorised(arguments.kind, arguments.data, arguments.seconds)
    save(model, arguments.output)


if __name__ == "__main__":
    main()

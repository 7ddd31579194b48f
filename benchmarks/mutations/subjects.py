"""Write the trained models that faults are planted in, each with real input, into a folder.

python -m benchmarks.mutations.subjects FOLDER --photos DIR --nuclei NPZ [YOLO...]

Each YOLO is an Ultralytics `.pt` or ONNX file. ResNet-18 and MiniLM come from Hugging Face, and need timm and
transformers.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from PIL import Image

import trtkit
from trtkit import examples
from trtkit.examples import scenes
from trtkit.graph.surgery import Writer
from trtkit.vision.letterboxing import letterbox

Feeds = dict[str, np.ndarray]


@dataclass(frozen=True)
class Subject:
    """`task` is classify, semantic, embed, detect, segment or pose. `arrays` has the input, an item in each row."""

    name: str
    task: str
    model: onnx.ModelProto
    arrays: Mapping[str, np.ndarray]

    def feeds(self, half: int = 0) -> list[Feeds]:
        """Every other item, one at a time, or in one batch where the model allows it. 8-bit pixels become 0..1."""
        arrays = {
            name: array[half::2] / np.float32(255) if array.dtype == np.uint8 else array[half::2]
            for name, array in self.arrays.items()
        }
        if not self.model.graph.input[0].type.tensor_type.shape.dim[0].dim_value:
            return [arrays]
        count = len(next(iter(arrays.values())))
        return [{name: array[index : index + 1] for name, array in arrays.items()} for index in range(count)]

    def save(self, folder: Path) -> None:
        onnx.save(self.model, folder / f"{self.name}.onnx")
        arrays: dict[str, Any] = {"task": self.task, **self.arrays}
        np.savez_compressed(folder / f"{self.name}.npz", **arrays)

    @classmethod
    def read(cls, path: Path) -> Subject:
        arrays = dict(np.load(path))
        return cls(path.stem, str(arrays.pop("task")), onnx.load(path.with_suffix(".onnx")), arrays)


def _pixels(tensors: Any) -> np.ndarray:
    return np.rint(np.asarray(tensors) * 255).astype(np.uint8)


def bundled() -> Iterator[Subject]:
    """The subjects that need nothing but trtkit."""
    digits = _pixels(examples.mnist_digits()[0][:400])
    yield Subject("mnist", "classify", onnx.load(examples.mnist_model()), {"image": digits})
    yield Subject(
        "mnist-masked", "classify", _with_masked_class(onnx.load(examples.mnist_layernorm_model())), {"image": digits}
    )
    image = examples.nuclei()[0].transpose(2, 0, 1)
    crops = [image[:, top : top + 128, left : left + 128] for top in (0, 128) for left in (0, 128)]
    yield Subject("unet", "semantic", onnx.load(examples.unet_model()), {"image": np.stack(crops)})
    detector = onnx.load(scenes.digit_yolo())
    pictures = [letterbox(scenes.digit_scene(seed=seed)[0], (160, 160))[0][0] for seed in range(24)]
    yield Subject("digit-yolo", "detect", detector, {detector.graph.input[0].name: _pixels(pictures)})


def _with_masked_class(model: onnx.ModelProto) -> onnx.ModelProto:
    """The last class is ruled out by adding -10,000, as `masked_fill` does."""
    write, output = Writer(model), model.graph.output[0]
    output.name = write("Add", output.name, write.constant([0] * 9 + [-1e4], np.float32))
    model.graph.node.extend(write.take())
    return model


def nuclei_subjects(path: Path) -> Iterator[Subject]:
    """The bundled UNet, and one tuned from it to give probabilities of background, nucleus and outline."""
    import torch

    from trtkit.examples import unet

    images = {"image": examples.nuclei_set(path)[0][:16, ..., ::-1].transpose(0, 3, 1, 2)}
    yield Subject("unet", "semantic", onnx.load(examples.unet_model()), images)
    torch.manual_seed(0)
    pictures, masks = map(torch.from_numpy, examples.nuclei_set(path, held_out=False))
    inside = -torch.nn.functional.max_pool2d(-masks.float(), 3, 1, 1)
    pictures, classes = pictures.flip(3).permute(0, 3, 1, 2) / 255, (2 * masks - inside).long()
    network = unet.trained()
    network.head = torch.nn.Conv2d(unet.WIDTHS[0], 3, 1)
    optimizer = torch.optim.Adam(
        [{"params": network.head.parameters(), "lr": 0.03}, {"params": network.up.parameters()}]
    )
    for rows in torch.randint(len(pictures), (250, 8)):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(pictures[rows, :, :80, :80]), classes[rows, :80, :80]).backward()
        optimizer.step()
    model = _exported(torch.nn.Sequential(network, torch.nn.Softmax(1)), {"image": pictures[:1]})
    yield Subject("unet-outlines", "semantic", model, images)


def _exported(module: Any, example: Mapping[str, Any]) -> onnx.ModelProto:
    settings: dict[str, Any] = {"dynamic": True, "opset": 17, "exporter": "torchscript"}
    return trtkit.export(module.eval(), example=tuple(example.values()), input_names=list(example), **settings).model


def resnet(photos: list[Path]) -> Subject:
    import timm
    import torch
    from torchvision.transforms import Normalize

    network = timm.create_model("resnet18.a1_in1k", pretrained=True)
    settings = network.pretrained_cfg
    module = torch.nn.Sequential(network)
    module.register_forward_pre_hook(lambda _, given: Normalize(settings["mean"], settings["std"])(given[0]))
    images = np.stack([np.asarray(Image.open(path).convert("RGB").resize((224, 224))) for path in photos[:64]])
    model = _exported(module, {"image": torch.rand(1, 3, 224, 224)})
    return Subject("resnet18", "classify", model, {"image": images.transpose(0, 3, 1, 2)})


def minilm() -> Subject:
    """Sentence embeddings, beside the hidden states. The sentences are the explanations of trtkit's finding codes."""
    import torch
    import transformers

    from trtkit.findings import catalogue

    name = "sentence-transformers/all-MiniLM-L6-v2"

    class Embedder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.encoder = transformers.AutoModel.from_pretrained(name, attn_implementation="eager")

        def forward(self, ids: Any, mask: Any) -> Any:
            states = self.encoder(ids, mask).last_hidden_state
            return torch.nn.functional.normalize((states * mask[..., None]).sum(1)), states

    sentences = [entry.why for entry in catalogue.entries().values()][:32]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(sentences, padding="max_length", truncation=True, max_length=32, return_tensors="pt")
    arrays = {"ids": tokens["input_ids"], "mask": tokens["attention_mask"]}
    model = _exported(Embedder(), {key: array[:2] for key, array in arrays.items()})
    return Subject("minilm", "embed", model, {key: array.numpy() for key, array in arrays.items()})


def yolo_subjects(path: Path, photos: list[Path]) -> Iterator[Subject]:
    """A `.pt` file gives both of YOLO26's heads."""
    if path.suffix == ".pt":
        heads = {path.stem: False, f"{path.stem}-nms-free": True}
        models = {name: trtkit.export(path, opset=17, nms_free=free).model for name, free in heads.items()}
    else:
        models = {path.stem.partition("_")[0]: trtkit.graph.lower_opset(path, 17).model}
    for name, model in models.items():
        with trtkit.load(model) as runner:
            ((key, spec),) = runner.inputs.items()
            side, task, tensors = (spec.shape or ())[-1], runner.metadata["task"], []
            for photo in photos:
                tensor = letterbox(np.asarray(Image.open(photo).convert("RGB"))[..., ::-1], (side, side))[0]
                if task != "pose" or runner.run(tensor)["output0"][0, 4].max() > 0.5:  # most photos show no person
                    tensors.append(tensor[0])
                if len(tensors) == 16:
                    break
        yield Subject(name, task, model, {key: _pixels(tensors)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("yolo", type=Path, nargs="*")
    parser.add_argument("--photos", type=Path, required=True, help="a folder of at least 64 JPEG photos")
    parser.add_argument("--nuclei", type=Path, required=True, help="as for data/train_unet.py")
    arguments = parser.parse_intermixed_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    photos = sorted(arguments.photos.glob("*.jpg"))
    yolos = (subject for path in arguments.yolo for subject in yolo_subjects(path, photos))
    for subject in (*bundled(), resnet(photos), minilm(), *nuclei_subjects(arguments.nuclei), *yolos):
        subject.save(arguments.folder)


if __name__ == "__main__":
    main()

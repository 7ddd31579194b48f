"""Small labelled sets in the layouts that people have, written from the bundled data."""

import functools
import json

import numpy as np
import onnx
from PIL import Image

from trtkit import examples
from trtkit.examples import scenes

NAMES = list(scenes.NAMES)
COCO_IDS = [1, 2, 4, 7, 8, 13, 27, 44, 67, 90]


def write(path, content):
    """Text, a PIL image, or a grey or BGR array."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    elif isinstance(content, Image.Image):
        content.save(path)
    else:
        Image.fromarray(np.ascontiguousarray(content[..., ::-1] if content.ndim == 3 else content)).save(path)
    return path


def write_turned(path, bgr, orientation):
    """Store the image on its side, with the EXIF tag that makes it upright. Returns how any array is stored so."""
    undo = {5: lambda a: a.swapaxes(0, 1), 6: np.rot90, 7: lambda a: a[::-1, ::-1].swapaxes(0, 1)}
    undo[8] = functools.partial(np.rot90, k=-1)
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.ascontiguousarray(undo[orientation](bgr)[..., ::-1])).save(path, exif=exif)
    return undo[orientation]


@functools.cache
def digit_scenes(count):
    return scenes.digit_scenes(count, (120, 200))


def yolo_lines(truth, size, order=range(10)):
    corners = truth.boxes.astype(float) / (size[1::-1] * 2)
    rows = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
    numbers = [list(order).index(number) for number in truth.class_ids]
    return [f"{number} {' '.join(f'{value:.8f}' for value in row)}" for number, row in zip(numbers, rows, strict=True)]


def yolo(root, count=8, images="images/val", labels="labels/val", config="val: images/val", order=range(10)):
    for number, (image, truth) in enumerate(digit_scenes(count)):
        write(root / images / f"{number}.png", image)
        write(root / labels / f"{number}.txt", "\n".join(yolo_lines(truth, image.shape, order)) + "\n")
    if config:
        write(root / "data.yaml", f"{config}\nnames: {[NAMES[number] for number in order]}\n")
    return root


def coco(folder, count=8):
    """Write the images, and return the content of their JSON file."""
    content = {"images": [], "annotations": []}
    content["categories"] = [{"id": number, "name": name} for number, name in zip(COCO_IDS, NAMES, strict=True)]
    for number, (image, truth) in enumerate(digit_scenes(count)):
        write(folder / f"{number}.png", image)
        content["images"].append({"id": 100 + number, "file_name": f"{number}.png", "height": 120, "width": 200})
        for (x1, y1, x2, y2), label in zip(truth.boxes.tolist(), truth.class_ids.tolist(), strict=True):
            box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": 0}
            ids = {"id": len(content["annotations"]) + 1, "image_id": 100 + number, "category_id": COCO_IDS[label]}
            content["annotations"].append(ids | box)
    return content


def write_json(path, content):
    return write(path, json.dumps(content))


@functools.cache
def digits():
    images, labels = examples.mnist_digits()
    return np.rint(images[:, 0] * 255).astype(np.uint8), labels


def class_folders(root, count=40, names="0123456789"):
    images, labels = digits()
    for number in range(count):
        write(root / names[labels[number % 1000]] / f"{number}.png", images[number % 1000])
    return root


@functools.cache
def nuclei(count):
    """Crops of the bundled image that have nuclei, with their masks of 0 and 1."""
    image, mask = examples.nuclei()
    corners = np.random.default_rng(0).integers(0, 448, (4 * count, 2))
    crops = [(image[y : y + 48, x : x + 64], mask[y : y + 48, x : x + 64]) for y, x in corners]
    return [crop for crop in crops if crop[1].mean() > 0.05][:count]


def mask_folders(root, count=6, images="images/{}.png", masks="masks/{}.png", encode=lambda mask: mask * 255):
    for number, (image, mask) in enumerate(nuclei(count)):
        write(root / images.format(number), image)
        write(root / masks.format(number), encode(mask))
    return root


def named(path, names):
    """The model with these class names, or with none."""
    model = onnx.load(path)
    kept = {item.key: item.value for item in model.metadata_props if item.key != "names"}
    onnx.helper.set_model_props(model, kept | ({"names": repr(list(names))} if names else {}))
    return model


def then(path, op, constant, **attributes):
    """The model with one more node on its output, such as `Add` of a bias."""
    model = path if isinstance(path, onnx.ModelProto) else onnx.load(path)
    output = model.graph.output[0].name
    for node in model.graph.node:
        node.output[:] = ["unchanged" if name == output else name for name in node.output]
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(constant), "planted"))
    model.graph.node.append(onnx.helper.make_node(op, ["unchanged", "planted"], [output], **attributes))
    return model


def blind_detector(number):
    """The digit detector, which never finds one class."""
    return then(scenes.digit_yolo(), "Mul", (np.arange(14) != 4 + number).astype(np.float32)[:, None])


def blind_classifier(number):
    return then(examples.mnist_model(), "Add", -1000 * (np.arange(10) == number).astype(np.float32))

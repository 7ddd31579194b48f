"""An Ultralytics classifier gets the centre crop that it was trained with."""

import numpy as np
import pytest
from PIL import Image

import trtkit


@pytest.fixture(scope="module")
def photos(bus, tmp_path_factory):
    """Tall and wide, with odd margins, and one that must be enlarged."""
    folder, tall = tmp_path_factory.mktemp("photos"), Image.open(bus)
    wide = Image.open(bus.with_name("zidane.jpg"))
    for number, photo in enumerate([tall, wide, tall.crop((0, 300, 801, 633)), wide.resize((53, 91))]):
        photo.save(folder / f"{number}.png")
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def exported(photos, tmp_path_factory):
    """YOLO11n-cls with seeded weights. Unless its batch norms have seen photos, it gives one answer for any input."""
    ultralytics, torch = pytest.importorskip("ultralytics"), pytest.importorskip("torch")
    torch.manual_seed(0)
    yolo, rng = ultralytics.YOLO("yolo11n-cls.yaml"), np.random.default_rng(0)
    sources = [np.asarray(Image.open(path).resize((160, 160))) for path in photos]
    crops = [source[y : y + 96, x : x + 96] for source in sources for y, x in rng.integers(0, 64, (8, 2))]
    for layer in yolo.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        yolo.model.train()(torch.tensor(np.array(crops)).permute(0, 3, 1, 2) / 255)
    yolo.model.pt_path = str(tmp_path_factory.mktemp("classifier") / "seeded.pt")
    return yolo.export(format="onnx", imgsz=96, opset=17, simplify=False)


def test_probabilities_are_those_of_ultralytics(exported, photos):
    theirs = pytest.importorskip("ultralytics").YOLO(exported, task="classify")
    expected = np.array([theirs(path, imgsz=96, verbose=False)[0].probs.data.numpy() for path in photos])
    errors = {}
    for resize in (None, "stretch"):
        with trtkit.Classifier(exported, resize=resize) as classifier:
            found = np.array([classifier(path).probabilities for path in photos])
        errors[resize] = np.abs(found / expected - 1).max(axis=1)
    assert errors[None].max() < 1e-3 and errors["stretch"].min() > 0.1

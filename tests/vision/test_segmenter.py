import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import trtkit
from tests.support import models
from tests.support.helpers import command_json, fails
from tests.support.images import array_forms, picture
from trtkit import examples
from trtkit.cuda.compiler import compile_file
from trtkit.vision.gpu_preprocess import KERNELS
from trtkit.vision.segment.overlay import PALETTE
from trtkit.vision.segment.tiles import SizeRange, cover

IMAGE, TRUTH = examples.nuclei()


@pytest.fixture(scope="module")
def unet():
    with trtkit.Segmenter(examples.unet_model()) as segmenter:
        yield segmenter


def with_tail(operator, **attributes):
    model = onnx.load(examples.unet_model())
    model.graph.node.append(onnx.helper.make_node(operator, ["logits"], ["tail"], **attributes))
    model.graph.output[0].name = "tail"
    return model


def test_the_bundled_unet_finds_nuclei(unet):
    found = unet(IMAGE)
    assert (unet.scores, unet.stride, unet.classes) == ("logits", 16, 1)
    assert found.dice(TRUTH) > 0.85 and found.iou(TRUTH) == pytest.approx(found.dice(TRUTH) / (2 - found.dice(TRUTH)))
    assert found.dice(TRUTH * 255) == found.dice(TRUTH > 0) == found.dice(TRUTH)
    assert (found.overlay[found.mask == 0] == IMAGE[found.mask == 0]).all() and (found.overlay != IMAGE).any()
    assert [row["label"] for row in found.to_list()] == ["nucleus"]
    areas = [unet(IMAGE, threshold=level, overlay=False).mask.sum() for level in (0, 0.1, 0.9, 1)]
    assert IMAGE[..., 0].size == areas[0] > areas[1] > found.mask.sum() > areas[2] > areas[3] == 0


def test_held_out_dice_equals_torch(unet, test_data):
    torch = pytest.importorskip("torch")
    from trtkit.examples.unet import trained

    images, truths = examples.nuclei_set(test_data("data/dsb2018_256.npz"))
    found = list(unet.stream(images))
    assert np.mean([item.dice(truth) for item, truth in zip(found, truths, strict=True)]) >= 0.88
    with torch.no_grad():
        expected = trained()(torch.from_numpy(images[:4]).permute(0, 3, 1, 2) / 255)[:, 0] > 0
    assert all(item.dice(mask) > 0.9995 for item, mask in zip(found, expected.numpy(), strict=False))


@pytest.mark.parametrize("size", [(1, 1), (17, 500), (270, 481)])
def test_masks_have_the_images_own_size(unet, size):
    found = unet(IMAGE[: size[0], : size[1]])
    assert found.mask.shape == size and found.overlay.shape == (*size, 3)


def test_tiles_give_what_the_whole_image_gives(unet):
    image = IMAGE[:500, :490]
    with trtkit.Segmenter(unet.runner, tile=256) as tiled:
        found = tiled(image)
    assert found.tiles > 4 and found.dice(unet(image)) > 0.998


def test_probabilities_are_recognised(unet):
    with trtkit.Segmenter(with_tail("Sigmoid")) as segmenter:
        assert segmenter.scores == "probabilities"
        assert segmenter(IMAGE, threshold=0.8).dice(unet(IMAGE, threshold=0.8)) > 0.9999


@pytest.mark.parametrize("shape", ["n, 3, h, w", "2, 3, 48, 64", "1, 3, 50, 35"])
def test_several_classes_on_dynamic_and_fixed_models(shape):
    image = picture(101, 157)
    with trtkit.Segmenter(models.painter(shape), names=["red", "green", "blue"], opacity=1) as segmenter:
        found = segmenter(image)
    np.testing.assert_array_equal(found.mask, image[..., ::-1].argmax(axis=2))
    assert (found.overlay[found.mask == 2] == PALETTE[2]).all()


def test_mean_std_and_every_form_of_image():
    image = picture(40, 60)
    with trtkit.Segmenter(models.painter(), mean=(0.5, 0.4, 0.3), std=(1, 2, 4)) as segmenter:
        expected = ((image[..., ::-1] / 255 - (0.5, 0.4, 0.3)) / (1, 2, 4)).argmax(axis=2)
        assert segmenter(image).dice(expected) > 0.99
        for name, array, channels, bgr in array_forms(image):
            segmenter.channels = channels
            found, segmenter.channels = segmenter(array), "bgr"
            np.testing.assert_array_equal(found.overlay, segmenter(bgr).overlay, name)


@given(
    *[st.integers(1, 3000)] * 2,
    st.integers(1, 700),
    st.integers(0, 900),
    st.sampled_from([1, 8, 32]),
    st.integers(0, 400),
)
def test_tiles_decide_each_pixel_once_and_fit_the_model(height, width, least, room, stride, overlap):
    least = max(least, 24)
    tiles = cover((height, width), (SizeRange((least, least), (least + room, least + room)),), stride, overlap)
    decided = np.zeros((height, width), np.uint8)
    for tile in tiles:
        decided[tile.rows.start : tile.rows.stop, tile.columns.start : tile.columns.stop] += 1
        assert all(least <= side <= least + room for side in tile.size) and tile.size == tiles[0].size
        assert 0 <= tile.rows.start + tile.spot.top <= tile.size[0] - len(tile.rows)
        assert 0 <= tile.columns.start + tile.spot.left <= tile.size[1] - len(tile.columns)
    assert (decided == 1).all()


def test_4k_is_one_run_or_few_even_tiles():
    (whole,) = cover((2160, 3840), (SizeRange((256, 256), (2160, 3840)),), 16, 128)
    assert (
        whole.size == (2160, 3840)
        and cover((1080, 1920), (SizeRange((256, 256), (2160, 3840)),), 16, 128)[0].size[0] == 1088
    )
    tiles = cover((2160, 3840), (SizeRange((256, 256), (1088, 1920)),), 16, 128)
    assert len(tiles) == 9 and all(tile.spot.left % 16 == tile.spot.top % 16 == 0 for tile in tiles)


def test_mistakes_are_named(unet):
    with fails("model-unsuitable", "each pixel"):
        trtkit.Segmenter(examples.mnist_model())
    with fails("model-unsuitable", "one float tensor"):
        trtkit.Segmenter(models.two_inputs())
    with fails("shape-mismatch", "stride"), trtkit.Segmenter(unet.runner, stride=8) as segmenter:
        segmenter(IMAGE[:200, :200])
    for options in (
        {"threshold": 50},
        {"std": 0},
        {"mean": (1, 2)},
        {"tile": 3},
        {"names": list("abc")},
        {"overlap": -1},
    ):
        with fails("invalid-argument"):
            trtkit.Segmenter(unet.runner, **options)
    with fails("shape-mismatch"):
        unet(IMAGE).dice(TRUTH[1:])


def test_compare_judges_by_dice():
    same = trtkit.compare(examples.unet_model(), examples.unet_model(), images=IMAGE[:250])
    assert same.passed and same.task.figures == {"dice": 1, "iou": 1} and same.task.agreed > 5000
    logits = trtkit.load(examples.unet_model()).run(np.float32(IMAGE.transpose(2, 0, 1)[None]) / 255)["logits"]
    shifted = trtkit.compare(logits, np.roll(logits, 2, axis=3), task="segment", precision="fp16", atol=1e9)
    assert shifted.report.codes == ["task-mismatch"] and 0.5 < shifted.task.figures["dice"] < 0.97


@pytest.mark.rtx
def test_deploy_builds_for_the_images_and_reports_dice(tmp_path):
    result = trtkit.deploy(examples.unet_model(), tmp_path, images=[IMAGE[:300]], labels=[TRUTH[:300]])
    result.require()
    check = next(stage for stage in result.stages if stage.name == "check")
    assert "mean Dice 0." in check.summary and "<img" in check.picture
    assert "304" in (tmp_path / "unet-fp16.engine.trtkit.json").read_text()


def test_the_command_writes_masks_and_goes_on_after_a_bad_image(unet, tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "细胞 1.png")
    (tmp_path / "broken.png").write_text("no")
    status, answer = command_json("segment", examples.unet_model(), tmp_path, "-o", tmp_path)
    assert status == 1 and [finding["code"] for finding in answer["findings"]] == ["image-invalid"]
    np.testing.assert_array_equal(Image.open(answer["images"][0]["mask"]), unet(IMAGE).mask)


def test_the_classifier_reads_digits_of_any_size(tmp_path):
    digits, labels = examples.mnist_digits()
    pixels = np.rint(digits[:200, 0] * 255).astype(np.uint8)
    with trtkit.Classifier(examples.mnist_model()) as classifier:
        answers = [found.class_id for found in classifier.stream(iter(pixels))]
        assert answers == classifier.runner.run(digits[:200])["logits"].argmax(1).tolist()
        found = classifier(pixels[7].repeat(5, 0).repeat(4, 1)[..., None].repeat(3, 2))
        assert found.label == str(labels[7]) and found.probabilities.sum() == pytest.approx(1)
        assert "softmax" in trtkit.benchmark(classifier, pixels[0], runs=5, warmup=0).includes
        assert trtkit.compare(classifier.runner, classifier.runner, images=list(pixels[:9])).task.agreed == 9
    Image.fromarray(pixels[3]).save(tmp_path / "three.png")
    status, answer = command_json("classify", examples.mnist_model(), tmp_path / "three.png")
    assert status == 0 and answer["images"][0]["classes"][0]["class_id"] == labels[3]
    with fails("model-unsuitable"):
        trtkit.Classifier(examples.unet_model())


@pytest.mark.rtx
@pytest.mark.parametrize("defines", [(), ("HALF_OUTPUT",)])
def test_the_mask_kernel_compiles(defines):
    assert compile_file(KERNELS / "masks.cu", "9.0", defines).startswith(b"\x7fELF")

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trtkit
from tests.support.images import picture
from trtkit import examples

pytestmark = pytest.mark.gpu

IMAGE, TRUTH = examples.nuclei()


def mosaic(array, height, width):
    return np.ascontiguousarray(np.tile(array, (9, 9, 1)[: array.ndim])[:height, :width])


@pytest.fixture(scope="module")
def unet(engines):
    with trtkit.Segmenter(engines("unet")) as segmenter:
        yield segmenter


def test_one_fp16_engine_serves_every_size(unet):
    assert (unet.scores, unet.stride, unet.runner.precision) == ("logits", 16, "fp16")
    with trtkit.Segmenter(examples.unet_model()) as reference:
        for size in ((256, 256), (1080, 1920), (2160, 3840), (100, 333), (256, 256)):
            image = mosaic(IMAGE, *size)
            runs = [unet(image) for _ in range(4)]  # direct at first, then as a graph
            dice, timing = runs[0].dice(reference(image)), trtkit.benchmark(unet, image, runs=20, warmup=3)
            print(f"{size}: Dice {dice:.5f} against ONNX Runtime, {timing.median_ms:.3f} ms")
            # Below the profile's least size the engine pads further than the reference, which shows along two edges.
            assert runs[0].tiles == 1 and dice > (0.998 if min(size) >= 256 else 0.99)
            assert all((run.mask == runs[0].mask).all() and (run.overlay == runs[0].draw(image)).all() for run in runs)


def test_held_out_dice_is_within_0_002_of_torch(unet, test_data):
    torch = pytest.importorskip("torch")
    from trtkit.examples.unet import trained

    images, truths = examples.nuclei_set(test_data("data/dsb2018_256.npz"))
    with torch.no_grad():
        logits = trained()(torch.from_numpy(images).permute(0, 3, 1, 2) / 255)
    sides = list(unet.stream(images)), [trtkit.Segmentation(mask) for mask in (logits[:, 0] > 0).byte().numpy()]
    ours, theirs = (np.mean([item.dice(truth) for item, truth in zip(side, truths, strict=True)]) for side in sides)
    print(f"held-out Dice on {len(images)} images: engine {ours:.5f}, torch {theirs:.5f}")
    assert ours >= 0.88 and ours == pytest.approx(theirs, abs=0.002)


def test_tiles_beyond_the_profile(unet):
    found = unet(mosaic(IMAGE, 2500, 4100), overlay=False)
    assert found.tiles == 4 and found.overlay is None
    assert (
        trtkit.Segmentation(found.mask[:2048, :3584]).dice(unet(mosaic(IMAGE, 2160, 3840)).mask[:2048, :3584]) > 0.998
    )


def test_threads_and_device_frames_give_the_same_masks(unet):
    images = [IMAGE[: 260 + 31 * turn] for turn in range(8)]
    expected = [unet(image).overlay for image in images]
    assert (unet(trtkit.DeviceArray.from_numpy(images[1])).overlay == expected[1]).all()
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda turn: (unet(images[turn % 8]).overlay == expected[turn % 8]).all(), range(64)))


def test_a_fixed_half_engine_with_several_classes(engines):
    image = picture(101, 157)
    with trtkit.Segmenter(engines("painter")) as segmenter:
        np.testing.assert_array_equal(segmenter(image).mask, image[..., ::-1].argmax(axis=2))


def test_compare_judges_the_engine_by_dice(unet):
    result = trtkit.compare(examples.unet_model(), unet.runner, images=[IMAGE, IMAGE[:300, :100]])
    print(result)
    assert result.passed and result.task.figures["dice"] > 0.998


def test_the_classifier_equals_its_twin(engines):
    digits, labels = examples.mnist_digits()
    pixels = np.rint(digits[:, 0] * 255).astype(np.uint8)
    with trtkit.Classifier(engines("mnist")) as classifier, trtkit.Classifier(examples.mnist_model()) as twin:
        accuracy = np.mean([found.class_id for found in classifier.stream(iter(pixels))] == labels)
        print(f"Classifier: accuracy {accuracy:.3f}, {trtkit.benchmark(classifier, pixels[0]).median_ms:.4f} ms")
        assert accuracy > 0.98
        large = pixels[4].repeat(7, 0).repeat(3, 1)
        np.testing.assert_allclose(classifier(large).probabilities, twin(large).probabilities, atol=0.01)

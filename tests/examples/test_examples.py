"""The bundled models are as good as docs/reference/benchmarks.md says."""

import numpy as np
import pytest

import trtkit
from tests.support.helpers import fails
from trtkit import examples
from trtkit.examples import scenes
from trtkit.measure.accuracy import mean_average_precision


@pytest.mark.parametrize(("model", "least"), [(examples.mnist_model, 0.985), (examples.mnist_layernorm_model, 0.97)])
def test_the_classifiers_read_digits_that_they_never_saw(model, least):
    digits, labels = examples.mnist_digits()
    assert (trtkit.load(model()).run(digits)["logits"].argmax(axis=1) == labels).mean() > least


def test_held_out_digits_are_balanced_and_not_in_the_training_set():
    (held, labels), (training, _) = examples.mnist_digits(), examples.mnist_digits(held_out=False)
    assert np.bincount(labels).tolist() == [100] * 10 and len(training) == 4000
    assert not {digit.tobytes() for digit in held} & {digit.tobytes() for digit in training}


def test_the_torch_classifier_is_the_onnx_one():
    torch = pytest.importorskip("torch")
    from trtkit.examples.digits import trained

    digits = examples.mnist_digits()[0][:20]
    expected = trtkit.load(examples.mnist_model()).run(digits)["logits"]
    np.testing.assert_allclose(trained()(torch.from_numpy(digits)).detach().numpy(), expected, atol=1e-4)


def test_the_detector_finds_red_digits_and_not_blue_ones():
    labelled = scenes.digit_scenes(30)
    with trtkit.Detector(scenes.digit_yolo(), confidence=0.001) as detector:
        assert mean_average_precision((detector(image), truth) for image, truth in labelled) > 0.8
        assert mean_average_precision((detector(image[..., ::-1]), truth) for image, truth in labelled) < 0.1


def test_a_scene_follows_its_seed_and_refuses_odd_sizes():
    first, again, other = (scenes.digit_scene(seed)[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    with fails("invalid-argument", "(8, 8)"):
        scenes.digit_scene(size=(8, 8))

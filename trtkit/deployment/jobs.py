"""The parts of `deploy` that run a model. Each is called in a child process, since a first run can crash or hang."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trtkit.engine.load import load
from trtkit.engine.runner import Runner
from trtkit.findings import TrtkitError, failure
from trtkit.graph.samples import as_samples
from trtkit.graph.tensors import Shape, is_float
from trtkit.isolation.job import stage
from trtkit.measure.benchmark import Timing, benchmark
from trtkit.measure.comparison.compare import compare
from trtkit.measure.comparison.result import Comparison
from trtkit.vision.classify.classifier import Classifier
from trtkit.vision.detect.detector import Detector
from trtkit.vision.draw import inline
from trtkit.vision.pipeline import Pipeline
from trtkit.vision.segment.result import Segmentation
from trtkit.vision.segment.segmenter import Segmenter
from trtkit.vision.sources import frames
from trtkit.vision.tasks import image_feeds, task_of


@dataclass(frozen=True)
class Samples:
    """What to try a model on: `feeds` or `images`, with their true `labels` if known, or else random input."""

    feeds: Any
    labels: list[np.ndarray] | None
    images: Any
    shapes: dict[str, Shape]

    def first(self, runner: Runner) -> Any:
        if self.images is not None:
            return next(image_feeds(runner, self.images, runner.metadata))
        return runner.sample(self.shapes) if self.feeds is None else as_samples(self.feeds)[0]


def try_model(model: Path, samples: Samples) -> tuple[str, str]:
    """Run the ONNX model: a line about what it gave, and a picture if there is one."""
    stage("load")
    with load(model) as runner:
        stage("run")
        for name, array in runner.run(samples.first(runner)).items():
            if (
                is_float(array.dtype)
                and np.isnan(array).any()
                and (samples.feeds is not None or samples.images is not None)
            ):
                message = f"output `{name}` holds NaN before any conversion"
                raise failure("output-not-finite", message, help="check the weights and the sample input")
        result, picture = _result(runner, samples)
        return f"runs in {runner.backend}{result}", picture


def verify(model: Path, engine: Path, samples: Samples, plugins: list[Path]) -> tuple[Comparison, str, str]:
    stage("load")
    with load(engine, plugins=plugins) as runner:
        stage("run")
        comparison = compare(model, runner, samples.feeds, images=samples.images)
        return comparison, *(_result(runner, samples) if comparison.passed else ("", ""))


def time_engine(engine: Path, samples: Samples, plugins: list[Path]) -> list[Timing]:
    stage("load")
    with load(engine, plugins=plugins) as runner:
        stage("run")
        feeds = runner.sample() if samples.feeds is None and samples.images is None else samples.first(runner)
        timings = [benchmark(runner, feeds, transfers=transfers, seconds=3) for transfers in (True, False)]
        if samples.images is not None and (pipeline := _pipeline(runner)):
            with pipeline:
                timings.append(benchmark(pipeline, next(frames(samples.images)), seconds=3))
        return timings


def time_model(model: Path, samples: Samples) -> Timing:
    stage("run")
    with load(model) as runner:
        return benchmark(runner, samples.first(runner), seconds=2)


def image_shapes(model: Path, images: Any) -> list[Shape]:
    """The shapes of the tensors that these images become."""
    stage("load")
    with load(model) as runner:
        return [array.shape for feed in image_feeds(runner, images, runner.metadata) for array in feed.values()]


def _pipeline(runner: Runner) -> Pipeline | None:
    kinds = {"detect": Detector, "segment": Segmenter, "classify": Classifier}
    try:
        return kinds[task_of(runner.inputs, runner.outputs, runner.metadata)](runner)
    except TrtkitError as problem:
        if problem.code.startswith(("yolo-layout", "model-unsuitable")):
            return None
        raise


def _result(runner: Runner, samples: Samples) -> tuple[str, str]:
    """What the model makes of the samples, in words, and as a picture if there is one."""
    if samples.images is None:
        if samples.labels is None:
            return "", ""
        outputs = (next(iter(runner.run(feed).values())) for feed in as_samples(samples.feeds))
        return _accuracy(np.concatenate([scores.argmax(-1) for scores in outputs]), samples.labels), ""
    pipeline = _pipeline(runner)
    if pipeline is None:
        return "", ""
    with pipeline:
        frame = next(frames(samples.images))
        found = pipeline(frame)
        text = f"; finds {found} in {Path(frame.source).name or 'the first image'}"
        if samples.labels is not None and isinstance(pipeline, Classifier):
            text += _accuracy(np.array([item.class_id for item in pipeline.stream(samples.images)]), samples.labels)
        elif samples.labels is not None and isinstance(pipeline, Segmenter):
            text += _dice(list(pipeline.stream(samples.images, overlay=False)), samples.labels)
        return text, "" if isinstance(pipeline, Classifier) else inline(found.draw(frame), str(found))


def _accuracy(answers: np.ndarray, labels: list[np.ndarray]) -> str:
    if len(answers) != len(labels) or any(label.shape != answers.shape[1:] for label in labels):
        message = f"there are {len(labels)} labels, and the answers have shape {answers.shape}"
        raise failure("invalid-argument", message)
    return f"; {np.count_nonzero(answers == np.array(labels))} of {answers.size} samples classified correctly"


def _dice(found: list[Segmentation], truths: list[np.ndarray]) -> str:
    if len(found) != len(truths):
        raise failure("invalid-argument", f"there are {len(found)} images, and {len(truths)} true masks")
    dice, iou = np.mean([(item.dice(truth), item.iou(truth)) for item, truth in zip(found, truths, strict=True)], 0)
    return f"; against the true masks, mean Dice {dice:.4f} and IoU {iou:.4f}"

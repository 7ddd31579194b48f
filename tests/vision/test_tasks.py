import pytest

from tests.support import models
from trtkit import examples
from trtkit.examples import scenes
from trtkit.graph import source as sources
from trtkit.graph.outputs.comparator import METRICS
from trtkit.vision.tasks import TASKS, task_for


@pytest.mark.parametrize("name", TASKS)
def test_every_command_matches_outputs_by_the_tasks_metric(name):
    """The edits and `export` lie below the tasks, and find a metric only in this list."""
    assert TASKS[name].metric in METRICS


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (examples.mnist_model, "classify"),
        (examples.unet_model, "segment"),
        (scenes.digit_yolo, "detect"),
        (models.painter, "segment"),
        (models.tiny_yolo, "detect"),
    ],
)
def test_a_model_is_recognised(make, name):
    assert task_for(sources.read(make())) is TASKS[name]

"""Outputs of detection heads that go on after their scores, with a few confident candidates among many."""

import numpy as np

CLASSES = {"detect": 20, "pose": 1, "segment": 20, "obb": 15}


def raw(task, seed=0, candidates=2100):
    """(1, 4 + classes + extras, candidates), for an input of 320 pixels."""
    random, classes = np.random.default_rng(seed), CLASSES[task]
    centres, sides = random.uniform(0, 320, (2, candidates)), random.uniform(30, 90, (2, candidates))
    scores = random.uniform(0, 0.01, (classes, candidates))
    scores[random.integers(classes, size=30), np.arange(30)] = random.uniform(0.3, 0.95, 30)
    points = np.concatenate(
        [centres + random.normal(0, 15, (17, 2, candidates)), random.random((17, 1, candidates))], 1
    )
    extras = {
        "detect": np.zeros((0, candidates)),
        "pose": points.reshape(51, -1),
        "segment": random.normal(0, 1, (32, candidates)),
        "obb": random.uniform(-0.7, 2.3, (1, candidates)),
    }[task]
    return np.concatenate([centres, sides, scores, extras])[None].astype(np.float32)


def final(task, seed=0):
    """(1, 100, 6 + extras): the best candidates of `raw`, as corners, score and class."""
    rows, end = raw(task, seed)[0].T, 4 + CLASSES[task]
    scores, half = rows[:, 4:end], rows[:, 2:4] / 2
    table = np.column_stack([rows[:, :2] - half, rows[:, :2] + half, scores.max(1), scores.argmax(1), rows[:, end:]])
    return table[np.argsort(-table[:, 4])[:100]][None].astype(np.float32)


def in_fp16(array):
    return array.astype(np.float16).astype(np.float32)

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


def with_masks(outputs, seed=0):
    """Smooth prototypes beside a head, so that masks are blobs."""
    coarse = np.random.default_rng(seed).normal(0, 1, (1, 32, 10, 10))
    return {"output0": outputs, "output1": np.kron(coarse, np.ones((8, 8))).astype(np.float32)}


def queries(layout, seed=0, count=100, classes=7):
    """The outputs of a DETR or an NMS plugin, in which the first 20 queries are confident."""
    random = np.random.default_rng(seed)
    boxes = np.hstack([random.uniform(0.2, 0.8, (count, 2)), random.uniform(0.05, 0.3, (count, 2))])
    logits = random.normal(-6, 1, (count, classes))
    logits[np.arange(20), random.integers(classes, size=20)] = random.uniform(0.5, 4, 20)
    scores = 1 / (1 + np.exp(-logits))
    order = np.argsort(-scores.max(axis=1))
    best, labels = scores.max(axis=1)[order], scores.argmax(axis=1)[order]
    corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])[order] * 320
    outputs = {
        "rt-detr": {"output0": np.column_stack([boxes[order], best, labels])},
        "rt-detr-scores": {"output0": np.hstack([boxes, scores])},
        "detr": {"logits": np.column_stack([logits + 2, np.full(count, 2)]), "pred_boxes": boxes},
        "detr-sigmoid": {"logits": logits, "pred_boxes": boxes},
        "efficient-nms": {"num_dets": np.array([20]), "det_boxes": corners, "det_scores": best, "det_classes": labels},
    }[layout]
    return {name: array[None].astype(f"{array.dtype.kind}4") for name, array in outputs.items()}


def of_task(task, make=raw, seed=0):
    return with_masks(make(task, seed), seed) if task == "segment" else {"output0": make(task, seed)}

"""The user's samples, for checking edits and for calibration."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from trtkit.findings import Report, TrtkitError, failure, warning
from trtkit.graph.reference import Feeds
from trtkit.graph.samples import batches, checked_feeds
from trtkit.graph.source import Source
from trtkit.vision.sources import frames
from trtkit.vision.tasks import image_feeds

_MAX_IMAGES = 200
_MAX_SIDE = 1024  # calibration keeps every tensor of a run, so a larger image is cut into tiles


class Calibration:
    """The user's samples, in the form that the model takes at each step. Images are prepared as `compare` does."""

    def __init__(
        self, source: Source, feeds: Any, images: Any, preprocess: Callable[[np.ndarray], Any] | None = None
    ) -> None:
        if feeds is not None and images is not None:
            raise failure("invalid-argument", "give feeds or images, not both")
        self.report, self._images = Report(), []
        if images is not None:
            pictures = (np.array(frame.bgr()) for frame in itertools.islice(frames(images), _MAX_IMAGES))
            if preprocess:
                feeds = list(map(preprocess, pictures))
            else:
                self._images = list(pictures)
                self._check_images(source)
        self._feeds = checked_feeds(source, feeds)

    def _check_images(self, source: Source) -> None:
        try:
            self._image_feeds(source, 1)
        except TrtkitError as problem:
            cause, advice = problem.report[0], "give `preprocess`, or `feeds`"
            raise failure("invalid-argument", cause.message, evidence=cause.evidence, help=advice) from None
        if self._images and source.metadata.get("task") != "detect":
            message = "the images were scaled to 0..1, with no mean or standard deviation"
            advice = "if the model expects otherwise, give `preprocess` or `feeds`"
            self.report = Report([warning("weak-evidence", message, help=advice)])

    def _image_feeds(self, source: Source, limit: int | None) -> list[Feeds]:
        """For an image with many tiles, take evenly spaced ones, so that each image has the same weight."""
        feeds = []
        for image in self._images[:limit]:
            tiles = list(image_feeds(source, [image], max_side=_MAX_SIDE))
            count = min(len(tiles), _MAX_IMAGES // len(self._images))
            feeds += [tiles[(2 * number + 1) * len(tiles) // (2 * count)] for number in range(count)]
        return feeds

    def fitted(self, source: Source, limit: int | None = None) -> list[Feeds] | None:
        """At most `limit` samples, regrouped into the model's batches."""
        # A fixed batch repeats one image; only the first copy is wanted here.
        feeds = [{name: array[:1] for name, array in feed.items()} for feed in self._image_feeds(source, limit)]
        feeds = [part for feed in feeds or self._feeds or () for part in batches(feed, source.inputs)]
        if not feeds:
            return None
        return [_regrouped(feeds[start:] + feeds[:start], source) for start in _starts(feeds, source)][:limit]


def _starts(feeds: list[Feeds], source: Source) -> range:
    """The index of the feed that begins each of the model's batches."""
    name, spec = next(iter(source.inputs.items()))
    feed_batch, model_batch = (feeds[0][name].shape or (1,))[0], (spec.shape or (1,))[0]
    return range(0, len(feeds), max(model_batch // max(feed_batch, 1), 1))


def _regrouped(feeds: list[Feeds], source: Source) -> Feeds:
    """The first feed, filled up from the following ones if the batch has grown."""
    feed = dict(feeds[0])
    for name, spec in source.inputs.items():
        if spec.shape and spec.shape[0] > 0 and len(feed[name]) != spec.shape[0]:
            parts = itertools.islice(itertools.cycle(feeds), spec.shape[0])
            feed[name] = np.concatenate([part[name] for part in parts])[: spec.shape[0]]
    return feed

"""The images on which the models differ most, with the labels and each model's result side by side."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from trtkit.findings import markup
from trtkit.vision.draw import inline, to_pil
from trtkit.vision.images import as_frame

if TYPE_CHECKING:
    from trtkit.measure.evaluation.run import Run
    from trtkit.vision.datasets.classes import Classes
    from trtkit.vision.scorer import Scorer

_SIDE = 480
_PLAIN_SIDE = 160  # in a page, of an image that has nothing drawn on it
_MIN_CHANGE = 0.005  # less cannot be seen
_GAP, _LINE = 8, 18


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    text: str
    image: np.ndarray = field(repr=False)  # BGR


@dataclass(frozen=True, eq=False)
class NotableImage:
    """An image with each model's score on it alone, by `metric`. `panels` show its labels, then each model's result."""

    path: str
    metric: str
    scores: list[float]
    panels: list[Panel]
    file: str | None = None  # where `draw()` was saved

    def to_dict(self) -> dict[str, Any]:
        truth, *results = (panel.text for panel in self.panels)
        scores = {"metric": self.metric, "scores": self.scores}
        return {"path": self.path, **scores, "labelled": truth, "results": results, "picture": self.file}

    def to_html(self) -> str:
        plain = all(panel.image is self.panels[0].image for panel in self.panels)
        cells = [inline(self.panels[0].image, self.path, _PLAIN_SIDE)] if plain else []
        for panel in self.panels:
            picture = "" if plain else inline(panel.image, f"{panel.title}: {panel.text}") + "<br>"
            cells.append(f"{picture}<b>{markup.escape(panel.title)}</b><br>{markup.escape(panel.text)}")
        row = "".join(f'<div style="flex:1 1 10em;max-width:{_SIDE}px;min-width:0">{cell}</div>' for cell in cells)
        style = "display:flex;flex-wrap:wrap;gap:.6em;overflow-wrap:anywhere"
        return f'<p><code>{markup.escape(self.path)}</code></p><div style="{style}">{row}</div>'

    def draw(self) -> np.ndarray:
        """The panels in a row under their captions, as one BGR image."""
        height, width = self.panels[0].image.shape[:2]
        width, top, font = max(width, _SIDE // 2) + _GAP, 2 * _LINE + _GAP, ImageFont.load_default(14)
        sheet = Image.new("RGB", (len(self.panels) * width - _GAP, top + height), "white")
        for place, panel in enumerate(self.panels):
            column = Image.new("RGB", (width - _GAP, sheet.height), "white")  # which cuts off a long caption
            column.paste(to_pil(panel.image), (0, top))
            for line, text in enumerate((panel.title, panel.text)):
                printable = " ".join(text.encode(errors="replace").decode().split())
                ImageDraw.Draw(column).text((2, 2 + line * _LINE), printable, fill="black", font=font)
            sheet.paste(column, (place * width, 0))
        return np.array(np.asarray(sheet)[..., ::-1], order="C")


def notable_images(run: Run, classes: Classes, count: int) -> list[NotableImage]:
    """Those that changed most, or a single model's worst. They are run again, so that the first pass keeps none."""
    sizes = np.array([_changes(*scorers) for scorers in zip(*(item.scorers for item in run.entrants), strict=True)])
    largest, metrics = sizes.max(axis=0), sizes.argmax(axis=0).tolist()
    places = np.argsort(-largest, kind="stable")[: int(count)].tolist()
    return [_draw(run, place, metrics[place], classes) for place in places if largest[place] > _MIN_CHANGE]


def _changes(first: Scorer, *others: Scorer) -> np.ndarray:
    return np.max([first.change(other) for other in others], axis=0) if others else 1 - np.array(first.image_scores)


def _draw(run: Run, place: int, metric: int, classes: Classes) -> NotableImage:
    """`metric` is the number of the scorer by which the image was chosen."""
    index, scoring = run.scored[place], run.scoring
    frame = as_frame(run.dataset.images[index])
    scale = _SIDE / max(frame.size)
    size = max(round(frame.size[1] * scale), 1), max(round(frame.size[0] * scale), 1)
    resampling = Image.Resampling.NEAREST if scale > 4 else Image.Resampling.BICUBIC
    image = np.array(np.asarray(to_pil(frame.bgr()).resize(size, resampling))[..., ::-1], order="C")

    picture, text = scoring.show_truth(run.dataset.truth(index, frame), image, scale, classes.names)
    panels, scores = [Panel("labels", text, picture)], []
    for entrant in run.entrants:
        result, chosen = scoring.predict(entrant.pipeline, frame), entrant.scorers[metric]
        picture, text = scoring.show(result, chosen, image, scale, classes.names)
        scores.append(chosen.image_scores[place])
        described = ", ".join(scorer.describe(scorer.image_scores[place]) for scorer in entrant.scorers)
        panels.append(Panel(f"{entrant.name}: {described}", text, picture))
    return NotableImage(frame.source, chosen.image_metric, scores, panels)

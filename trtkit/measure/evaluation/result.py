"""The result of `evaluate`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trtkit import files
from trtkit.findings import Report, links, markup, terminal
from trtkit.findings.result import Result
from trtkit.findings.terminal import plural
from trtkit.measure.evaluation.chart import intervals
from trtkit.measure.evaluation.pictures import NotableImage
from trtkit.measure.evaluation.scores import ClassScore, Difference, ModelScore, signed
from trtkit.vision.draw import encode

REPORT = "report.html"
_MAX_ROWS = 10
_MAX_CHART_ROWS = 20

Table = tuple[list[str], list[list[str]]]


@dataclass(frozen=True, repr=False)
class Evaluation(Result):
    """The result of `evaluate`.

    Attributes:
        task: "detect", "classify" or "segment".
        data, format: the file or folder that was scored, and the kind of its labels.
        images, left_out: how many images were scored, and how many were not, for a bad file or label.
        titles: the name of each metric, by its key. The models are compared by the first, and by those in `further`.
        unit: what a class's `labelled` counts: "boxes", "images" or "masks".
        max_drop: the loss that was allowed, or None.
        models: for each model its `name`, `path`, `backend`, `metrics`, `difference` from the first model, and
            `classes`. A class has a `name`, `labelled`, `score` and `difference`. A difference has a `value`, the
            `low` and `high` ends of its 95% interval, and `excludes_zero`. For a detector that gives more than boxes,
            `further` has the `difference` and `classes` by its second metric, such as "mask_map50_95".
        pictures: the images that changed most, or a single model's worst, each with `path`, `scores` and `draw()`.
        report: any loss, and problems with the labels.
        html: the path of the saved report, or None.
        passed: True if the report has no error.
    """

    task: str
    data: str
    format: str
    images: int
    left_out: int
    titles: dict[str, str]
    unit: str
    max_drop: float | None
    models: list[ModelScore]
    pictures: list[NotableImage]
    report: Report
    html: str | None = None

    @property
    def passed(self) -> bool:
        return self.report.ok

    def headline(self) -> str:
        """The scores in one line."""
        first, *others = self._by_metric()
        further = "".join(f"; {view._title}: {view._scores()}" for view in others)
        return f"{first._title} on {self._count()}: {first._scores()}{further}"

    def save(self, folder: files.PathLike) -> Evaluation:
        """Write `report.html`, which needs no other file, and each picture as a JPEG.

        Args:
            folder: where to write them. It is made if it does not exist.

        Returns:
            This result with the paths in `html` and in each picture's `file`.

        Raises:
            TrtkitError: `output-unwritable`, such as for a file of that name that trtkit did not write.
        """
        place, stem = files.check_folder(folder), "changed" if len(self.models) > 1 else "worst"
        paths = [files.check_output(place / f"{stem}-{number + 1}.jpg") for number in range(len(self.pictures))]
        page = markup.page("Accuracy report", self._summary() + self.report.to_html() + self._details())
        files.write(place / REPORT, page)
        for picture, path in zip(self.pictures, paths, strict=True):
            files.write(path, encode(picture.draw()))
        pictures = [replace(picture, file=str(path)) for picture, path in zip(self.pictures, paths, strict=True)]
        return replace(self, pictures=pictures, html=str(place / REPORT))

    def to_text(self) -> str:
        views = self._by_metric()
        tables = "\n\n".join(terminal.table(*view._model_table()) for view in views)
        parts = [f"{terminal.printable(self._source())}\n{tables}"]
        for view in views:
            for model in view.models[1:] or view.models:
                if (classes := view._notable_classes(model, _MAX_ROWS)) and len(model.classes) > 1:
                    title = terminal.printable(view._classes_title(model, len(classes)))
                    parts.append(f"{title}\n{terminal.table(*view._class_table(model, classes))}")
        if self.pictures:
            header = [f"{self.pictures[0].metric} of the image", *(model.name for model in self.models)]
            rows = [[picture.path, *(f"{score:.2f}" for score in picture.scores)] for picture in self.pictures]
            if len(views) > 1:
                header = ["image", *header[1:], "metric"]
                rows = [[*row, picture.metric] for row, picture in zip(rows, self.pictures, strict=True)]
            parts.append(f"{self._pictures_title()}\n{terminal.table(header, rows)}")
        return "\n\n".join(parts + ([terminal.printable(f"report: {self.html}")] if self.html else []))

    def to_html(self) -> str:
        return self._summary() + self._details()

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.report.to_dict(),
            "passed": self.passed,
            "task": self.task,
            "data": self.data,
            "format": self.format,
            "images": self.images,
            "left_out": self.left_out,
            "metric": next(iter(self.titles)),
            "titles": dict(self.titles),
            "max_drop": self.max_drop,
            "models": [model.to_dict() for model in self.models],
            "pictures": [picture.to_dict() for picture in self.pictures],
            "html": self.html,
        }

    def _repr_html_(self) -> str:
        findings = "".join(finding.to_html() for finding in self.report)  # before the pictures, where they are seen
        return markup.fragment(self._summary() + links.saved(self._written()) + findings + self._details())

    def _written(self) -> list[Path]:
        return [Path(self.html)] if self.html else []

    def _by_metric(self) -> list[Evaluation]:
        """This result for each metric that the models are compared by, as if there were no other."""
        views = []
        for key in self.models[0].compared():
            models = [model.compared()[key].alone() for model in self.models]
            views.append(replace(self, titles={name: self.titles[name] for name in models[0].metrics}, models=models))
        return views

    def _scores(self) -> str:
        parts = []
        for model in self.models:
            change = model.difference
            detail = f" ({signed(change.value)}, 95% interval {change.interval()})" if change else ""
            parts.append(f"{model.name} {model.score:.4f}{detail}")
        return ", ".join(parts)

    @property
    def _title(self) -> str:
        return next(iter(self.titles.values()))

    def _count(self) -> str:
        total = plural(self.images + self.left_out, "image")
        return f"{self.images:,} of {total}" if self.left_out else total

    def _source(self) -> str:
        return f"{self._count()} of {self.data} ({self.format})"

    def _pictures_title(self) -> str:
        which = "changed most" if len(self.models) > 1 else "scored worst"
        return f"The {'image' if len(self.pictures) == 1 else 'images'} that {which}"

    def _classes_title(self, model: ModelScore, shown: int) -> str:
        if shown == len(model.classes):
            return f"{self._title} of {model.name} by class"
        which = "changed most" if model.difference else "scored worst"
        return f"{self._title} of {model.name} in the {shown} of {len(model.classes):,} classes that {which}"

    def _model_table(self) -> Table:
        header = ["model", *self.titles.values(), *(_DIFFERENCE if len(self.models) > 1 else ()), "run by"]
        rows = []
        for model in self.models:
            change = _cells(model.difference) if len(self.models) > 1 else []
            rows.append([model.name, *(f"{value:.4f}" for value in model.metrics.values()), *change, model.backend])
        return header, rows

    def _class_table(self, model: ModelScore, numbers: list[int]) -> Table:
        sides = [self.models[0], model] if model.difference else [model]
        header = ["class", self.unit, *(side.name for side in sides), *(_DIFFERENCE if model.difference else ())]
        rows = []
        for number in numbers:
            item, scores = model.classes[number], (f"{side.classes[number].score:.4f}" for side in sides)
            rows.append([item.name, f"{item.labelled:,}", *scores, *(_cells(item.difference) * len(sides[1:]))])
        return header, rows

    def _notable_classes(self, model: ModelScore, most: int) -> list[int]:
        """Clear differences come before large ones, which are mostly those of rare classes."""

        def rank(item: ClassScore) -> tuple[bool, float]:
            change = item.difference
            return (not change.excludes_zero, -abs(change.value)) if change else (False, item.score)

        numbers = [number for number, item in enumerate(model.classes) if not item.difference or item.difference.value]
        return sorted(numbers, key=lambda number: rank(model.classes[number]))[:most]

    def _summary(self) -> str:
        table = ""
        for header, rows in (view._model_table() for view in self._by_metric()):
            table += f'<div class="figures">{markup.table(header[:-1], [row[:-1] for row in rows])}</div>'
        backends = "; ".join(f"{model.name} by {model.backend}" for model in self.models)
        tone: markup.Tone = "bad" if not self.passed else "info" if self.max_drop is None else "good"
        return markup.verdict(tone, self.headline(), self._source()) + table + markup.paragraph(f"Run: {backends}.")

    def _details(self) -> str:
        parts = [*map(self._metrics_chart, self.models[1:]), *(view._by_class() for view in self._by_metric())]
        if self.pictures:
            parts += [markup.heading(self._pictures_title(), 3), *(picture.to_html() for picture in self.pictures)]
        return "".join(parts)

    def _by_class(self) -> str:
        parts = []
        for model in self.models[1:] or self.models:
            if len(model.classes) > 1:
                table = markup.table(*self._class_table(model, list(range(len(model.classes)))))
                opened = " open" if len(model.classes) <= _MAX_ROWS else ""
                parts += [markup.heading(self._classes_title(model, len(model.classes)), 3), self._chart(model)]
                parts.append(f"<details{opened}><summary>All {len(model.classes):,} classes</summary>{table}</details>")
        return "".join(parts)

    def _metrics_chart(self, model: ModelScore) -> str:
        rows = [(self.titles[key], score.difference) for key, score in model.compared().items() if score.difference]
        title = f"Difference of {model.name} from {self.models[0].name}"
        return intervals(title, rows, ["Lines are 95% intervals."]).to_html() if len(rows) > 1 else ""

    def _chart(self, model: ModelScore) -> str:
        shown = [model.classes[number] for number in self._notable_classes(model, _MAX_CHART_ROWS)]
        if not model.difference or not shown:
            return ""
        rows = [(f"{item.name} ({item.labelled:,})", item.difference) for item in shown if item.difference]
        caption = [f"Lines are 95% intervals. In brackets, the labelled {self.unit}."]
        if len(shown) < len(model.classes):
            caption.append(f"The {len(shown)} of {len(model.classes):,} classes that changed most.")
        title = f"Difference in {self._title} from {self.models[0].name}"
        return intervals(title, [("all classes", model.difference), *rows], caption).to_html()


_DIFFERENCE = ("difference", "95% interval", "verdict")


def _cells(change: Difference | None) -> list[str]:
    if change is None:
        return ["", "", ""]
    clear = "loss" if change.value < 0 else "gain"
    verdict = clear if change.excludes_zero else "within chance" if change.value else "same"
    return [signed(change.value), change.interval(), verdict]

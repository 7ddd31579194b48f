"""The PyTorch or Darknet model that `deploy` is given, and what its shapes and samples imply for the export."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trtkit.engine.profiles import Profile, opt_shapes
from trtkit.exporter import kinds, request
from trtkit.exporter.darknet.convert import INPUT, is_darknet
from trtkit.exporter.export import Export, export
from trtkit.findings import failure
from trtkit.graph.tensors import Shape


@dataclass(frozen=True)
class PyTorchModel:
    """The arguments of `export` that `deploy` takes too. With `dynamic` None, the axes are chosen here."""

    model: Any
    module: Any
    weights: Any
    example: Any
    dynamic: bool | request.Axes | None
    origin: request.Origin

    @classmethod
    def of(cls, model: Any, module: Any, weights: Any, example: Any, dynamic: Any) -> PyTorchModel | None:
        """None for an ONNX model."""
        if model is None or module is not None or kinds.is_pytorch(model) or is_darknet(model, weights):
            return cls(model, module, weights, example, dynamic, request.origin_of(model, module, weights))
        if weights is not None or example is not None or dynamic is not None:
            advice = "to change the axes of an ONNX model, use `trtkit fix --batch dynamic`"
            raise failure("invalid-argument", "weights, an example and `dynamic` are for PyTorch models", help=advice)
        return None

    @property
    def files(self) -> list[Path]:
        return self.origin.paths

    @property
    def name(self) -> str:
        origin = self.origin
        if path := self._file():
            return path.name
        made_by = origin.factory if isinstance(origin.factory, str) else getattr(origin.factory, "__name__", "")
        return made_by or type(origin.model).__name__

    @property
    def stem(self) -> str:
        """For the files that are made from it."""
        if path := self._file():
            return path.name if path.is_dir() else path.stem
        return re.sub(r"\W", "", self.name.partition("(")[0].rpartition(":")[2]) or "model"

    def _file(self) -> Path | None:
        return next(
            (item.absolute() for item in (self.origin.model, self.origin.weights) if isinstance(item, Path)), None
        )

    def export(self, output: Path, feeds: Any, ranges: list[Profile], **settings: Any) -> Export:
        """Export with the axes dynamic that vary in `ranges` or `feeds`, which is a list or None."""
        named = [feed if isinstance(feed, Mapping) else {"input": feed} for feed in feeds or ()]
        shapes = _by_input(ranges) or {
            name: [feed[name].shape for feed in named if name in feed] for name in (named[0] if named else ())
        }
        axes = _varying(shapes)
        darknet = is_darknet(self.origin.model, self.origin.weights)
        if darknet and any(set(varying) - {0} for varying in axes.values()):
            message = f"only the batch of `{INPUT}` can vary in a Darknet model"
            raise failure("invalid-argument", message, help="deploy it once for each size")
        if darknet or (isinstance(self.origin.model, Path) and kinds.kind_of(self.origin.model) == "ultralytics"):
            usual = [*opt_shapes(ranges).values(), *(sizes[0] for sizes in shapes.values())]
            size = usual[0][2:] if usual and len(usual[0]) == 4 else None
            batched = any(sizes[0][:1] != (1,) for sizes in _by_input(ranges).values())
            settings |= {"example": self.example, "size": size, "dynamic": self.dynamic or bool(axes) or batched}
        else:
            example = feeds[0] if feeds and self.example is None else self.example
            if example is None:
                settings["shapes"] = opt_shapes(ranges)
            elif ranges and not isinstance(example, Mapping):
                count = len(example) if isinstance(example, tuple) else 1
                settings["input_names"] = list(shapes) if len(shapes) == count else None
            chosen: Any = axes
            if not ranges:  # the samples show which axes vary, and the batch may as well
                chosen = {name: {0: "batch", **axes.get(name, {})} for name in shapes} if axes else "auto"
            settings |= {
                "named_outputs": True,
                "example": example,
                "dynamic": chosen if self.dynamic is None else self.dynamic,
            }
        return export(self.model, output, module=self.module, weights=self.weights, **settings)


def _by_input(ranges: list[Profile]) -> dict[str, list[Shape]]:
    names = dict.fromkeys(name for profile in ranges for name in profile)
    return {name: [shape for profile in ranges for shape in profile.get(name, ())] for name in names}


def _varying(shapes: Mapping[str, Sequence[Shape]]) -> dict[str, dict[int, str]]:
    """The axes whose sizes differ. Those that vary alike in several inputs get one name."""
    titles: dict[tuple[int, tuple[int, ...]], str] = {}
    axes: dict[str, dict[int, str]] = {}
    for name, given in shapes.items():
        for axis, sizes in enumerate(zip(*given, strict=False)):
            if len(set(sizes)) > 1:
                title = "batch" if axis == 0 and "batch" not in titles.values() else f"size{len(titles)}"
                axes.setdefault(name, {})[axis] = titles.setdefault((axis, sizes), title)
    return axes

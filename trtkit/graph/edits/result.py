"""`Edit`, the result of every change to a model, and the steps that lead to one."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx

from trtkit import files
from trtkit.findings import Report, failure, markup, terminal
from trtkit.findings.result import Result
from trtkit.graph import diagram, external_data, validation
from trtkit.graph import source as sources
from trtkit.graph.edits.draft import Draft
from trtkit.graph.edits.verification import verify
from trtkit.graph.outputs.differences import Difference
from trtkit.graph.reference import Feeds
from trtkit.graph.source import Source
from trtkit.graph.traversal import all_nodes, opset
from trtkit.isolation import calls

TIMEOUT = 600
_LISTED = 20


@dataclass(frozen=True, repr=False)
class Edit(Result):
    """A new model, what was changed, and the evidence that its outputs held. It can be passed on as a model.

    `verified` is False if any step could not be fully checked; the report then says why.
    """

    model: onnx.ModelProto
    original: Source
    changes: list[str]
    differences: list[Difference]
    report: Report
    path: Path | None = None

    @property
    def verified(self) -> bool:
        return "edit-unchecked" not in self.report.codes

    def __onnx__(self) -> onnx.ModelProto:
        return self.model

    def save(self, path: files.PathLike) -> Edit:
        """Write the model, but never over the file it was made from."""
        target = Path(path).expanduser()
        files.check_output(target, self.original.files)
        return replace(self, path=sources.save(self.model, target))

    def then(self, later: Edit) -> Edit:
        """This edit followed by one that was made from its model."""
        report = Report([*self.report, *later.report])
        return Edit(
            later.model, self.original, self.changes + later.changes, self.differences + later.differences, report
        )

    def summary(self) -> str:
        if not self.changes:
            return "Nothing needed changing."
        if not self.differences:
            return "The outputs were not checked."
        largest = max(part.max_error for part in self.differences)
        extent = "" if self.verified else " as far as they were checked"
        return f"The outputs held{extent}: the largest difference was {largest:.3g}."

    def _listed(self) -> list[str]:
        more = len(self.changes) - _LISTED
        return (
            self.changes
            if more <= 1
            else [*self.changes[: _LISTED - 1], f"and {more} more, in `changes`", self.changes[-1]]
        )

    def _sides(self) -> list[tuple[str, str, str]]:
        both = (self.original, Source(self.model))
        counts = [collections.Counter(node.op_type for node in all_nodes(side.proto)) for side in both]
        rows = [
            ("inputs", *("; ".join(map(str, side.inputs.values())) for side in both)),
            ("outputs", *("; ".join(map(str, side.outputs.values())) for side in both)),
            ("opset", *(opset(side.proto) for side in both)),
            ("nodes", *(count.total() for count in counts)),
            *(
                (kind, counts[0][kind], counts[1][kind])
                for kind in sorted(counts[0] | counts[1])
                if counts[0][kind] != counts[1][kind]
            ),
        ]
        return [(str(title), str(before), str(after)) for title, before, after in rows]

    def to_text(self) -> str:
        lines = [f"- {terminal.printable(change)}" for change in self._listed()]
        return "\n".join(
            [*lines, self.summary(), *([terminal.printable(f"Written to {self.path}")] if self.path else [])]
        )

    def to_html(self) -> str:
        head = "<ul>" + "".join(f"<li>{markup.escape(change)}</li>" for change in self._listed()) + "</ul>"
        body = markup.table(("", "before", "after"), self._sides()) + diagram.side_by_side(
            self.original.proto, self.model
        )
        return head + markup.paragraph(self.summary()) + (body if self.changes else "")

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.report.to_dict(),
            "changes": self.changes,
            "verified": self.verified,
            "differences": [part.to_dict() for part in self.differences],
            "output": None if self.path is None else str(self.path),
        }


def editable(model: sources.Model) -> Source:
    """Read a model, and refuse at once one that an edit would choke or hang on."""
    source = sources.read(model)
    Report(validation.check(source)).require()
    if (size := sum(path.stat().st_size for path in source.files)) > external_data.INLINE_LIMIT:
        message = (
            f"{source.name} is {size / 1e9:.1f} GB, and edits are limited to {external_data.INLINE_LIMIT / 1e9} GB"
        )
        raise failure("model-too-large", message, help="`lint` and `build` have no such limit")
    return source


def apply(source: Source, transform: Callable[..., Draft], *arguments: Any, samples: Sequence[Feeds] | None) -> Edit:
    """Run `transform(source, *arguments)` in a child process, and prove its result."""
    draft = calls.call("the edit", functools.partial(transform, source, *arguments), timeout=TIMEOUT)
    return accept(source, draft, samples)


def accept(source: Source, draft: Draft, samples: Sequence[Feeds] | None) -> Edit:
    if not draft.changes:
        return Edit(source.copy(), source, [], [], Report(draft.findings))
    verified = verify(source, draft, samples, TIMEOUT)
    return Edit(draft.model, source, draft.changes, verified.differences, Report([*draft.findings, *verified.findings]))

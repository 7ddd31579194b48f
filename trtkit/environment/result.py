"""What `doctor` returns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from trtkit.environment import storage
from trtkit.environment.snapshot import Snapshot
from trtkit.findings import Finding, Report, markup, terminal

_HEADER = ("differs", "examined", "compared with")


class Checkup(Report):
    """The result of `doctor`: a `Report` with the facts behind it.

    Attributes:
        facts: the printed table of versions and paths, by label.
        snapshot: everything that was collected; None for a planned combination.
        differences: (fact, here, in the other snapshot) for each fact that differs; None without `against`.
    """

    def __init__(
        self,
        findings: Iterable[Finding],
        facts: dict[str, str],
        snapshot: Snapshot | None = None,
        differences: list[tuple[str, str, str]] | None = None,
    ) -> None:
        super().__init__(findings)
        self.facts, self.snapshot, self.differences = facts, snapshot, differences

    def to_dict(self) -> dict[str, Any]:
        data = super().to_dict() | {"facts": {label.strip(): text for label, text in self.facts.items()}}
        if self.snapshot:
            data["snapshot"] = storage.to_dict(self.snapshot)
        if self.differences is not None:
            data["differences"] = [dict(zip(("fact", "value", "other"), row, strict=True)) for row in self.differences]
        return data

    def to_text(self, *, colour: bool = False) -> str:
        parts = [terminal.table((), self.facts.items())]
        if self.differences is not None:
            parts.append(terminal.table(_HEADER, self.differences) if self.differences else "No differences found.")
        return "\n\n".join(filter(None, [*parts, super().to_text(colour=colour)]))

    def to_html(self) -> str:
        parts = [markup.table((), self.facts.items())]
        if self.differences:
            parts.append(markup.table(_HEADER, self.differences))
        elif self.differences is not None:
            parts.append(markup.paragraph("No differences found."))
        return "".join([*parts, super().to_html()])

"""What `doctor` returns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from trtkit.environment import readiness, storage
from trtkit.environment.snapshot import Snapshot
from trtkit.environment.verdict import Verdict
from trtkit.findings import Finding, Report, markup, terminal

_HEADER = ("differs", "examined", "compared with")


class Checkup(Report):
    """The result of `doctor`: a `Report` with a verdict, and the facts behind it.

    Attributes:
        verdict: its `title` says whether the machine is ready. `ready` maps "build", "run", "check", "export" and
            "course" to a `state` and a `reason`, and `next` has the `text` and the `command` of the next step.
        facts: the printed table of versions and paths, by label.
        snapshot: everything that was collected; None for a planned combination.
        differences: (fact, here, in the other snapshot) for each fact that differs; None without `against`.
    """

    verdict: Verdict | None = None

    def __init__(
        self,
        findings: Iterable[Finding],
        facts: dict[str, str],
        snapshot: Snapshot | None = None,
        differences: list[tuple[str, str, str]] | None = None,
        verdict: Verdict | None = None,
    ) -> None:
        super().__init__(findings)
        self.facts, self.snapshot, self.differences = facts, snapshot, differences
        self.verdict = verdict or (readiness.of_machine(snapshot, self) if snapshot else None)

    def to_dict(self) -> dict[str, Any]:
        data = super().to_dict() | {"facts": {label.strip(): text for label, text in self.facts.items()}}
        if self.verdict:
            data = self.verdict.to_dict() | data
        if self.snapshot:
            data["snapshot"] = storage.to_dict(self.snapshot)
        if self.differences is not None:
            data["differences"] = [dict(zip(("fact", "value", "other"), row, strict=True)) for row in self.differences]
        return data

    def to_text(self, *, colour: bool = False) -> str:
        parts = [self.verdict.to_text() if self.verdict else ""]
        if self.differences:
            parts.append(terminal.table(_HEADER, self.differences))
        parts += [finding.to_text(colour=colour) for finding in self]
        if self.snapshot:
            parts.append(terminal.table((), self.facts.items()))
        return "\n\n".join(filter(None, parts))

    def to_html(self) -> str:
        parts = [self.verdict.to_html() if self.verdict else ""]
        if self.differences:
            parts.append(markup.table(_HEADER, self.differences))
        parts += [finding.to_html() for finding in self]
        if self.snapshot and self.facts:
            parts.append(markup.details("Versions and paths", markup.table((), self.facts.items())))
        return "".join(parts)

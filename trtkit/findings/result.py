"""The base class of results that carry a report and can be shown as text, HTML and JSON."""

from __future__ import annotations

import abc
from pathlib import Path
from typing import Any

from trtkit.findings import links, markup
from trtkit.findings.report import Report


class Result(abc.ABC):
    report: Report

    @abc.abstractmethod
    def to_text(self) -> str:
        """The result without its findings."""

    def to_html(self) -> str:
        """The result without its findings. By default, its text."""
        return f"<pre>{markup.escape(self.to_text())}</pre>"

    @abc.abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The result with its findings: what the command's `--json` prints."""

    def require(self) -> None:
        """Raise `TrtkitError` if the report holds an error."""
        self.report.require()

    def __repr__(self) -> str:
        return "\n\n".join([self.to_text(), *map(str, self.report)])

    def _repr_html_(self) -> str:
        findings = "".join(finding.to_html() for finding in self.report)
        return markup.fragment(self.to_html() + links.saved(self._written()) + findings)

    def _written(self) -> list[Path]:
        """The files to link in a notebook."""
        return []

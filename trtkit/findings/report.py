"""Findings, the report that holds them, and the exception that carries one."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal, get_args

from trtkit.findings import catalogue, markup, terminal, tracebacks

Severity = Literal["error", "warning", "note"]
_SEVERITIES: tuple[str, ...] = get_args(Severity)


@dataclass(frozen=True)
class Finding:
    """One diagnostic message: what was found, where, the evidence, and what to do.

    Attributes:
        code: a stable identifier, such as "shape-out-of-profile". `trtkit.explain(code)` describes it.
        severity: "error", "warning" or "note".
        message: the problem, in one line.
        where: its location, such as a file or a node.
        evidence: the values or log lines that show it.
        help: what to do about it.
        why: the catalogue's one-line explanation of the code.
    """

    code: str
    severity: Severity
    message: str
    where: str = ""
    evidence: str = ""
    help: str = ""

    def __post_init__(self) -> None:
        if self.severity not in _SEVERITIES:
            raise ValueError(f"severity must be one of {', '.join(_SEVERITIES)}, not {self.severity!r}")

    @property
    def why(self) -> str:
        """The catalogue's one-line explanation of the code."""
        entry = catalogue.entries().get(self.code)
        return entry.why if entry else ""

    def to_dict(self) -> dict[str, str]:
        """The fields as a dict, as in a command's JSON."""
        return asdict(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Finding:
        """Make a finding from `data`, the result of `to_dict`. Unknown keys are ignored."""
        return cls(**{field.name: data[field.name] for field in fields(cls) if field.name in data})

    def _details(self) -> list[tuple[str, str]]:
        rows = [("where", self.where), ("found", self.evidence), ("why", self.why), ("help", self.help)]
        return [(label, text) for label, text in rows if text]

    def to_text(self, *, colour: bool = False) -> str:
        """The finding as text for a terminal, with ANSI colours if `colour` is set."""
        return terminal.finding(self.severity, self.code, self.message, self._details(), colour=colour)

    def to_html(self) -> str:
        """The finding as HTML, without a style sheet."""
        return markup.finding(self.severity, self.code, self.message, self._details())

    def __str__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return markup.fragment(self.to_html())


def error(code: str, message: str, *, where: str = "", evidence: str = "", help: str = "") -> Finding:
    return Finding(code, "error", message, where, evidence, help)


def warning(code: str, message: str, *, where: str = "", evidence: str = "", help: str = "") -> Finding:
    return Finding(code, "warning", message, where, evidence, help)


def note(code: str, message: str, *, where: str = "", evidence: str = "", help: str = "") -> Finding:
    return Finding(code, "note", message, where, evidence, help)


class Report:
    """A sequence of findings without duplicates: errors, then warnings, then notes, each in the order given.

    Attributes:
        findings: all of them, as a tuple. The report itself can be iterated and indexed too.
        errors: those whose severity is "error".
        warnings: those whose severity is "warning".
        codes: the code of each finding.
        ok: True if there is no error.
    """

    def __init__(self, findings: Iterable[Finding] = ()) -> None:
        self.findings: tuple[Finding, ...] = tuple(
            sorted(dict.fromkeys(findings), key=lambda finding: _SEVERITIES.index(finding.severity))
        )

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "warning"]

    @property
    def codes(self) -> list[str]:
        return [finding.code for finding in self.findings]

    @property
    def ok(self) -> bool:
        """True when there is no error."""
        return not self.errors

    def require(self) -> None:
        """Raise `TrtkitError` if there is an error."""
        if not self.ok:
            raise TrtkitError(self)

    def to_dict(self) -> dict[str, Any]:
        """The findings as a list of dicts, under the key "findings"."""
        return {"findings": [finding.to_dict() for finding in self.findings]}

    def to_json(self) -> str:
        """The result of `to_dict` as indented JSON text."""
        return json.dumps(self.to_dict(), indent=2)

    def to_text(self, *, colour: bool = False) -> str:
        """The findings as text for a terminal, with ANSI colours if `colour` is set."""
        return "\n\n".join(finding.to_text(colour=colour) for finding in self.findings) or "No problems found."

    def to_html(self) -> str:
        """The findings as HTML, without a style sheet."""
        return "".join(finding.to_html() for finding in self.findings) or markup.paragraph("No problems found.")

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, index: int) -> Finding:
        return self.findings[index]

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return markup.fragment(self.to_html())


class TrtkitError(Exception):
    """Raised when an action cannot finish.

    IPython and Jupyter show it as its findings, without trtkit's own frames. `%xmode verbose` brings those back.

    Attributes:
        report: the findings that say why, likeliest cause first.
        code: the code of the first finding.

    Example:
        >>> import trtkit
        >>> try:
        ...     trtkit.inspect("missing.engine")
        ... except trtkit.TrtkitError as problem:
        ...     print(problem.code)
        file-not-found
    """

    def __init__(self, report: Report | Finding | Iterable[Finding]) -> None:
        if not isinstance(report, Report):
            report = Report([report] if isinstance(report, Finding) else report)
        super().__init__(report)
        self.report = report

    @property
    def code(self) -> str:
        """The code of the likeliest cause."""
        return self.report[0].code

    def __str__(self) -> str:
        return self.report.to_text()

    @property
    def _render_traceback_(self) -> Callable[[], list[str]]:
        if tracebacks.is_verbose() or not self.report:
            raise AttributeError("IPython draws its own traceback")
        summary = f"[{self.code}] {self.report[0].message}"
        return lambda: tracebacks.render(self, summary, str(self), self.report.to_html())


def as_warning(finding: Finding) -> Finding:
    """Downgrade an error to a warning, for a problem that did not stop the work. Other findings are unchanged."""
    return replace(finding, severity="warning") if finding.severity == "error" else finding


def failure(code: str, message: str, *, where: str = "", evidence: str = "", help: str = "") -> TrtkitError:
    """An exception with a single error in it, ready to raise."""
    return TrtkitError(error(code, message, where=where, evidence=evidence, help=help))

"""Findings, reports and `TrtkitError`. This package needs only the standard library, so child processes can use it."""

from trtkit.findings.report import Finding, Report, Severity, TrtkitError, as_warning, error, failure, note, warning

__all__ = ["Finding", "Report", "Severity", "TrtkitError", "as_warning", "error", "failure", "note", "warning"]

"""A pytest plugin: with TRTKIT_TEST_ALL_CODES=1, the run fails unless trtkit produced every code in the catalogue.

A code counts when a finding with it enters a `Report` in pytest's own process or in an xdist worker. A finding that a
test made does not count, nor does the page of `explain(code)`, nor what the command line prints in a child process.
"""

import ast
import inspect
import os

import pytest

import trtkit
from trtkit.findings import catalogue

_HELPERS = ("trtkit.findings", "dataclasses", __name__)  # these make a finding for whoever called them


def pytest_configure(config):
    if os.environ.get("TRTKIT_TEST_ALL_CODES") == "1":
        config.pluginmanager.register(Recorder(config))


def _called_by_trtkit():
    frame = inspect.currentframe()
    while (module := frame.f_globals.get("__name__", "")).startswith(_HELPERS):
        frame = frame.f_back
    return module.startswith(("trtkit.", "benchmarks."))  # a benchmark reads back what trtkit found in a child


class Recorder:
    """Both sets hold (code, message)."""

    def __init__(self, config):
        self.reported, self.made_by_tests, self.missing = set(), set(), []
        make_finding, make_report = trtkit.Finding.__init__, trtkit.Report.__init__

        def finding(made, *arguments, **options):
            make_finding(made, *arguments, **options)
            if not _called_by_trtkit():
                self.made_by_tests.add((made.code, made.message))

        def report(made, *arguments, **options):
            make_report(made, *arguments, **options)
            self.reported.update((item.code, item.message) for item in made)

        patch = pytest.MonkeyPatch()
        patch.setattr(trtkit.Finding, "__init__", finding)
        patch.setattr(trtkit.Report, "__init__", report)
        config.add_cleanup(patch.undo)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node):
        reported, made_by_tests = ast.literal_eval(getattr(node, "workeroutput", {}).get("findings", "[], []"))
        self.reported.update(reported)
        self.made_by_tests.update(made_by_tests)

    def pytest_sessionfinish(self, session):
        if hasattr(session.config, "workeroutput"):  # as text, since xdist cannot send a lone surrogate
            session.config.workeroutput["findings"] = ascii([list(self.reported), list(self.made_by_tests)])
            return
        pages = {(page.code, page.message) for code in catalogue.entries() for page in trtkit.explain(code)}
        produced = {code for code, _ in self.reported - self.made_by_tests - pages}
        self.missing = sorted(catalogue.entries().keys() - produced)
        if self.missing and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        if self.missing:
            terminalreporter.write_line(f"FAILED: no test made trtkit produce {', '.join(self.missing)}", red=True)

"""The plugin that checks that the suite produces every code, run on a small suite of its own."""

import os
import subprocess
import sys

import pytest

from tests.support.helpers import ROOT
from trtkit.findings import catalogue

SUITE = r"""
import dataclasses
import pytest
import trtkit
from trtkit.findings import error

def test_returned():
    found = trtkit.explain("Segmentation fault")[0]
    trtkit.Report([dataclasses.replace(found, code="hang")])

def test_raised():
    with pytest.raises(trtkit.TrtkitError):
        trtkit.inspect("absent.engine")

def test_not_produced():
    trtkit.explain("no-gpu")
    trtkit.explain(trtkit.TrtkitError(error("timeout", "\ud800")))
"""


def run(folder, switch, *options):
    (folder / "test_small.py").write_text(SUITE)
    variables = {"TRTKIT_TEST_ALL_CODES": switch, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(ROOT)}
    words = [sys.executable, "-m", "pytest", "-p", "tests.support.all_codes", *options]
    done = subprocess.run(words, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    assert "3 passed" in done.stdout, done.stdout + done.stderr
    return done.returncode, done.stdout.partition("no test made trtkit produce ")[2].partition("\n")[0]


@pytest.mark.parametrize("options", [(), ("-p", "xdist.plugin", "-n", "2")], ids=["one process", "xdist"])
def test_only_what_trtkit_reports_counts_and_the_rest_is_named(options, tmp_path):
    status, missing = run(tmp_path, "1", *options)
    assert status == 1
    assert catalogue.entries().keys() - set(missing.split(", ")) == {"native-crash", "file-not-found"}


def test_it_is_off_unless_asked_for(tmp_path):
    assert run(tmp_path, "") == (0, "")

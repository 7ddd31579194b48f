import json
import pickle
import re

import pytest

from tests.support.helpers import ROOT
from trtkit import Finding, Report, TrtkitError
from trtkit.findings import catalogue, error, note, warning

HOSTILE = '<script>alert("x")</script>\x1b[2J'


def test_errors_come_first_and_repeats_go():
    first, second = error("no-gpu", "first"), error("timeout", "second")
    report = Report([note("weak-evidence", "n"), first, warning("option-ignored", "w"), second, first])
    assert report.codes == ["no-gpu", "timeout", "option-ignored", "weak-evidence"]
    assert not report.ok
    assert Report([warning("option-ignored", "w")]).ok


def test_json_has_the_documented_keys_and_reads_back():
    finding = error("shape-out-of-profile", "太大", where="w", evidence="e", help="h")
    (data,) = json.loads(Report([finding]).to_json())["findings"]
    assert list(data) == ["code", "severity", "message", "where", "evidence", "help"]
    assert Finding.from_dict(data) == finding


def test_text_gives_the_reason_from_the_catalogue():
    text = error("shape-out-of-profile", "too large", evidence="one\ntwo").to_text()
    assert text.splitlines()[:3] == ["error[shape-out-of-profile]: too large", "  found: one", "         two"]
    assert "fixed when it is built" in text


def test_hostile_text_stays_text():
    report = Report([Finding(HOSTILE, "error", HOSTILE, HOSTILE, HOSTILE, HOSTILE)])
    assert "<script" not in report._repr_html_()
    assert report._repr_html_().count("&lt;script&gt;") == 5
    assert "\x1b" not in report.to_text()


def test_the_exception_carries_its_report_across_processes():
    with pytest.raises(TrtkitError) as caught:
        Report([error("no-gpu", "none")]).require()
    assert pickle.loads(pickle.dumps(caught.value)).code == "no-gpu"


def test_an_unknown_severity_is_refused():
    with pytest.raises(ValueError, match="severity"):
        Finding("no-gpu", "fatal", "x")


def test_every_code_in_the_source_is_in_the_catalogue():
    source = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "trtkit").rglob("*.py"))
    used = set(re.findall(r'\b(?:failure|error|warning|note|_refusal)\(\s*"([a-z0-9-]+)",', source))
    assert len(used) > 30
    assert used <= set(catalogue.entries())


def test_the_page_of_codes_is_current():
    assert (ROOT / "docs" / "reference" / "codes.md").read_text(encoding="utf-8") == catalogue.manual()

"""The links in the documentation resolve, and the source files that it names exist."""

import re

import pytest

from tests.support.helpers import ROOT

INDEX = ROOT / "docs" / "README.md"
DOCS = sorted(INDEX.parent.rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "data" / "README.md", *DOCS]
LINK = re.compile(r'\]\(([^)\s]+)\)|^\[[^\]]+\]: +(\S+)|\b(?:src|href)="([^"]+)"', re.MULTILINE)
PATH = re.compile(r"(?<![\w./-])(?:trtkit|tests|benchmarks)/[\w./*-]*")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """The file and the anchor of each relative link and image."""
    for match in LINK.finditer(re.sub(r"`[^`\n]*`", "", prose(page))):
        name, _, anchor = match[match.lastindex].partition("#")
        if ":" not in name:
            yield (page.parent / name if name else page).resolve(), anchor


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_link_resolves(page):
    assert [path for path, _ in links(page) if not path.exists()] == []
    assert [(path, anchor) for path, anchor in links(page) if anchor and anchor not in anchors(path)] == []


def test_the_index_lists_every_page():
    listed = {path for path, _ in links(INDEX)}
    assert [page for page in DOCS if page != INDEX and page.resolve() not in listed] == []


@each_page
def test_every_named_path_exists(page):
    """`VERSION` in a path stands for any version."""
    paths = {path.rstrip("./") for path in PATH.findall(page.read_text(encoding="utf-8"))}
    assert [path for path in sorted(paths) if not any(ROOT.glob(path.replace("VERSION", "*")))] == []

"""The description of every finding code, read from `codes/*.md`.

A file is one topic: a `# Title`, then a `## code` section for each code. A section's first paragraph is the short
reason printed with each finding; the rest completes the code's page.
"""

from __future__ import annotations

import functools
import itertools
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class CodePage:
    code: str
    topic: str
    page: str

    @property
    def why(self) -> str:
        return " ".join(self.page.split("\n\n", 1)[0].split())


@functools.cache
def entries() -> dict[str, CodePage]:
    found: dict[str, CodePage] = {}
    for path in sorted(Path(__file__).with_name("codes").glob("*.md")):
        title, *sections = re.split(r"^## ", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
        for section in sections:
            code, _, page = section.partition("\n")
            if code in found:
                raise ValueError(f"{code} is described twice, the second time in {path.name}")
            found[code] = CodePage(code, title.strip("# \n"), page.strip())
    return found


def manual() -> str:
    """The whole catalogue as the Markdown page `docs/reference/codes.md`."""
    parts = [
        "# Finding codes",
        "A code never changes its meaning. This page is generated from `trtkit/findings/codes/` by\n"
        "`python -m trtkit.findings > docs/reference/codes.md`.",
    ]
    for topic, pages in itertools.groupby(entries().values(), lambda entry: entry.topic):
        parts.append(f"## {topic}")
        parts += [f"### {entry.code}\n\n{entry.page}" for entry in pages]
    return "\n\n".join(parts) + "\n"

"""A finished picture."""

from __future__ import annotations

import string
import urllib.parse
from dataclasses import dataclass
from pathlib import Path

from trtkit import files
from trtkit.findings import failure, markup, terminal

_PLAIN = "".join(set(string.punctuation + " ") - set('"#%&<>$\\'))


@dataclass(frozen=True, repr=False)
class Picture:
    """Shows itself in a notebook. `svg` is a whole document, and `description` says in words what it shows."""

    svg: str
    description: str

    def to_html(self) -> str:
        """An image element: unlike inline SVG, Jupyter keeps it in an untrusted notebook and finds no TeX in it."""
        source = urllib.parse.quote(self.svg, safe=_PLAIN)
        return f'<img alt="{markup.escape(self.description)}" src="data:image/svg+xml,{source}">'

    def save(self, path: files.PathLike) -> Path:
        """Write an .svg file, or an .html page that holds the picture."""
        path = Path(path).expanduser()
        if path.suffix.lower() not in (".svg", ".html"):
            raise failure("invalid-argument", f"a picture is saved as .svg or .html, not as `{path.name}`")
        files.check_output(path)
        files.write(path, self.svg if path.suffix.lower() == ".svg" else markup.page(path.stem, self.to_html()))
        return path

    def _repr_html_(self) -> str:
        return self.to_html()

    def __repr__(self) -> str:
        return f"<Picture: {terminal.printable(self.description)}>"

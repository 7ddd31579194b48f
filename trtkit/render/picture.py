"""A figure that shows itself in a notebook and saves as SVG or HTML."""

from __future__ import annotations

import string
import urllib.parse
from pathlib import Path
from typing import TYPE_CHECKING

from trtkit import files
from trtkit.files import guard, seals
from trtkit.findings import failure, markup, terminal
from trtkit.render import style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_UNQUOTED = "".join(set(string.punctuation + " ") - set('"#%&<>$\\'))


class Picture:
    """A chart or an annotated image. It shows itself as the last line of a notebook cell, in a light or dark theme.

    Args:
        svg: a whole SVG document, for a picture that has no figure.
        description: what the picture shows, in words. It is the image's alternative text.
        figure: a matplotlib figure. The picture shows and saves it with any changes made to it since.

    Example:
        >>> from trtkit import viz
        >>> picture = viz.bars({"FP32": 10.2, "FP16": 5.1}, unit="ms")
        >>> title = picture.figure.axes[0].set_title("On my laptop")
        >>> "On my laptop" in picture.svg
        True
    """

    description: str = ""
    figure: Figure | None = None

    def __init__(self, svg: str = "", description: str = "", *, figure: Figure | None = None) -> None:
        self._svg, self.description, self.figure = svg, description, figure

    @property
    def svg(self) -> str:
        """A whole SVG document, of the figure as it is now."""
        if self.figure is None:
            return self._svg
        from trtkit.render.svg import to_svg

        with style.applied():
            return seals.sealed(to_svg(self.figure).encode(errors="backslashreplace"), ".svg").decode()

    def to_html(self) -> str:
        """An image element: unlike inline SVG, Jupyter keeps it in an untrusted notebook and finds no TeX in it."""
        source = urllib.parse.quote(self.svg, safe=_UNQUOTED)
        return f'<img alt="{markup.escape(self.description)}" src="data:image/svg+xml,{source}">'

    def save(self, path: files.PathLike) -> Path:
        """Write an .svg file, or an .html page that holds the picture.

        Args:
            path: the file to write. For other formats, use `figure.savefig`.

        Returns:
            The file's path.

        Raises:
            TrtkitError: the suffix is neither .svg nor .html, the file exists and is not a picture that trtkit saved,
                or it cannot be written.
        """
        path = files.check_output(path, replaceable=guard.anyones)  # `write` judges that
        if path.suffix.lower() not in (".svg", ".html"):
            raise failure("invalid-argument", f"a picture is saved as .svg or .html, not as `{path.name}`")
        files.write(path, self.svg if path.suffix.lower() == ".svg" else markup.page(path.stem, self.to_html()))
        return path

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Picture) and (self.description, self.svg) == (other.description, other.svg)

    def __hash__(self) -> int:
        return hash(self.description)

    def _repr_html_(self) -> str:
        return self.to_html()

    def __repr__(self) -> str:
        return f"<Picture: {terminal.printable(self.description)}>"

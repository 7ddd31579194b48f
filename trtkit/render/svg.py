"""A matplotlib backend that writes small, reproducible SVG with a dark theme. Import it only to draw."""

from __future__ import annotations

import base64
import codecs
import io
import re
from typing import Any
from xml.etree import ElementTree

from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.font_manager import FontProperties, findfont, get_font
from PIL import Image

from trtkit.render.images import data_uri

_HREF = "{http://www.w3.org/1999/xlink}href"


class _Renderer(RendererSVG):
    def open_group(self, s: str, gid: str | None = None) -> None:
        """Groups are left out: they take space and change nothing that shows."""

    def close_group(self, s: str) -> None:
        """See `open_group`."""

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: bool) -> tuple[float, float, float]:
        """The browser draws the text, so a character that matplotlib's font lacks only needs room: that of a W."""
        font = get_font(findfont(prop))
        known = "".join(character if font.get_char_index(ord(character)) else "W" for character in s)
        return super().get_text_width_height_descent(known, prop, ismath)


class FigureCanvas(FigureCanvasSVG):
    def print_svg(self, output: io.BytesIO, **unused: Any) -> None:
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        renderer = _Renderer(*self.figure.bbox.size, codecs.getwriter("utf-8")(output), metadata=no_metadata)
        self.figure.draw(renderer)
        renderer.finalize()


def text_width(text: str, weight: str = "normal") -> float:
    """In pixels. DejaVu Sans is wider than the fonts that browsers use in its place."""
    return _Renderer(1, 1, io.StringIO()).get_text_width_height_descent(text, FontProperties(weight=weight), False)[0]


def to_svg(figure: Any) -> str:
    """One point of the figure is one CSS pixel."""
    output = io.BytesIO()
    before = [(axes, axes.get_position(original=True), axes.get_in_layout()) for axes in figure.axes]
    figure.savefig(output, format="svg", dpi=72, backend=f"module://{__name__}")
    for axes, position, in_layout in before:  # the layout depends on where it starts, so each save starts alike
        axes.set(position=position, in_layout=in_layout)

    root = ElementTree.fromstring(output.getvalue())
    classes: dict[str, str] = {}
    for element in root.iter():
        _shrink(element)
        if declarations := element.attrib.pop("style", "").replace(": ", ":").replace("; ", ";"):
            element.set("class", classes.setdefault(declarations, f"s{len(classes)}"))
    sheet = "".join(f".{name}{{{declarations}}}" for declarations, name in classes.items())
    if figure.get_facecolor() == (1, 1, 1, 1):  # a background that the user chose keeps the colours that go with it
        # The dark background is opaque too, in case a viewer guesses the page's theme wrongly.
        dark = sheet.replace("#000000", "#e6e6e6").replace("#ffffff", "#111")
        sheet += "@media(prefers-color-scheme:dark){svg{fill:#e6e6e6}" + dark + "}"
    ElementTree.SubElement(root, "style").text = sheet
    _, _, width, height = root.attrib["viewBox"].split()
    root.attrib.update(xmlns="http://www.w3.org/2000/svg", width=width, height=height)
    return ElementTree.tostring(root, "unicode")


def _shrink(element: ElementTree.Element) -> None:
    """Drop white space, needless digits and rotations by zero, and compress images."""
    element.tag, element.tail = element.tag.rpartition("}")[2], None
    element.text = (element.text or "").strip()
    for name in {"d", "x", "y"} & set(element.attrib):
        rounded = re.sub(r"-?\d+\.\d+", lambda match: f"{round(float(match[0]), 1):g}", element.attrib[name])
        element.set(name, re.sub(r"\s*([A-Za-z])\s*", r"\1", rounded))
    if element.get("transform", "").startswith("rotate(-0 "):
        del element.attrib["transform"]
    if link := element.attrib.pop(_HREF, ""):
        element.set("href", link)
    if element.tag == "image":
        image = Image.open(io.BytesIO(base64.b64decode(link.partition(",")[2])))
        if image.getchannel("A").getextrema() == (255, 255):
            element.set("href", data_uri(image))
        if element.attrib["href"].startswith("data:image/jpeg"):  # a photograph is scaled smoothly
            element.attrib.pop("style", None)

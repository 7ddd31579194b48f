"""Reading what a `Picture` drew."""

import base64
import io
import re
import urllib.parse
from xml.etree import ElementTree

from PIL import Image

from trtkit.render import style, svg
from trtkit.render.picture import Picture


def parts(picture, tag):
    return ElementTree.fromstring(picture.svg).findall(f".//{{*}}{tag}")


def texts(picture):
    return [part.text or "" for part in parts(picture, "text")]


def raster(picture, number=0):
    return Image.open(io.BytesIO(base64.b64decode(parts(picture, "image")[number].get("href").partition(",")[2])))


def styled(picture, tag):
    """Each element with that tag, and its CSS declarations in the light theme."""
    root = ElementTree.fromstring(picture.svg)
    rules = dict(re.findall(r"\.(\w+)\{(.*?)\}", root.find("{*}style").text.partition("@media")[0]))
    return [(part, rules.get(part.get("class"), "")) for part in root.findall(f".//{{*}}{tag}")]


def highlighted_nodes(html):
    """The boxes with a thick outline, in the only picture of a page."""
    (source,) = re.findall(r'src="data:image/svg\+xml,([^"]*)"', html)
    return [part for part, css in styled(Picture(urllib.parse.unquote(source), ""), "path") if "stroke-width:3" in css]


def assert_text_fits(picture):
    width = float(ElementTree.fromstring(picture.svg).get("width"))
    assert width <= 720
    for part, css in styled(picture, "text"):
        transform = part.get("transform", "")
        if "rotate(-90" in transform:
            continue
        with style.applied():
            length = svg.text_width(part.text or "", "bold" if re.search("font(-weight)?:700", css) else "normal")
        anchor = re.search(r"text-anchor:(\w+)|$", css)[1] or "start"
        x = float(part.get("x") or re.match(r"translate\(([-\d.]+)", transform)[1])
        left = x - length * {"end": 1, "middle": 0.5, "start": 0}[anchor]
        assert 0 <= left <= left + length <= width, (picture, part.text)

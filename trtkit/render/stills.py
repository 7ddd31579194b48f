"""The static forms of widgets and Netron, which a notebook shows once their kernel is gone.

No script is involved, since an untrusted notebook runs none. Jupyter drops its `<style>` and `<object>` tags too, and
what is left is the static form.
"""

from __future__ import annotations

import re

from trtkit.findings import markup

CONTROLS = "trtkit_controls"  # in the metadata of an output whose static form is the next output

_LIVE_PARTS = re.compile(r'<(object|div) class="trtkit-still[^>]*>(?:<style>[^<]*</style>)?(?P<still>.*)</\1>', re.S)


def labelled(body: str, title: str, advice: str) -> str:
    """`body` under a line that says what it stands for, and how to get that back."""
    return markup.fragment(markup.remark("none", title, advice)) + body


def behind_page(body: str, title: str, url: str, height: int) -> str:
    """A frame with the page at `url`. Unlike an iframe, an object shows its content if the page does not load."""
    look = f'width="100%" height="{height}" title="{markup.escape(title)}"'
    return f'<object class="trtkit-still" type="text/html" data="{markup.escape(url)}" {look}>{body}</object>'


def behind_controls(body: str, key: str) -> str:
    """The output that follows a widget's, and hides the error that JupyterLab shows there if the widget is gone.

    It cannot be the widget's own HTML form: JupyterLab prefers the error to that.
    """
    dead = f".jp-OutputArea-child:has(.jp-OutputArea-output.lm-Panel):not(:has(.trtkit-live-{key}))"
    rule = f"{dead}:has(+ * .trtkit-still-{key}){{display:none}}"
    return f'<div class="trtkit-still-{key}"><style>{rule}</style>{body}</div>'


def cover(key: str) -> str:
    """HTML for a widget to hold, which hides `behind_controls` for as long as the widget is on the page."""
    return f'<style class="trtkit-live-{key}">.trtkit-still-{key}{{display:none}}</style>'


def alone(html: str) -> str:
    """The `body` of `behind_page` or `behind_controls`. Any other HTML is returned as it is."""
    return match["still"] if (match := _LIVE_PARTS.fullmatch(html)) else html

"""Links to the files that a result names."""

from __future__ import annotations

import os
from pathlib import Path
from urllib.parse import quote

from trtkit.findings import markup

_OPENED = (".html", ".md", ".txt", ".json", ".py", ".jpg", ".png", ".svg")  # any other file is downloaded


def link(path: Path, base: Path | None = None) -> markup.Html:
    """The path from `base`, by default the notebook's folder, as a link.

    A file elsewhere gets its whole path and no link: Jupyter may not serve it, and a report does not travel with it.
    """
    absolute = Path(os.path.normpath(path.absolute()))
    base = Path(os.path.normpath((base or _notebook_folder()).absolute()))
    if not absolute.is_relative_to(base):
        return markup.Html(f"<code>{markup.escape(absolute)}</code>")
    relative = absolute.relative_to(base).as_posix()
    download = "" if path.suffix.lower() in _OPENED or path.is_dir() else f' download="{markup.escape(path.name)}"'
    return markup.Html(f'<a href="{quote(os.fsencode(relative))}"{download}>{markup.escape(relative)}</a>')


def saved(paths: list[Path]) -> str:
    return f"<p>Saved as {', '.join(map(link, paths))}</p>" if paths else ""


def _notebook_folder() -> Path:
    """Jupyter resolves links from there, even after the kernel has changed its working folder."""
    notebook = Path(os.environ.get("JPY_SESSION_NAME", ""))
    return notebook.parent if notebook.is_absolute() and notebook.is_file() else Path.cwd()

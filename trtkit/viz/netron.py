"""Netron, inside a notebook cell."""

from __future__ import annotations

import contextlib
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

from trtkit.findings import failure
from trtkit.graph import diagram
from trtkit.graph import source as sources
from trtkit.render import stills

_LOOPBACK = "127.0.0.1"
_STILL_NODES = 12


class Viewer:
    """Shows itself in a notebook. The server answers only on this machine, until `close()` or the process ends."""

    def __init__(self, model: sources.Model, height: int) -> None:
        try:
            import netron
        except ImportError:
            raise failure("package-missing", "viewing a model needs Netron", help="pip install netron") from None
        source = sources.read(model)
        self._picture = diagram.draw(source.proto, caption=source.name, most=_STILL_NODES)
        # Netron serves every file in the model's folder, so it gets a folder that holds nothing else.
        self._folder = tempfile.TemporaryDirectory(prefix="trtkit-")
        path = Path(self._folder.name) / "model.onnx"
        path.write_bytes(source.proto.SerializeToString())
        self._netron, self._height = netron, int(height)
        with _root_logger_kept():
            self._address = netron.start(str(path), (_LOOPBACK, 0), browse=False)
        self.url = f"http://{_LOOPBACK}:{self._address[1]}/"
        _open.add(self)

    def close(self) -> None:
        self._netron.stop(self._address)
        self._folder.cleanup()
        _open.discard(self)

    def __repr__(self) -> str:
        return f"<Netron at {self.url}>"

    def _repr_html_(self) -> str:
        still = stills.labelled(self._picture, "Static view.", "For Netron, run the cells above and then this one.")
        return stills.behind_page(still, "Netron", self.url, self._height) if self in _open else still


@contextlib.contextmanager
def _root_logger_kept() -> Iterator[None]:
    """Netron would turn on INFO messages for every library in the process, unless it finds a handler."""
    root, handler = logging.getLogger(), logging.NullHandler()
    root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)


_open: set[Viewer] = set()  # a cell's picture must outlive the expression that made it


def view(model: sources.Model, *, height: int = 500) -> Viewer:
    """Open a model in Netron, served to this machine only.

    Args:
        model: an ONNX file's path, its bytes, or an `onnx.ModelProto`.
        height: of the frame in a notebook, in pixels.

    Returns:
        A viewer. As the last line of a notebook cell it shows inline; elsewhere, open its `url`. `close()` stops it.

    Raises:
        TrtkitError: Netron is not installed, or the model cannot be read.

    Example:
        >>> import trtkit
        >>> viewer = trtkit.view(trtkit.examples.mnist_model())
        >>> viewer.url.startswith("http://127.0.0.1:")
        True
        >>> viewer.close()
    """
    return Viewer(model, height)

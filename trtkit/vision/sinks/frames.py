"""`FrameWriter`: the frames of a video as JPEG files, under the names that their labels have."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from trtkit import files
from trtkit.vision.draw import encode
from trtkit.vision.sinks.names import Stems, image_file
from trtkit.vision.sinks.writer import Writer, image_of


class FrameWriter(Writer):
    """Saves the frames and arrays that results are for, with nothing drawn, so that their labels make a data set.

    Give it the same results as `YoloWriter` or `CocoWriter`, and it chooses the same names. An image that already is
    a file is passed over.

    Args:
        folder: where the JPEG files go.
        source: what is given to `stream`, so that a name that is taken is refused before the work starts.

    Attributes:
        path: the folder.
        count: the number of files so far.

    Raises:
        TrtkitError: `output-unwritable` or `output-overwrites-input` if writing would lose a file.

    Example:
        >>> import trtkit
        >>> from trtkit.examples import scenes
        >>> with trtkit.Detector(scenes.digit_yolo()) as detector, trtkit.FrameWriter("set/images") as frames:
        ...     frames.write(detector(scenes.digit_scene()[0])).name
        'image-000000.jpg'
    """

    def __init__(self, folder: files.PathLike, *, source: Any = ()) -> None:
        super().__init__(files.check_folder(folder))
        self._stems = Stems(source)
        for path in sorted(self.path.glob("*.jpg")):
            if self._stems.may_be_frame(path.stem):
                files.check_output(path)

    def write(self, result: Any) -> Path | None:
        """Save one result's image.

        Args:
            result: `Detections` from `stream(..., keep_images=True)`.

        Returns:
            The new file, or None if the image is a file already.
        """
        self._check(result)
        name = f"{self._stems.of(result)}.jpg"
        if image_file(result):
            return None
        content = encode(image_of(result))
        with self._writing(result):
            files.write(self._absolute / name, content)
        return self.path / name

    def _finish(self) -> None:
        """Each file is complete by itself."""

"""What a segmentation's file says of its own making, so that a folder of results is scored as its list would be."""

import json
from dataclasses import dataclass
from pathlib import Path

from mklseg.files.archive import read_archive
from mklseg.files.images.decoding import opened
from mklseg.files.masks.classes import Classes
from mklseg.support.errors import DataError

_KEY = "mklseg"  # of the PNG's text chunk, and of the entry in an archive's `meta`


@dataclass(frozen=True)
class Stamp:
    """The image's id; a text that is the same for all results of one model or setting; whether training saw the image.

    A class mask also has the `classes` of its model, the ignored ones included.
    """

    id: str
    run: str
    seen: str
    classes: Classes | None = None

    def texts(self) -> dict[str, str]:
        """The stamp as a PNG's text chunks, or as entries of an archive's `meta`."""
        classes = self.classes.to_json() if self.classes else None
        return {_KEY: json.dumps({"id": self.id, "run": self.run, "seen": self.seen, "classes": classes})}


def read_stamp(path: Path) -> Stamp | None:
    """The stamp of a result; other people's files have none."""
    text = None
    if path.suffix.lower() == ".npz":
        text = read_archive(str(path)).meta.get(_KEY)
    elif path.suffix.lower() == ".png":
        with opened(path) as image:
            text = image.info.get(_KEY)
    if text is None:
        return None
    try:
        fields = json.loads(text)
        classes = Classes.from_json(fields["classes"]) if fields["classes"] else None
        return Stamp(fields["id"], fields["run"], fields["seen"], classes)
    except (ValueError, KeyError, TypeError):
        raise DataError(f"{path}: its record of how it was made is damaged; make it again") from None

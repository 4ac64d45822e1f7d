"""Writes a set of pictures and tables, and replaces no file of the user's."""

from pathlib import Path

from PIL import Image

from mklseg.files.outputs import check_replaceable, write_png
from mklseg.files.streams import write_text

Files = dict[str, Image.Image | str]


def _is_written(path: Path, content: Image.Image | str) -> bool:
    return isinstance(content, str) and path.exists() and path.read_bytes() == content.encode()


def write_set(folder: Path, files: Files) -> None:
    """Write each picture or text under its name in `folder`."""
    wanted = {folder / name: content for name, content in files.items() if not _is_written(folder / name, content)}
    check_replaceable(wanted, {})
    for path, content in wanted.items():
        if isinstance(content, str):
            write_text(str(path), content)
        else:
            write_png(path, content)

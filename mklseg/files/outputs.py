"""Output folders, in which only files of our own are ever replaced."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from PIL import Image, PngImagePlugin

from mklseg.files.archive import read_archive
from mklseg.files.streams import check_output, writing
from mklseg.support.errors import DataError, OptionError

_MAKER = "mklseg"


def write_png(path: Path, image: Image.Image, texts: Mapping[str, str] | None = None) -> None:
    """Write a PNG that is marked as ours, with any `texts` in chunks of their own."""
    mark = PngImagePlugin.PngInfo()
    for key, text in {"Software": _MAKER, **(texts or {})}.items():
        mark.add_text(key, text)
    with writing(str(path)) as file:
        image.save(file, "PNG", pnginfo=mark, compress_level=3)


def _ours(path: Path) -> bool:
    try:
        if path.suffix == ".npz":
            return read_archive(str(path)).kind == "hierarchy"
        with Image.open(path, formats=["PNG"]) as image:
            return image.info.get("Software") == _MAKER
    except (OSError, ValueError):
        return False


def output_stems(folder: str, images: Collection[str], inputs: Iterable[str | None] = ()) -> dict[str, Path]:
    """Each id's place under `folder`, without an extension. The folder must be apart from the `inputs` folders."""
    target = Path(folder).resolve()
    if folder == "-" or target.is_file():
        raise OptionError(f"{folder}: these results are files; name a folder for them")
    for name in inputs:
        if name and os.path.isdir(name) and target.is_relative_to(Path(name).resolve()):
            raise OptionError(f"{folder}: lies in {name}, where results would pass for inputs; choose another folder")
    check_output(str(target / "any.png"))
    owners: dict[str, str] = {}
    for name in images:
        stem = os.path.splitext(name)[0]
        other = owners.setdefault(stem.casefold(), name)
        if other != name:
            raise DataError(f"{other!r} and {name!r} would share their output's name; rename one")
    return {name: Path(folder, os.path.splitext(name)[0]) for name in images}


def check_replaceable(paths: Iterable[Path], images: Mapping[str, Path]) -> None:
    """Refuse to replace an input, or a file that we did not write."""
    inputs = {path.resolve() for path in images.values()}
    planned = set()
    for path in paths:
        if path in planned:
            raise DataError(f"{path}: two images would write this file; rename one")
        planned.add(path)
        if path.exists() and (path.resolve() in inputs or not _ours(path)):
            raise DataError(f"{path}: is an input, or was not written by mklseg; move it, or choose another folder")

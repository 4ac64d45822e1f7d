"""Finds the images under a folder, and loads any of them as 8-bit RGB, as a viewer would show it."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from mklseg.files.images.rendering import AUTOMATIC, Rendering
from mklseg.files.text import clean_id
from mklseg.support.errors import DataError
from mklseg.support.hashes import digest

ImageLike = Image.Image | np.ndarray | str | os.PathLike[str]

SUFFIXES = frozenset(
    [
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".png",
        ".bmp",
        ".gif",
        ".tif",
        ".tiff",
        ".webp",
        ".avif",
        ".jp2",
        ".pgm",
        ".ppm",
        ".pbm",
        ".pnm",
    ]
)
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "JPEG2000", "PPM")
_UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


def is_images(name: str) -> bool:
    """Whether `name` is a folder or a single image."""
    return os.path.isdir(name) or Path(name).suffix.lower() in SUFFIXES


def find_images(name: str) -> dict[str, Path]:
    """Paths by id, sorted. Links are followed; hidden files and folders, and files of other types, are passed over."""
    root = Path(name)
    if not root.is_dir():
        root.stat()
        return {clean_id(root.name): root}

    def fail(error: OSError) -> None:
        raise error

    found: dict[str, Path] = {}
    for folder, children, files in os.walk(root, followlinks=True, onerror=fail):
        here = Path(folder)
        above = {parent.resolve() for parent in (here, *here.parents)}  # a link to one of these would loop
        children[:] = [c for c in children if c[0] != "." and c != "__MACOSX" and (here / c).resolve() not in above]
        for file in files:
            if not file.startswith(".") and os.path.splitext(file)[1].lower() in SUFFIXES:
                key = clean_id((here / file).relative_to(root).as_posix())
                if not key.isprintable() or key in found:
                    raise DataError(f"{str(here / file)!r}: its name cannot serve as an id; rename the file")
                found[key] = here / file
    if not found:
        raise DataError(f"{name}: holds no images; we look for {' '.join(sorted(SUFFIXES))}")
    return dict(sorted(found.items()))


@dataclass(frozen=True)
class Facts:
    """An image's content hash, and its width and height as displayed."""

    hash: str
    size: tuple[int, int]


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """An image whose header has been read. A failure to decode it inside the block names the file."""
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory and scrambles it if it is also rotated.
        with open(path, "rb") as stream, Image.open(stream, formats=_formats()) as file:
            yield file
    except _UNREADABLE as error:
        cause = "it is not in a known image format" if isinstance(error, Image.UnidentifiedImageError) else error
        raise DataError(f"{path}: cannot read this image ({cause}); repair or remove it") from None


def check_image(path: Path, decode: bool = False) -> Facts:
    """Read an image's header, so that a bad file is refused before long work. One that may be cut short is decoded."""
    with opened(path) as file:
        content, size = path.read_bytes(), file.size
        # Asked for its EXIF, a PNG decodes itself, in case that comes last.
        silent = file.format == "TIFF" or (file.format == "PNG" and b"eXIf" not in content and b"exif" not in content)
        turned = not silent and file.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        if decode or not content.endswith((b"\xff\xd9", b"IEND\xaeB`\x82")):
            file.draft(None, (1, 1))
            file.load()
    return Facts(digest(content), size[::-1] if turned else size)


def _formats() -> list[str]:
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


def _eight_bits(image: Image.Image | np.ndarray) -> Image.Image:
    """Pillow's own conversion clips deep images to white, so scale them by the depth that their values need."""
    values = np.nan_to_num(np.array(image, np.float32), posinf=0, neginf=0)
    values -= min(values.min(), 0)
    peak = float(values.max())
    full = next((top for top in (1, 255, 4095, 65535) if peak <= top), peak)
    return Image.fromarray(np.rint(values * (255 / full)).astype(np.uint8))


def load_image(path: Path, side: int | None = None) -> Image.Image:
    """Load an image upright, with transparency over white. A large JPEG may shrink, but not below `side` a side."""
    with opened(path) as file:
        if side:
            file.draft(None, (side, side))
        return _shown(file)


def _shown(file: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(file)
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def as_image(item: ImageLike, rendering: Rendering = AUTOMATIC, side: int | None = None) -> Image.Image:
    """A Pillow image, a path, or an array (height, width) or (height, width, bands), as an 8-bit RGB image."""
    if isinstance(item, Image.Image):
        return _shown(item)
    if not isinstance(item, np.ndarray):
        return load_image(Path(item), side)
    values = item[..., 0] if item.shape[2:] == (1,) else item
    return _shown(Image.fromarray(values) if values.dtype == np.uint8 else _eight_bits(values))


def rendering_for(items: Sequence[ImageLike], rendering: Rendering = AUTOMATIC) -> Rendering:
    """The rendering to train on these images with, and to store in the model."""
    return rendering


warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # twice that size is still an error

"""Opens image files, Pillow images and arrays as pages, and checks files before long work."""

import os
import struct
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from mklseg.files.images.finding import FOREIGN, TIFF_SIGNATURES, suffix_of
from mklseg.files.images.pages import Decoder, Page, Raster, displayed_size, upright, usual_page
from mklseg.support.errors import DataError, OptionError
from mklseg.support.hashes import digest

ImageLike = Image.Image | np.ndarray | str | os.PathLike[str]

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "HEIF", "JPEG2000", "PPM")
_ENDINGS = (b"\xff\xd9", b"IEND\xaeB`\x82")  # of a whole JPEG, and a whole PNG
# Decoders fail on damaged files in all these ways.
_FAILURES = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, LookupError, TypeError, ArithmeticError)

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # twice that size is still an error


class UnreadableImage(DataError):
    """A file that cannot be decoded. `problem` says so without the remedy."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(f"{problem}; {remedy}")
        self.problem = problem


@contextmanager
def _reading(path: Path) -> Iterator[IO[bytes]]:
    """An image file's bytes. A failure to decode them inside the block names the file."""
    if suffix_of(path) in FOREIGN:
        raise UnreadableImage(f"{path}: cannot read {suffix_of(path)} images", "convert it to TIFF or PNG, or move it")
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory and scrambles it if it is also rotated.
        with open(path, "rb") as stream:
            yield stream
    except (OptionError, UnreadableImage):
        raise
    except (DataError, Image.DecompressionBombError) as error:
        raise DataError(f"{path}: {error}") from None
    except Image.UnidentifiedImageError:
        problem = f"{path}: cannot read this image (it is not in a known image format)"
        raise UnreadableImage(problem, "convert it to TIFF or PNG, or remove it") from None
    except (*_FAILURES, struct.error) as error:
        raise UnreadableImage(f"{path}: cannot read this image ({str(error).strip()})", "repair or remove it") from None


def _start_of(stream: IO[bytes], length: int) -> bytes:
    stream.seek(0)
    start = stream.read(length)
    stream.seek(0)
    return start


def _pillow_file(stream: IO[bytes]) -> Image.Image:
    start = _start_of(stream, 8)
    if start.startswith((b"\xff\xd8", b"\x89PNG")):
        return Image.open(stream, formats=("JPEG", "PNG"))  # spares loading all of Pillow's plug-ins
    Image.init()
    if start.endswith(b"ftyp") and "HEIF" not in Image.OPEN:
        from pillow_heif import register_heif_opener

        register_heif_opener()
    return Image.open(stream, formats=[name for name in _FORMATS if name in Image.OPEN])


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """A file as Pillow sees it, with its header read. A failure to decode it inside the block names the file."""
    with _reading(path) as stream, _pillow_file(stream) as file:
        yield file


def _orientation(file: Image.Image) -> object:
    return file.getexif().get(ExifTags.Base.Orientation)


def _pillow_page(file: Image.Image, size: tuple[int, int]) -> Page:
    grey = Image.getmodebase(file.mode) == "L"
    deep = file.mode.startswith(("I", "F")) and file.format != "HEIF"
    return Page(size, 1 if grey else 3, deep, colour=not grey)


def _pillow_pixels(image: Image.Image) -> Image.Image | Raster:
    """An upright image's pixels."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image)
    if image.format == "HEIF":  # its 16 bits run from black to white
        return Image.fromarray((values >> 8).astype(np.uint8))
    return Raster(values[..., None])


def _read_with_pillow(file: Image.Image, side: int | None, number: int) -> Image.Image | Raster:
    if side:
        file.draft(None, (side, side))
    ImageOps.exif_transpose(file, in_place=True)
    return _pillow_pixels(file)


def _deep_colour_samples(file: Any, stream: IO[bytes]) -> int:
    """The samples a pixel if Pillow would drop the low byte of each, else 0."""
    if file.format == "PNG" and file.tile[0].args in ("RGB;16B", "RGBA;16B", "LA;16B"):
        return file.tile[0].args.index(";")
    if file.format == "PPM" and file.mode == "RGB" and file.tile[0].codec_name == "ppm":
        return 3 if file.tile[0].args[-1] > 255 else 0
    if file.format == "JPEG2000" and len(file.getbands()) > 1:
        start = _start_of(stream, 2**20)
        bits = start[start.index(b"\xff\x4f\xff\x51") + 42] % 128 + 1  # the SIZ marker's first component
        return len(file.getbands()) if bits > 8 else 0
    return 0


def _read_deep_colour(file: Any, stream: IO[bytes], samples: int, number: int) -> Raster:
    import imagecodecs

    content = _start_of(stream, -1)
    if file.format == "PPM":
        count = 3 * file.width * file.height
        values = np.frombuffer(content, ">u2", count, file.tile[0].offset).reshape(file.height, file.width, 3)
    elif file.format == "PNG":
        values = imagecodecs.png_decode(content)
    else:
        values = imagecodecs.jpeg2k_decode(content)
    return Raster(upright(values[..., :samples], _orientation(file) if "exif" in file.info else None))


def _pillow_decoder(file: Image.Image, stream: IO[bytes], side: int | None, pillow_only: bool) -> Decoder:
    """The decoder of a file's first or main frame."""
    # Pillow turns a TIFF's size itself. Asked for its EXIF, a PNG decodes itself, in case that comes last.
    unasked = file.format == "TIFF" or (file.format == "PNG" and "exif" not in file.info)
    size = file.size if unasked else displayed_size(file.size, _orientation(file))
    samples = 0 if pillow_only else _deep_colour_samples(file, stream)
    if samples:
        return Decoder([usual_page(size, samples, deep=True)], partial(_read_deep_colour, file, stream, samples))
    return Decoder([_pillow_page(file, size)], partial(_read_with_pillow, file, side))


def _tiff_page_in_rgb(path: Path, index: int) -> Image.Image:
    with opened(path) as file:
        file.seek(index)
        return ImageOps.exif_transpose(file)


def _array_decoder(values: np.ndarray) -> Decoder:
    if values.ndim not in (2, 3) or not values.size or values.dtype.kind not in "biuf":
        raise DataError(
            f"an image must be numbers of shape (height, width) or (height, width, bands), not {values.dtype} of "
            f"shape {values.shape}"
        )
    if values.ndim == 2:
        values = values[..., None]
    elif values.shape[2] > 4 and values.shape[0] < min(values.shape[1:]):  # bands first, as in PyTorch and rasterio
        values = np.moveaxis(values, 0, 2)
    if values.dtype == bool:
        values = values * np.uint8(255)
    height, width, samples = values.shape
    return Decoder([usual_page((width, height), samples, values.dtype != np.uint8)], lambda number: Raster(values))


def _image_decoder(image: Image.Image) -> Decoder:
    if _orientation(image) not in (None, 1):
        image = ImageOps.exif_transpose(image)  # a copy: the image is the caller's
    return Decoder([_pillow_page(image, image.size)], lambda number: _pillow_pixels(image))


@contextmanager
def decoding(item: ImageLike, side: int | None = None, pillow_only: bool = False) -> Iterator[Decoder]:
    """Open a path, a Pillow image or an array. With `side`, a large photograph may shrink, but not below that a side.

    With `pillow_only`, a file has just the page and the bits that Pillow reads.
    """
    if isinstance(item, Image.Image):
        yield _image_decoder(item)
        return
    if not isinstance(item, str | os.PathLike):
        yield _array_decoder(np.asarray(item))
        return
    with _reading(Path(item)) as stream:
        if _start_of(stream, 4) in TIFF_SIGNATURES and not pillow_only:
            from mklseg.files.images.tiff import tiff_decoder

            with tiff_decoder(stream, partial(_tiff_page_in_rgb, Path(item))) as decoder:
                yield decoder
        else:
            with _pillow_file(stream) as file:
                yield _pillow_decoder(file, stream, side, pillow_only)


@dataclass(frozen=True)
class Facts:
    """An image's content hash, and its pages."""

    hash: str
    pages: Sequence[Page]

    @property
    def size(self) -> tuple[int, int]:
        """The first page's width and height as displayed."""
        return self.pages[0].size


def _looks_whole(content: bytes) -> bool:
    """Whether a file ends where its format says that it should, so that it need not be decoded to be checked."""
    if content[4:8] != b"ftyp":
        return content.endswith(_ENDINGS)
    end = 0
    while end < len(content) and (length := int.from_bytes(content[end : end + 4])) >= 8:  # HEIF's and AVIF's boxes
        end += length
    return end == len(content)


def _late_orientation(path: Path, content: bytes, page: Page) -> Page:
    """A PNG's page, turned by EXIF that may come after its pixels or in a text chunk."""
    if page.deep or not content.startswith(b"\x89PNG") or (b"eXIf" not in content and b"exif" not in content):
        return page
    with opened(path) as file:
        return _pillow_page(file, displayed_size(file.size, _orientation(file)))


def check_image(path: Path, decode: bool = False, pillow_only: bool = False) -> Facts:
    """Read a file's header, so that a bad one is refused before long work. One that may be cut short is decoded."""
    with decoding(path, 1, pillow_only) as decoder:
        content = path.read_bytes()
        first, *others = decoder.pages
        facts = Facts(digest(content), [_late_orientation(path, content, first), *others])
        whole = decoder.whole or _looks_whole(content)
        del content
        if decode or not whole:
            for number in range(len(decoder.pages)):
                decoder.read(number)
    return facts

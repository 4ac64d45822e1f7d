"""Reads a mask's file, whether it holds numbers, a palette, colours or only transparency."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from mklseg.files.images.decoding import decoding
from mklseg.files.images.pages import Raster
from mklseg.files.masks.colours import BLACK, grey_level, packed
from mklseg.files.masks.finding import ARRAYS
from mklseg.files.masks.mask import VOID, Kind, Mask, Value
from mklseg.support.errors import DataError, about

_VOID_INDEX = 255
_MOST_COLOURS = 1 << 16
_TRANSPARENT = -1
_TINT = 24  # how far JPEG may move a grey's bands apart


def _flat_share(levels: np.ndarray, low: int, high: int) -> float:
    """Of the pixels from `low` to `high`, the share that lie in patches of nearly one level, and so are no noise."""
    inside = (levels >= low) & (levels <= high)
    rows, columns = np.nonzero(inside[:-1, :-1] & inside[1:, :-1] & inside[:-1, 1:])
    own = levels[rows, columns].astype(int)
    steps = np.maximum(abs(levels[rows + 1, columns] - own), abs(levels[rows, columns + 1] - own))
    return int((steps <= 2).sum()) / max(int(inside.sum()), 1)


def _is_blurred_binary(levels: np.ndarray, lossy: bool) -> bool:
    """Whether 8-bit levels are black and white, but for JPEG's noise or soft edges."""
    counts = np.array(Image.fromarray(levels).histogram())
    if not lossy and (np.count_nonzero(counts) <= 4 or np.count_nonzero(counts[128:255]) == 0):
        return False
    is_blank = np.count_nonzero(counts) == 1 and counts[:8].any()
    reaches_white = counts[240:].any() if lossy else counts[255] >= counts[128:].max()
    if not is_blank and not reaches_white:
        return False
    if _flat_share(levels, 32, 223) > 0.25:
        return False
    # Small class numbers beside a void of 255 are dark too, but nothing lies just below their white.
    return lossy or int(np.count_nonzero(counts[128:255])) >= 3 or _flat_share(levels, 1, 254) <= 0.25


def _whole_numbers(values: np.ndarray) -> np.ndarray:
    """Floats as class numbers, with NaN as void. Fractions of 1 are coverage, and become levels."""
    finite = np.isfinite(values)
    known = values[finite]
    if (known == np.rint(known)).all():
        return np.where(finite, values, -1).astype(np.int64)
    if known.min() < 0 or known.max() > 1:
        raise DataError("holds fractions, but a mask has whole numbers; save the classes, not their scores")
    return (values >= 0.5).astype(np.uint8) * np.uint8(255)


def _from_numbers(numbers: np.ndarray, lossy: bool) -> Mask:
    if numbers.dtype == bool:
        numbers = numbers.astype(np.uint8) * np.uint8(255)
    elif numbers.dtype.kind == "f":
        numbers = _whole_numbers(numbers)
    if numbers.dtype == np.uint8 and _is_blurred_binary(numbers, lossy):
        return _from_numbers(numbers > 127, lossy=False)
    deep_white = 2**16 - 1 if numbers.dtype.itemsize == 2 else None
    mask = Mask.of(numbers, Kind.GREY, lambda number: Value.grey(255 if number == deep_white else number))
    return _marked_noisy(mask) if lossy else mask


def _marked_noisy(mask: Mask) -> Mask:
    return replace(mask, legend=replace(mask.legend, noisy=len(mask.legend.values) > 1))


def _colour_value(code: int) -> Value:
    return VOID if code == _TRANSPARENT else Value(colour=code)


def _from_codes(codes: np.ndarray) -> Mask:
    if len(np.unique(codes[:: max(len(codes) // 512, 1)])) > _MOST_COLOURS:
        raise DataError("has as many colours as a photograph; is it a mask?")
    return Mask.of(codes, Kind.COLOUR, _colour_value)


def _from_colours(levels: np.ndarray, lossy: bool) -> Mask:
    red, green, blue = np.moveaxis(levels, 2, 0)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return _from_numbers(red, lossy)
    if levels.dtype != np.uint8:
        levels = (levels >> 8 if levels.dtype == np.uint16 and levels.max() > 255 else levels).astype(np.uint8)
    if lossy and np.ptp(levels, axis=2).max() <= _TINT:
        return _from_numbers(levels[..., 1], lossy)
    mask = _from_codes(packed(levels))
    return _marked_noisy(mask) if lossy else mask


def _from_layer(levels: np.ndarray, alpha: np.ndarray) -> Mask:
    """A mask with transparency. What is transparent is background, unless black is painted, and then it is void."""
    visible = alpha > alpha.max() / 2
    if levels.min() == levels.max():
        has_two_levels = ((alpha == alpha.min()) | (alpha == alpha.max())).all()
        return _from_numbers(alpha > alpha.min() if has_two_levels else alpha, lossy=False)
    codes = packed(np.broadcast_to(levels, (*alpha.shape, 3)))
    painted = np.unique(codes[visible])
    is_cut_out = len(painted) > 255
    if is_cut_out or painted.tolist() == [BLACK]:
        return _from_numbers(visible, lossy=False)
    if BLACK not in painted:
        return _from_bands(levels * visible[..., None], lossy=False)
    if all(grey_level(colour) is not None for colour in painted.tolist()):
        return _from_numbers(np.where(visible, levels[..., 0].astype(np.int32), _TRANSPARENT), lossy=False)
    return _from_codes(np.where(visible, codes, _TRANSPARENT))


def _from_bands(values: np.ndarray, lossy: bool) -> Mask:
    """`values` is (height, width, bands)."""
    bands = values.shape[2]
    if bands > 4:
        raise DataError(f"has {bands} bands, but a mask has one number or one colour a pixel")
    if bands in (2, 4):
        levels = values[..., :-1]
        alpha = values[..., -1]
        if not alpha.any() and (levels == levels[0, 0]).all():  # an empty layer, of whatever colour
            return _from_numbers(alpha > 0, lossy=False)
        return _from_layer(levels, alpha) if alpha.min() < alpha.max() else _from_bands(levels, lossy)
    return _from_numbers(values[..., 0], lossy) if bands == 1 else _from_colours(values, lossy)


def _transparent_indices(image: Image.Image) -> list[int]:
    marked = image.info.get("transparency", b"")
    return [marked] if isinstance(marked, int) else [index for index, alpha in enumerate(marked) if alpha == 0]


def _from_palette(image: Image.Image) -> Mask:
    indices = np.asarray(image)
    colours = np.zeros(256, np.int32)
    listed = packed(np.reshape(image.getpalette() or [], (-1, 3)))
    colours[: len(listed)] = listed
    used = np.flatnonzero(image.histogram())
    hides_indices = len(set(colours[used])) < len(used)
    clear = [index for index in _transparent_indices(image) if index in used and index != _VOID_INDEX]
    if clear and (hides_indices or colours[clear].any()):  # a layer that was stored as a palette to save space
        return _from_bands(np.asarray(image.convert("RGBA")), lossy=False)
    if hides_indices:
        return _from_numbers(indices, lossy=False)
    greys = [level for level in map(grey_level, sorted(set(colours.tolist()))) if level is not None]
    if len(greys) == len(set(colours)) and np.diff(greys).min(initial=255) < 16:  # levels, stored as a palette
        return _from_numbers((colours & 255).astype(np.uint8)[indices], lossy=False)
    return Mask.of(indices, Kind.PALETTE, lambda index: Value(index, int(colours[index]), void=index == _VOID_INDEX))


def _from_pillow(image: Image.Image, lossy: bool) -> Mask:
    if image.mode == "P":
        return _from_palette(image)
    if image.mode not in ("1", "L", "LA", "RGB", "RGBA"):
        image = image.convert("RGBA")
    return _from_bands(np.atleast_3d(np.asarray(image)), lossy)


@dataclass(frozen=True)
class _Display:
    """How a TIFF is shown: through a `palette`, or `inverted` though its writer meant the stored numbers."""

    palette: bool = False
    inverted: bool = False


def _display(path: Path) -> _Display:
    if path.suffix.lower() not in (".tif", ".tiff"):
        return _Display()
    import tifffile

    try:
        with tifffile.TiffFile(path) as file:
            page = file.pages.first
            # tifffile stores booleans, and ImageJ its binary masks, so that the objects show black.
            means_numbers = file.is_imagej or (file.is_shaped and page.dtype == bool)
            return _Display(
                palette=page.photometric == tifffile.PHOTOMETRIC.PALETTE and len(file.pages) == 1,
                inverted=means_numbers and page.photometric == tifffile.PHOTOMETRIC.MINISWHITE,
            )
    except (ValueError, LookupError):  # decoding says what is wrong
        return _Display()


def _only_dataset(path: Path) -> np.ndarray:
    import h5py

    with h5py.File(path, "r") as file:
        datasets = [node for node in file.values() if isinstance(node, h5py.Dataset)]
        if len(datasets) != 1:
            raise ValueError(f"it has {len(datasets)} data sets, not one")
        return datasets[0][()]


def _read_array(path: Path) -> np.ndarray:
    try:
        return np.load(path) if path.suffix.lower() == ".npy" else _only_dataset(path)
    except (ValueError, OSError, EOFError) as error:
        raise DataError(f"cannot read an array of class numbers from it ({error}); save it as a PNG") from None


def _from_array(values: np.ndarray) -> Mask:
    """From numbers, (height, width), or colours, (height, width, 3). Further axes of length 1 are dropped."""
    if values.ndim > 2 and np.squeeze(values).ndim >= 2:
        values = np.squeeze(values)
    if values.ndim not in (2, 3) or not values.size or values.dtype.kind not in "biuf":
        raise DataError(f"a mask is numbers of shape (height, width), not {values.dtype} of shape {values.shape}")
    return _from_bands(np.atleast_3d(values), lossy=False)


def read_mask(path: Path) -> Mask:
    """The mask in an image file, upright, or in an array file."""
    if path.suffix.lower() in ARRAYS:
        with about(path):
            return _from_array(_read_array(path))
    display = _display(path)
    with decoding(path, pillow_only=display.palette) as decoder:
        if len(decoder.pages) > 1:
            raise DataError(f"has {len(decoder.pages)} pages, but a mask has one; save a file for each image")
        pixels = decoder.read(0)
        if isinstance(pixels, Raster):
            values = pixels.values
            if display.inverted:
                values = ~values if values.dtype.kind == "u" else -values
            return _from_bands(values, lossy=False)
        return _from_pillow(pixels, lossy=pixels.format in ("JPEG", "MPO"))

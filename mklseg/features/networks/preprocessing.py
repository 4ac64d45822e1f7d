"""A model's own resizing, cropping and normalising, as its preprocessor_config.json states them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from mklseg.support.errors import DataError
from mklseg.support.lazy import cached_property

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_LONGEST_ASPECT = 16  # a longer image is cut before it is enlarged, since the crop keeps only its middle


def _width_and_height(size: int | Mapping[str, int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size["width"], size["height"])


def _centre_crop(image: Image.Image, width: int, height: int) -> Image.Image:
    left = (image.width - width) // 2
    top = (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))


def _size_for_patches(size: tuple[int, int], patch: int, most: int) -> tuple[int, int]:
    """The largest size of about this aspect that has at most so many whole patches (SigLIP 2's NaFlex)."""
    width, height = size
    scales = [count / side for side in size for count in range(1, most + 1)]
    grids = [(math.ceil(width * scale - 1e-9), math.ceil(height * scale - 1e-9)) for scale in scales]
    columns, rows = max((grid for grid in grids if math.prod(grid) <= most), key=math.prod)
    return columns * patch, rows * patch


@dataclass(frozen=True)
class Preprocessing:
    """The `settings` of the model `name`, over the defaults of its kind of image processor."""

    name: str
    settings: Mapping[str, Any]

    def _by_colour(self, key: str, default: float) -> np.ndarray:
        """A setting that is one number, or one for each colour: (3,)."""
        value = self.settings.get(key, default)
        numbers = value if isinstance(value, list) else [value]
        if len(numbers) not in (1, 3) or not all(isinstance(number, int | float) for number in numbers):
            raise DataError(f"{self.name}: its preprocessing has {key} = {value!r}; give one number, or three")
        return np.broadcast_to(numbers, 3)

    @cached_property
    def _gain_and_offset(self) -> tuple[np.ndarray, np.ndarray]:
        gain = self._by_colour("rescale_factor", 1 / 255) if self.settings.get("do_rescale", True) else np.ones(3)
        if not self.settings.get("do_normalize", True):
            return gain.astype(np.float32), np.zeros(3, np.float32)
        mean = self._by_colour("image_mean", 0.5)
        deviation = self._by_colour("image_std", 0.5)
        if not deviation.all():
            raise DataError(f"{self.name}: its preprocessing has an image_std of 0; give a positive one")
        return (gain / deviation).astype(np.float32), (-mean / deviation).astype(np.float32)

    def normalised(self, image: Image.Image) -> np.ndarray:
        """An RGB image as the network's float32 input, (height, width, 3)."""
        gain, offset = self._gain_and_offset
        rows = np.asarray(image, np.float32).reshape(image.height, -1)  # NumPy is slow along an axis of 3
        rows *= np.tile(gain, image.width)
        rows += np.tile(offset, image.width)
        return rows.reshape(image.height, image.width, 3)

    def _resized(self, image: Image.Image) -> Image.Image:
        settings = self.settings
        resample = Image.Resampling(settings.get("resample", Image.Resampling.BILINEAR))
        if "max_num_patches" in settings:
            whole_patches = _size_for_patches(image.size, settings["patch_size"], settings["max_num_patches"])
            return image.resize(whole_patches, resample)
        size = settings.get("size", 224)
        if isinstance(size, int) and (settings.get("do_center_crop") or "crop_pct" in settings):
            size = {"shortest_edge": size}
        if isinstance(size, int) or "shortest_edge" not in size:
            return image.resize(_width_and_height(size), resample)
        edge = size["shortest_edge"]
        shortest = int(edge / settings.get("crop_pct", 1))
        longest = _LONGEST_ASPECT * min(image.size)
        image = _centre_crop(image, min(image.width, longest), min(image.height, longest))
        width, height = (int(shortest * side / min(image.size)) for side in image.size)
        image = image.resize((width, height), resample)
        return _centre_crop(image, edge, edge) if "crop_pct" in settings else image

    def framed(self, image: Image.Image) -> Image.Image:
        """The image, resized and cropped as the model expects."""
        try:
            image = self._resized(image) if self.settings.get("do_resize", True) else image
            if self.settings.get("do_center_crop"):
                return _centre_crop(image, *_width_and_height(self.settings.get("crop_size", 224)))
        except (KeyError, TypeError, ValueError) as error:
            raise DataError(
                f"{self.name}: its preprocessing is unknown ({error!r}); set `side` in the config"
            ) from None
        return image

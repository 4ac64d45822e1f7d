"""The images that a command works on, found and checked before any long work."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from mklseg.files.annotations.boxes import Crops, check_inside, read_crops
from mklseg.files.images.loading import Facts, as_image, check_image, find_images
from mklseg.files.images.rendering import AUTOMATIC, Rendering
from mklseg.files.shards import WHOLE, Shard
from mklseg.files.tables.labels import Labels, read_list
from mklseg.support.errors import DataError, about, some
from mklseg.support.hashes import digest
from mklseg.support.threads import each


@dataclass(frozen=True)
class ImageSet:
    """Checked images, with their content hashes, their widths and heights, and any boxes to crop.

    `everyone` lists the ids of all shards.
    """

    name: str
    paths: dict[str, Path]
    hashes: dict[str, str]
    sizes: dict[str, tuple[int, int]]
    crops: Crops | None = None
    everyone: list[str] = field(default_factory=list)
    rendering: Rendering = AUTOMATIC

    @property
    def parts(self) -> list[str]:
        return self.crops.parts if self.crops else [""]

    def image(self, name: str, side: int | None = None) -> Image.Image:
        """The whole image in 8-bit RGB. With `side`, a large JPEG may shrink, but not below that many pixels a side."""
        return as_image(self.paths[name], self.rendering, side)

    def load(self, name: str, part: str, side: int, margin: float) -> Image.Image:
        from mklseg.features.picture import crop

        if self.crops is None:
            return self.image(name, side)
        return crop(self.image(name), self.crops.boxes[name][part], margin)


def _checked(paths: dict[str, Path], skip_bad: bool) -> dict[str, Facts]:
    def check(path: Path) -> Facts | DataError:
        try:
            return check_image(path, decode=skip_bad)
        except DataError as error:
            if not skip_bad:
                raise
            return error

    found = dict(zip(paths, each(check, paths.values()), strict=True))
    for facts in found.values():
        if isinstance(facts, DataError):
            warnings.warn(f"left out {str(facts).rpartition(';')[0]}", stacklevel=2)
    return {name: facts for name, facts in found.items() if isinstance(facts, Facts)}


def open_images(
    folder: str,
    only: str | Labels | None = None,
    boxes: str | None = None,
    shard: Shard = WHOLE,
    skip_bad: bool = False,
    rendering: Rendering = AUTOMATIC,
) -> ImageSet:
    """Find the images and check them. With `boxes` and no `only`, the boxes choose the images."""
    paths, crops = find_images(folder), read_crops(boxes) if boxes else None
    wanted = read_list(only) if isinstance(only, str) else only or (crops.rows if crops else None)
    everyone = list(paths)
    if wanted:
        everyone = [everyone[place] for place in wanted.as_list().find_in(everyone, folder)]
    with about(folder):
        paths = {name: paths[name] for name in shard.of(everyone)}
    if not (checked := _checked(paths, skip_bad)):
        raise DataError(f"{folder}: none of its images can be read")
    hashes, sizes = {name: f.hash for name, f in checked.items()}, {name: f.size for name, f in checked.items()}
    if crops:
        if absent := [name for name in paths if name not in crops.boxes]:
            raise DataError(
                f"{crops.rows.name}: has no box for {some(absent)}; add one, or narrow the images with --only"
            )
        check_inside(crops.rows, crops.corners, sizes)
        hashes = {name: digest(f"{made}{sorted(crops.boxes[name].items())}".encode()) for name, made in hashes.items()}
    return ImageSet(folder, {name: paths[name] for name in checked}, hashes, sizes, crops, everyone, rendering)

"""The photographs that ship inside scikit-image and scikit-learn, from which generic vocabularies are learned."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageOps

from mklseg.files.images.loading import as_image

_FILES = {
    "skimage": (
        *("data/astronaut.png", "data/chelsea.png", "data/coffee.png", "data/rocket.jpg", "data/motorcycle_left.png"),
        *("data/camera.png", "data/coins.png", "data/brick.png", "data/grass.png", "data/gravel.png", "data/text.png"),
    ),
    "sklearn": ("datasets/images/china.jpg", "datasets/images/flower.jpg"),
}


def photographs() -> dict[str, Image.Image]:
    """Each photograph by its name."""
    found: dict[str, Image.Image] = {}
    for package, files in _FILES.items():
        spec = find_spec(package)
        assert spec is not None and spec.origin is not None
        found |= {Path(file).stem: as_image(Path(spec.origin).parent / file) for file in files}
    return found


def generic_views() -> Iterator[Image.Image]:
    """Whole photographs and close-ups, some turned or inverted, so that few photographs give varied patches."""
    for photograph in photographs().values():
        width, height = photograph.size
        yield photograph
        yield ImageOps.flip(ImageOps.invert(photograph))
        yield photograph.transpose(Image.Transpose.ROTATE_90)
        for k, (x, y) in enumerate(((0, 0), (1, 0), (0, 1), (1, 1))):
            view = photograph.crop((x * width // 2, y * height // 2, (x + 1) * width // 2, (y + 1) * height // 2))
            yield Image.merge("RGB", [view.split()[(band + k) % 3] for band in range(3)]) if k % 2 else view

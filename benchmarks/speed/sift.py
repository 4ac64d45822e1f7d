"""dense SIFT at sizes 4, 6, 8 and 10 and step 4, on 102 Caltech-101 images."""

from collections.abc import Iterator

from benchmarks.common import Bench, timed
from benchmarks.figures import Figure, speed_up
from benchmarks.peers import vlfeat
from mklseg.features.picture import unit
from mklseg.features.sift import Sift
from mklseg.files.images.finding import find_images
from mklseg.files.images.loading import as_image


def run(bench: Bench) -> Iterator[Figure]:
    images = [unit(as_image(path).convert("L")) for path in list(find_images(str(bench.caltech)).values())[::30]]
    ours, count = timed(lambda: sum(len(Sift(root=False).of_planes(image[None]).values) for image in images), 3)
    theirs, other = timed(lambda: sum(len(vlfeat.dense_sift(image).values) for image in images), 3)
    note = f"{count} descriptors against {other}"
    yield speed_up("Dense SIFT, an image", ours / len(images), "VLFeat, fast mode", theirs / len(images), 3, note)

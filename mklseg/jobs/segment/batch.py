"""The images of one run, the files that each of them gets, and the list of those files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from mklseg.files.images.rendering import AUTOMATIC, Rendering
from mklseg.files.images.sets import ImageSet, open_images
from mklseg.files.listings import listing
from mklseg.files.outputs import check_replaceable, output_stems
from mklseg.files.shards import WHOLE, Shard
from mklseg.files.tables.labels import Labels, read_list
from mklseg.support.blas import single_blas
from mklseg.support.compatibility import option
from mklseg.support.errors import OptionError, some
from mklseg.support.messages import progress
from mklseg.support.processes import imap_forked

T = TypeVar("T")
_LARGE = 16e6  # pixels


@dataclass(frozen=True)
class Selection:
    """Which images of a folder to work on, and how to read them."""

    images: str
    only: str | None = None
    shard: Shard = WHOLE
    skip_bad: bool = False
    rendering: Rendering = AUTOMATIC


def check_drawings(wanted: Sequence[str], possible: Sequence[str]) -> None:
    """Refuse a drawing that this run cannot make."""
    for name in wanted:
        if name not in possible:
            raise OptionError(
                f"{option('draw', name)}: this method and input can draw {some(possible, 5) or 'nothing'}"
            )


def side_files(names: Sequence[str]) -> dict[str, str]:
    """The endings of the pictures that lie beside a result."""
    return {name: f".{name}.png" for name in names}


def planned_files(
    folder: str, everyone: Sequence[str], endings: Mapping[str, str], inputs: Sequence[str]
) -> dict[str, dict[str, Path]]:
    """For each id, its file of each kind under `folder`, which must lie apart from the `inputs`."""
    stems = output_stems(folder, everyone, inputs)
    return {name: {kind: Path(f"{stem}{ending}") for kind, ending in endings.items()} for name, stem in stems.items()}


class Batch:
    """Checked images, and for each its `files` by kind, of which none is an input or a foreign file.

    The `folder` lies apart from other `inputs` too. Rows that are `listed` choose the images in place of `only`.
    """

    def __init__(
        self,
        selection: Selection,
        folder: str,
        endings: Mapping[str, str],
        inputs: Sequence[str] = (),
        listed: Labels | None = None,
    ) -> None:
        self.selection = selection
        self.endings = endings
        self.only = listed
        if selection.only and not listed:
            self.only = read_list(selection.only).for_testing()
        self.images: ImageSet = open_images(
            selection.images, self.only, None, selection.shard, selection.skip_bad, selection.rendering
        )
        planned = planned_files(folder, self.images.everyone, endings, [selection.images, *inputs])
        self.files = {name: planned[name] for name in self.images.paths}
        check_replaceable((path for files in self.files.values() for path in files.values()), self.images.paths)

    def map(self, work: Callable[[str], T]) -> list[T]:
        """Call `work` on each id, over threads. Large images go one at a time, so that memory stays bounded."""
        largest = max(width * height for width, height in self.images.sizes.values())
        results = map(work, self.files) if largest > _LARGE else imap_forked(work, self.files)
        with single_blas:
            return list(progress(results, len(self.files), "image"))

    def column(self, kind: str) -> list[str]:
        """Every image's file of this kind."""
        return [str(files[kind]) for files in self.files.values()]

    def listing(self, columns: Mapping[str, Sequence[object]], run: str, provenance: Sequence[str] = ()) -> str:
        """The table of ids, results and more `columns`. `run` is equal for the shards of one run."""
        shard = self.selection.shard
        chosen = None
        if self.only:
            chosen = len(self.files if shard == WHOLE else self.images.everyone)
        marks = [*provenance, *shard.marks("segment", run, self.images.everyone)]
        return listing({"id": list(self.files), "path": self.column("path"), **columns}, chosen, marks)

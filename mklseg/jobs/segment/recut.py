"""Cuts stored hierarchies again, without their images."""

from pathlib import Path

from mklseg.files.archive import read_archive
from mklseg.files.images.finding import is_images
from mklseg.files.listings import SIDE_FILES, listing
from mklseg.files.outputs import check_replaceable
from mklseg.files.segmentations import tree_from, write_regions
from mklseg.files.stamps import Stamp, read_stamp
from mklseg.files.tables.labels import read_list
from mklseg.grouping.methods import Choices, cut_tree, method_of
from mklseg.jobs.segment.batch import planned_files
from mklseg.support.compatibility import refuse_others
from mklseg.support.errors import DataError, OptionError
from mklseg.support.threads import each


def _holds_foreign_images(folder: Path) -> bool:
    images = (path for path in folder.rglob("*") if path.is_file() and is_images(str(path)))
    return any(not path.stem.endswith(SIDE_FILES) and not read_stamp(path) for path in images)


def find_hierarchies(source: str) -> list[Path]:
    """The stored hierarchies that `source` is, or holds. A folder of images counts as holding none."""
    root = Path(source)
    paths = sorted(root.rglob("*.npz")) if root.is_dir() else [root]
    found = []
    for path in paths:
        try:
            if path.suffix == ".npz" and path.is_file() and read_archive(str(path)).kind == "hierarchy":
                found.append(path)
        except DataError:
            if path == root:
                raise
    if found and root.is_dir() and _holds_foreign_images(root):
        return []
    return found


def cut_hierarchies(source: str, paths: list[Path], choices: Choices, folder: str, only: str | None = None) -> str:
    """Write a cut of each of the hierarchies found in `source` under `folder`. Returns the list of files."""
    refuse_others(choices.given(), ("regions", "threshold"), "a stored hierarchy")
    method_of(choices)
    if choices.whole_tree:
        raise OptionError(f"{source}: holds hierarchies; say where to cut them, with --regions or --threshold")
    stamps = {}
    for path in paths:
        name = path.relative_to(source).as_posix() if Path(source).is_dir() else path.name
        stamps[path] = read_stamp(path) or Stamp(name, "", "no")
    if only:
        places = read_list(only).find_in([stamp.id for stamp in stamps.values()], source)
        stamps = {paths[place]: stamps[paths[place]] for place in places}
    ids = [stamp.id for stamp in stamps.values()]
    files = planned_files(folder, ids, {"path": ".png"}, [source])
    check_replaceable((files[stamp.id]["path"] for stamp in stamps.values()), {})

    def cut(path: Path) -> str:
        archive = read_archive(str(path))
        height, width = (length // 2 for length in archive["ucm"].shape)
        old = stamps[path]
        labels = cut_tree(tree_from(archive), choices).labels
        write_regions(files[old.id]["path"], labels, (width, height), Stamp(old.id, f"{old.run} {choices}", old.seen))
        return str(files[old.id]["path"])

    columns = {"id": ids, "path": each(cut, stamps), "seen": [stamp.seen for stamp in stamps.values()]}
    return listing(columns, len(ids) if only else None, [])

"""The headings that people give to ids, labels, groups and parts. Each list is in order of preference."""

import re
from collections.abc import Sequence

ID = (
    *("id", "file", "filename", "image", "imageid", "path"),
    *("filepath", "imagename", "imagepath", "imagefile", "img", "imgid", "imgname", "imgpath", "fname", "sampleid"),
)
LABEL = (
    *("label", "class", "category", "labels", "classes", "categories", "tags", "target"),
    *("classname", "labelname", "categoryname", "classid", "labelid", "categoryid"),
)
# Whole numbers under these headings, if none repeats, only count the rows.
COUNTER = (
    *("sample", "name", "no", "nr", "number", "row", "idx", "serial", "sno", "srno", "#"),
    *(unit + ending for unit in ("sample", "row", "serial", "image") for ending in ("no", "nr", "number", "index")),
)
PART = ("part", "split", "set", "subset", "partition", "usage")

# Wider units come first. The second kind of word is also an everyday class or feature, so it needs its `id`.
_UNITS = ("group", "patient", "subject", "participant", "donor", "individual", "specimen", "slide", "video")
_NUMBERED_UNITS = ("person", "animal", "mouse", "plant", "case", "study", "series", "lesion", "sequence", "scene")
GROUP = (
    *(unit + ending for unit in _UNITS[:6] for ending in ("", "id", "no", "number", "name", "code")),
    *(unit + "id" for unit in _NUMBERED_UNITS),
    *(unit + ending for unit in _UNITS[6:] for ending in ("", "id", "no", "number", "name", "code")),
)

_INDEX = re.compile(r"|unnamed: ?\d+(\.\d+)?|index|level_0|\.\.\.1", re.IGNORECASE)
_OTHER_ID = re.compile(r"(?i:.*[ _.-]id|id[ _.-][a-z]+)|.*[a-z](Id|ID)")
_FILE = re.compile(r".+\.(jpe?g|jfif|png|bmp|gif|tiff?|webp|avif|jp2|p[bgnp]m|hei[cf]|dcm|npy|wav)", re.IGNORECASE)


def folded(heading: str) -> str:
    """A heading as we compare it: `Image ID`, `image_id` and `ImageId` are one."""
    return re.sub(r"[\s_.-]", "", heading.casefold())


def places(headings: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """The columns that have any of the `wanted` headings, the preferred one first."""
    names = [folded(heading) for heading in headings]
    return sorted((k for k, name in enumerate(names) if name in wanted), key=lambda k: wanted.index(names[k]))


def is_index(heading: str) -> bool:
    """Whether pandas or R gives this heading, or none, to its row names."""
    return bool(_INDEX.fullmatch(heading))


def is_other_id(heading: str) -> bool:
    """Whether the heading is like `scan_id`: whatever it names, it measures nothing."""
    return bool(_OTHER_ID.fullmatch(heading))


def is_file_name(cell: str) -> bool:
    """Whether a cell names an image or a like file, and so is an id and no heading."""
    return bool(_FILE.fullmatch(cell))

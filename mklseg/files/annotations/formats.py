"""Boxes from other people's formats: PASCAL VOC, COCO, Caltech-101 and the UIUC cars."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from mklseg.files.annotations.boxes import CORNERS
from mklseg.files.segmentations import read_matlab
from mklseg.files.streams import reading
from mklseg.files.tables.labels import Labels
from mklseg.files.text import clean_id, decode, lines_of, number
from mklseg.support.errors import DataError, about, some

_CALTECH_FOLDERS = {
    "Faces": "Faces_2",
    "Faces_easy": "Faces_3",
    "Motorbikes": "Motorbikes_16",
    "airplanes": "Airplanes_Side_2",
}


@dataclass(frozen=True)
class Box:
    label: str
    corners: Sequence[float]
    difficult: bool = False
    crowd: bool = False


Annotated = Iterator[tuple[str, list[Box]]]


def _voc_box(thing: ElementTree.Element) -> Box:
    """VOC counts pixels from 1, and includes both ends."""
    x0, y0, x1, y1 = (number(thing.findtext(f"bndbox/{tag}", "x").strip()) for tag in ("xmin", "ymin", "xmax", "ymax"))
    if x0 is None or y0 is None or x1 is None or y1 is None or not thing.findtext("name", "").strip():
        raise DataError("an object lacks its name, or a number in its bndbox")
    hard = thing.findtext("difficult", "").strip().casefold() in ("1", "true")
    return Box(thing.findtext("name", "").strip(), (x0 - 1, y0 - 1, x1, y1), hard)


def _voc(folder: Path, ids: Sequence[str]) -> Annotated:
    for name in ids:
        options = [
            folder / place.with_suffix(end) for place in (Path(name), Path(Path(name).name)) for end in (".xml", ".XML")
        ]
        if path := next((option for option in options if option.is_file()), None):
            with about(path):
                try:
                    yield name, [_voc_box(thing) for thing in ElementTree.parse(path).findall("object")]
                except ElementTree.ParseError as error:
                    raise DataError(f"is not valid XML ({error})") from None


def _caltech(folder: Path, ids: Sequence[str]) -> Annotated:
    """`box_coord` is top, bottom, left and right, counted from 1."""
    for name in ids:
        label, file = Path(name).parent.name, Path(name).stem.replace("image", "annotation") + ".mat"
        for path in [
            p for place in (_CALTECH_FOLDERS.get(label, label), label) if (p := folder / place / file).is_file()
        ][:1]:
            if "box_coord" not in (arrays := read_matlab(path)):
                raise DataError(f"{path}: has no `box_coord`, so it is no Caltech-101 annotation")
            top, bottom, left, right = arrays["box_coord"].ravel().astype(float).tolist()
            yield name, [Box(label, (left - 1, top - 1, right, bottom))]


def _uiuc(content: str, ids: Sequence[str]) -> Annotated:
    """Lines like `3: (row,column)` or `3: (row,column,width)`, for windows of 100×40 or of that shape."""
    scaled = bool(re.search(r"\([^,)]*,[^,)]*,", content))
    tests = [name for name in ids if re.fullmatch(r"test-\d+", Path(name).stem)]
    names = {Path(name).stem: name for name in sorted(tests, key=lambda name: ("scale" in name.casefold()) == scaled)}
    for place, line in enumerate(lines_of(content), 1):
        if not line.strip():
            continue
        if not re.fullmatch(r"\d+:(\(-?\d+,-?\d+(,\d+)?\))*", packed := "".join(line.split())):
            raise DataError(f"line {place} is not like `3: (48,26)`; give VOC, COCO, Caltech-101 or UIUC annotations")
        cars = [(int(y), int(x), int(w or 100)) for y, x, w in re.findall(r"\((-?\d+),(-?\d+),?(\d*)\)", packed)]
        if name := names.get(f"test-{packed.partition(':')[0]}"):
            yield name, [Box("car", (x, y, x + width, y + 0.4 * width)) for y, x, width in cars]


@dataclass(frozen=True)
class Coco:
    """COCO's numbers by our ids and by label, and the boxes by image number."""

    images: dict[str, Any]
    categories: dict[str, Any]
    boxes: dict[Any, list[Box]]


def _coco(content: str, ids: Sequence[str]) -> Coco:
    try:
        data = json.loads(content)
        labels = {category["id"]: str(category["name"]) for category in data["categories"]}
        files = {clean_id(image["file_name"]): image["id"] for image in data["images"]}
        boxes: dict[Any, list[Box]] = {}
        for entry in data.get("annotations", ()):
            x, y, width, height = map(float, entry["bbox"])
            box = Box(labels[entry["category_id"]], (x, y, x + width, y + height), crowd=bool(entry.get("iscrowd")))
            boxes.setdefault(entry["image_id"], []).append(box)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(f"is not a COCO annotation file ({error!r})") from None
    if not files.keys() & set(ids):  # the two count from different folders
        bare = {Path(file).name: image for file, image in files.items()}
        if len(bare) == len(files) and len({Path(name).name for name in ids}) == len(ids):
            files = {name: bare[Path(name).name] for name in ids if Path(name).name in bare}
    return Coco(
        {name: files[name] for name in ids if name in files}, {name: key for key, name in labels.items()}, boxes
    )


def read_coco(name: str, ids: Sequence[str]) -> Coco:
    with reading(name) as file, about(name):
        return _coco(decode(file), ids)


def _annotated(name: str, ids: Sequence[str]) -> Mapping[str, list[Box]]:
    if (path := Path(name)).is_dir():
        return dict(_voc(path, ids)) or dict(_caltech(path, ids))
    if path.suffix.lower() == ".xml":
        return dict(_voc(path.parent, [image for image in ids if Path(image).stem == path.stem]))
    with reading(name) as file, about(name):
        content = decode(file)
        if not content.lstrip().startswith(("{", "[")):
            return dict(_uiuc(content, ids))
        coco = _coco(content, ids)
    return {image: coco.boxes.get(key, []) for image, key in coco.images.items()}


def read_annotations(name: str, ids: Sequence[str]) -> Labels:
    """A row for each box of these images, and one with only the id for an annotated image without any."""
    if not (found := _annotated(name, ids)):
        raise DataError(f"{name}: annotates none of the images, such as {some(ids, 1)}")
    rows = []
    for image, boxes in found.items():
        for box in boxes:
            if not (box.corners[0] < box.corners[2] and box.corners[1] < box.corners[3]):
                raise DataError(f"{name}: a box of {box.label!r} in {image!r} is inverted or empty; mend it")
            rows.append(
                [
                    image,
                    box.label,
                    *(f"{side:.10g}" for side in box.corners),
                    str(int(box.difficult)),
                    str(int(box.crowd)),
                ]
            )
        rows += [[image, *[""] * 7]] * (not boxes)
    columns = dict(
        zip(("id", "label", *CORNERS, "difficult", "crowd"), map(list, zip(*rows, strict=True)), strict=True)
    )
    kept = {key: cells for key, cells in columns.items() if key not in ("difficult", "crowd") or "1" in cells}
    return Labels(name, kept, list(range(2, len(rows) + 2)))

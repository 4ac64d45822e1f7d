"""Finds the images in folders, and gives each its id."""

import os
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from mklseg.rows.ids import clean_id
from mklseg.support.errors import DataError, some


def _suffixes(*lists: str) -> frozenset[str]:
    return frozenset(f".{word}" for words in lists for word in words.split())


READABLE = _suffixes(
    "jpg jpeg jpe jfif mpo png apng bmp gif webp avif heic heif hif",
    "tif tiff btf tf8 lsm stk jp2 j2k jpx pgm ppm pbm pnm pfm",
)
# Images that we cannot decode. They get ids all the same, so that reading them fails aloud.
FOREIGN = _suffixes(
    "dng cr2 cr3 crw nef nrw arw sr2 raf orf rw2 pef srw x3f 3fr iiq raw",  # cameras
    "dcm dicom nii nii.gz nrrd mha mhd mrc czi nd2 lif oib oir vsi ims dm3 dm4 mrxs",  # clinics and laboratories
    "fits fit fts img ecw sid ntf bil bip bsq",  # telescopes and satellites
    "jxl jxr exr hdr psd xcf tga pcx dds qoi sgi ras pam svg",
)
# Files that lie beside images by the thousand, or that hold a preview or a leftover of one.
_COMPANIONS = _suffixes("txt xml json csv tsv mat npy npz ovr msk thm bak tmp part")
_PREVIEW_FOLDERS = ("__MACOSX", "@eaDir")  # of macOS's zip files and of Synology's file servers
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF87a", b"GIF89a", *TIFF_SIGNATURES)


def suffix_of(name: str | os.PathLike[str]) -> str:
    """A file's ending in lower case, with the one before it if that is .gz."""
    stem, suffix = os.path.splitext(os.fspath(name).lower())
    return os.path.splitext(stem)[1] + suffix if suffix == ".gz" else suffix


def _is_image(path: Path) -> bool:
    """Whether the file's ending or else its first bytes say that it is an image."""
    suffix = suffix_of(path)
    if suffix in READABLE or suffix in FOREIGN:
        return True
    if suffix in _COMPANIONS or not path.is_file() or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        start = file.read(132)
    return start.startswith(_SIGNATURES) or start[8:12] in (b"WEBP", b"heic", b"avif") or start[128:] == b"DICM"


def is_images(name: str) -> bool:
    """Whether `name` is a folder or a single image."""
    return os.path.isdir(name) or _is_image(Path(name))


def _raise(error: OSError) -> None:
    raise error


def _walk(root: Path) -> Iterator[Path]:
    """The images under a folder. Links are followed, and what is hidden is passed over."""
    for folder, children, files in os.walk(root, followlinks=True, onerror=_raise):
        here = Path(folder)
        above = {parent.resolve() for parent in (here, *here.parents)}  # a link to one of these would loop
        visible = [child for child in children if not child.startswith(".") and child not in _PREVIEW_FOLDERS]
        children[:] = [child for child in visible if (here / child).resolve() not in above]
        paths = (here / file for file in files if not file.startswith("."))
        yield from filter(_is_image, paths)


def _without_twins(paths: list[Path]) -> list[Path]:
    """Leave out a file that we cannot read where one of the same name can be read, as with RAW + JPEG."""
    foreign = [path for path in paths if suffix_of(path) in FOREIGN]
    if not foreign:
        return paths
    readable = {path.with_suffix("") for path in paths if suffix_of(path) in READABLE}
    twins = {path for path in foreign if path.with_suffix("") in readable}
    if twins:
        warnings.warn(f"cannot read {some(sorted(twins))}; using the images of the same names instead", stacklevel=2)
    return [path for path in paths if path not in twins]


def _under(name: str) -> list[Path]:
    """The image, or the images in the folder."""
    if not os.path.isdir(name):
        os.stat(name)
        if not _is_image(Path(name)):
            raise DataError(f"{name}: is neither an image nor a folder of images")
        return [Path(name)]
    paths = _without_twins(list(_walk(Path(name))))
    if not paths:
        raise DataError(f"{name}: holds no images; we look for {' '.join(sorted(READABLE))}")
    return paths


def _check_id(name: str, path: Path) -> None:
    if not name.isprintable() and any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise DataError(f"{str(path)!r}: its name holds a control character, or is not UTF-8; rename the file")


def find_images(source: str | Sequence[str]) -> dict[str, Path]:
    """Paths by id, sorted, for a folder, an image, or several of either.

    An id is the path below the folder that holds them all.
    """
    names = [source] if isinstance(source, str) else source
    folders = [os.path.abspath(name if os.path.isdir(name) else Path(name).parent) for name in names]
    root = os.path.commonpath(folders)
    found: dict[str, Path] = {}
    for name, folder in zip(names, folders, strict=True):
        above = Path(folder).relative_to(root).parts
        depth = len(Path(name).parts) if os.path.isdir(name) else -1
        for path in _under(name):
            key = clean_id("/".join(above + path.parts[depth:]))
            _check_id(key, path)
            if key in found and not path.samefile(found[key]):
                raise DataError(f"{path} and {found[key]} would have the same id; rename one")
            found[key] = path
    return dict(sorted(found.items()))

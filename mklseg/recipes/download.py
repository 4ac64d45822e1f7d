"""Downloads Caltech-101, checks it, and unpacks its images."""

import hashlib
import shutil
import tarfile
import tempfile
import urllib.request
import zipfile
from io import BufferedRandom
from pathlib import Path

import click

from mklseg.cli import Command
from mklseg.support.errors import DataError
from mklseg.support.messages import note

URL = "https://data.caltech.edu/records/mzrjq-6wc02/files/caltech-101.zip?download=1"
SHA256 = "331234750fc7f77520e50d9565e8b6907b03565e30320da1401130db08c61f91"
_IMAGES = "101_ObjectCategories"


def _fetch(url: str, checksum: str, file: BufferedRandom) -> None:
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            shutil.copyfileobj(response, file)
    except OSError as error:
        raise DataError(f"{url}: cannot download it ({error}); unpack a copy yourself and give DATA=…") from None
    file.seek(0)
    if (found := hashlib.file_digest(file, "sha256").hexdigest()) != checksum:
        raise DataError(f"{url}: the checksum is {found}, not {checksum}; the download is damaged, so try again")


def _unpack(archive: tarfile.TarFile, folder: Path) -> None:
    """Copy out the plain files. Python has no safe `extractall` before 3.11.4."""
    for member in archive:
        target = (folder / member.name).resolve()
        if not member.isfile() or not target.is_relative_to(folder.resolve()):
            continue
        content = archive.extractfile(member)
        assert content is not None
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content.read())


@click.command(cls=Command)
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--url", default=URL)
@click.option("--sha256", "checksum", default=SHA256)
def main(folder: Path, url: str, checksum: str) -> None:
    """Make FOLDER, with a folder for each class. It appears whole or not at all."""
    if folder.exists():
        raise DataError(f"{folder}: exists already; remove it to download again")
    folder.parent.mkdir(parents=True, exist_ok=True)
    note(f"downloading {url}")
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as work, tempfile.TemporaryFile(dir=work) as file:
        _fetch(url, checksum, file)
        with (
            zipfile.ZipFile(file) as outer,
            tarfile.open(fileobj=outer.open(f"caltech-101/{_IMAGES}.tar.gz"), mode="r|gz") as inner,
        ):
            _unpack(inner, Path(work))
        Path(work, _IMAGES).rename(folder)


if __name__ == "__main__":
    main()

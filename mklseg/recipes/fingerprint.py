"""Keeps stamp files that change when an experiment's inputs do, since Make cannot watch a folder or a variable."""

import os
from pathlib import Path

import click

from mklseg.files.streams import write_text
from mklseg.support.hashes import digest


def _state(name: str) -> str:
    """A file's content, a folder's listing with sizes and times, or else the text itself."""
    if os.path.isfile(name):
        return digest(Path(name).read_bytes())
    if not os.path.isdir(name):
        return name
    from mklseg.files.images.loading import find_images

    facts = {image: path.stat() for image, path in find_images(name).items()}
    return digest(
        repr([(image, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for image, stat in facts.items()]).encode()
    )


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("items", nargs=-1)
def main(items: tuple[str, ...]) -> None:
    """Each item that ends in .stamp names a stamp, for the files, folders and words that follow it."""
    stamps: dict[str, str] = {}
    for item in items:
        if item.endswith(".stamp"):
            stamps[stamp := item] = ""
        else:
            try:
                stamps[stamp] += _state(item) + "\n"
            except (OSError, ValueError) as error:  # the step that reads this input reports it properly
                stamps[stamp] += f"{error}\n"
    for stamp, content in stamps.items():
        if not os.path.exists(stamp) or Path(stamp).read_bytes() != content.encode():
            write_text(stamp, content)


if __name__ == "__main__":
    main()

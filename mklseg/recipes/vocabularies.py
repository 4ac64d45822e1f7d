"""Rebuilds the generic vocabularies that ship beside the configs."""

import click

from mklseg.files.archive import write_archive
from mklseg.files.config import shipped_names
from mklseg.files.describing import new_describer
from mklseg.support.shipped import SHIPPED


@click.command()
@click.argument("names", nargs=-1)
def main(names: tuple[str, ...]) -> None:
    """Write configs/NAME.npz for these shipped configs, or for all."""
    for name in names or shipped_names():
        describer = new_describer(name, rebuild=True)
        if describer.extractor.vocabularies:
            with write_archive(str(SHIPPED / f"{name}.npz"), "vocabularies", describer.meta()) as writer:
                writer.update(describer.arrays())


if __name__ == "__main__":
    main()

"""Rebuilds the generic vocabularies that ship beside the configs."""

import click

from mklseg.files.archive import write_archive
from mklseg.files.describing import new_describer
from mklseg.support.shipped import SHIPPED


@click.command()
@click.argument("names", nargs=-1)
@click.option("--missing", is_flag=True, help="Keep the vocabularies that already ship, and learn only the others.")
def main(names: tuple[str, ...], missing: bool) -> None:
    """Write configs/NAME.npz for these shipped configs, or for all that have one. The other configs share those."""
    for name in names or sorted(path.stem for path in SHIPPED.glob("*.npz")):
        describer = new_describer(name, rebuild=not missing)
        with write_archive(str(SHIPPED / f"{name}.npz"), "vocabularies", describer.meta()) as writer:
            writer.update(describer.arrays())


if __name__ == "__main__":
    main()

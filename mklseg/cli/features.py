"""`mklseg features`."""

import click

from mklseg.cli import image_options, options
from mklseg.files.images.finding import is_images
from mklseg.files.images.rendering import AUTOMATIC, Rendering
from mklseg.files.shards import Shard
from mklseg.files.tables.roles import DETECT, Layout
from mklseg.support.errors import OptionError


@click.command()
@click.argument("inputs", metavar="IMAGES...|TABLE...", nargs=-1, required=True)
@click.option(
    "-c", "--config", metavar="NAME|FILE", help="default, phow, fast, pretrained, a TOML file, or earlier features."
)
@options.only
@click.option("--fit-on", metavar="LIST", help="Learn vocabularies from these images.  [default: generic vocabularies]")
@options.crop
@click.option(
    "--reuse", metavar="OLD.npz", help="Keep rows whose content and settings are unchanged; may be the output."
)
@image_options.rendering
@options.table_layout
@options.shard
@options.skip_bad
@options.seed
@options.threads
@options.output
def command(
    inputs: tuple[str, ...],
    config: str | None,
    only: str | None,
    fit_on: str | None,
    crop: str | None,
    reuse: str | None,
    rendering: Rendering,
    layout: Layout,
    shard: Shard,
    skip_bad: bool,
    seed: int,
    output: str,
) -> None:
    """Describe a folder of images, or import tables and .npy files as one channel each.

    \b
    Examples:
      mklseg features photos/ -o features.npz
      mklseg features photos/ -c phow --fit-on train.tsv -o features.npz
      mklseg features tiles/ --bands 4,3,2 -o features.npz
      mklseg features sonar.csv --label-column -1 -o features.npz
    """
    if not any(map(is_images, inputs)):
        if fit_on or crop or reuse or rendering != AUTOMATIC:
            raise OptionError(
                "--fit-on, --crop, --reuse, --bands, --page and --range are for images; `train-mkl` scales a table"
            )
        from mklseg.jobs.tables import import_tables

        import_tables(inputs, output, layout, config, only, shard)
        return
    if layout != DETECT:
        raise OptionError("--ids and the options about columns are for tables; choose among images with --only")
    from mklseg.jobs.describe import DescribeOptions, describe_images

    chosen = DescribeOptions(config or "default", only, fit_on, crop, reuse, rendering, shard, skip_bad, seed)
    describe_images(inputs, output, chosen)

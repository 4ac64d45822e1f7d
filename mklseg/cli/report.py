"""`mklseg report`."""

import shlex

import click
from click.core import ParameterSource

from mklseg.cli import options
from mklseg.cli.evaluate import baseline_option, pool_option
from mklseg.jobs.report import report_files
from mklseg.reports.pages import FORMATS
from mklseg.reports.report import Study


def command_line(context: click.Context) -> str:
    """The running command with the arguments and options that the user gave, quoted for a shell."""
    words = ["mklseg", *context.command_path.split()[1:]]
    for parameter in context.command.params:
        name = parameter.name or ""
        if name not in context.params or context.get_parameter_source(name) is not ParameterSource.COMMANDLINE:
            continue
        value = context.params[name]
        flag = parameter.opts[-1:] if isinstance(parameter, click.Option) else []
        if isinstance(value, bool):
            words += flag if value else parameter.secondary_opts[-1:]
            continue
        for item in value if isinstance(value, tuple) else [value]:
            words += [*flag, str(item)]
    return shlex.join(words)


@click.command()
@click.argument("names", metavar="RESULTS...", nargs=-1, required=True)
@click.option("--images", metavar="DIR", help="For thumbnails and overlays.  [default: RESULTS/images, if it exists]")
@click.option("--suspects", metavar="FILE", help="Labels that look wrong: `id label suggestion probability`.")
@click.option("--format", "form", type=click.Choice(list(FORMATS)), help="[default: by -o's extension, else html]")
@click.option("--title", default=Study.title, help="The page's heading.")
@click.option(
    "--data", default="", show_default=False, metavar="TEXT", help="What the data are.  [default: the images' folder]"
)
@baseline_option
@pool_option
@options.output
@click.pass_context
def command(
    context: click.Context,
    names: tuple[str, ...],
    images: str | None,
    suspects: str | None,
    form: str | None,
    title: str,
    data: str,
    baseline: str | None,
    pool: bool,
    output: str,
) -> None:
    """Make one self-contained page, or its tables alone, from `evaluate --json` and `inspect MODEL --json`.

    RESULTS are such files, or folders of them, named as for `evaluate summary`.

    \b
    Examples:
      mklseg report runs/experiment -o report.html
      mklseg report runs/experiment -o tables.tex
    """
    study = Study(title, data, command_line(context), baseline=baseline, pool=pool)
    report_files(names, output, study, images, suspects, form)

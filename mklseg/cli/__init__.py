"""The `mklseg` command. A subcommand's module, and NumPy with it, is imported only when that subcommand runs."""

import atexit
import gc
import importlib
import os
import re
import signal
import sys
from typing import Any

import click

COMMANDS = {
    "experiment": "From labelled images to an estimate, a model and a report.",
    "labels": "List the ids and labels of a folder or a table.",
    "split": "Draw training and test lists.",
    "features": "Describe images, or import tables.",
    "fetch": "Download pretrained networks, to run offline later.",
    "compile": "Compile every loop now, so that no later command has to.",
    "kernels": "Compare every row with every other, channel by channel.",
    "train-mkl": "Learn kernel weights and a predictor.",
    "classify": "Apply a model to kernels, features or images.",
    "segment": "Divide images into regions, or label every pixel.",
    "detect": "Find objects, with their boxes, poses and masks.",
    "evaluate": "Score predictions, and summarise splits.",
    "export": "Write boxes or masks for an annotation tool.",
    "merge": "Join the shards of a job.",
    "libsvm": "Write features or kernels as LIBSVM's text.",
    "report": "Show results on one HTML page, or as tables.",
    "inspect": "Describe any file of ours.",
}
PROGRAM = "program"  # the context of a command that has its process to itself
_PATHS = re.compile("FILE|DIR|LIST|PATH|BOXES|FEATURES|IMAGE|npz")


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"out of memory: {error}".removesuffix(": ")
    return str(error)


class Command(click.Command):
    """Turns what users can mend into a short message."""

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command. Bad data exits with 1, and bad options with 2."""
        from mklseg.cli import terminal
        from mklseg.support.errors import DataError, OptionError

        terminal.connect(whole_process=ctx.obj == PROGRAM)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)
        except (DataError, OptionError, OSError, MemoryError) as error:
            click.echo(f"Error: {_message(error)}", err=True)
            ctx.exit(2 if isinstance(error, OptionError) else 1)


class Commands(Command, click.Group):
    """Loads commands by name, each from its own module of `package`."""

    def __init__(self, *arguments: Any, package: str, summaries: dict[str, str], **rest: Any) -> None:
        super().__init__(*arguments, **rest)
        self.package = package
        self.summaries = summaries

    def list_commands(self, ctx: click.Context) -> list[str]:
        """The commands' names, in the order of their use."""
        return list(self.summaries)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import one command."""
        if cmd_name not in self.summaries:
            return None
        command = importlib.import_module(f"{self.package}.{cmd_name.replace('-', '_')}").command
        for parameter in command.params:  # shells complete only what Click knows to be a path
            is_path = isinstance(parameter, click.Argument) or _PATHS.search(parameter.metavar or "")
            if is_path and parameter.type is click.STRING:
                parameter.type = click.Path(readable=False)
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[Any]:
        """Complete a command's name without importing any."""
        from click.shell_completion import CompletionItem

        names = [
            CompletionItem(name, help=text) for name, text in self.summaries.items() if name.startswith(incomplete)
        ]
        return names + click.Command.shell_complete(self, ctx, incomplete)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands in the help without importing any."""
        with formatter.section("Commands"):
            formatter.write_dl(list(self.summaries.items()))


def run() -> None:
    """The program: `main`, in a process that is set up for short runs over large arrays."""
    gc.set_threshold(400_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)
    # An idle OpenBLAS thread spins for a tenth of a second, on a core that we or other jobs need. Make it 2^20 cycles.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    main(prog_name="mklseg", obj=PROGRAM)


@click.group(
    cls=Commands,
    package=__name__,
    summaries=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="mklseg")
def main() -> None:
    """Multiple kernel learning, segmentation and detection for image experiments.

    \b
    Example:
      mklseg labels photos/ | mklseg split - --train 15 --test 15 -o splits/
      mklseg features photos/ | mklseg kernels - -o kernels.npz
      mklseg train-mkl kernels.npz --labels splits/01/train.tsv -o model.npz
      mklseg classify kernels.npz --model model.npz --only splits/01/test.tsv |
        mklseg evaluate classes - --truth splits/01/test.tsv
    """
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # unwind, so that partial files go

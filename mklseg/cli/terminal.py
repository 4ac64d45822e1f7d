"""Shows a job's notes, warnings and progress on standard error."""

import logging
import sys
import warnings
from collections.abc import Iterable
from typing import Any

import click

from mklseg.support import messages


class _Echo(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(record.getMessage(), err=True)


_HANDLER = _Echo()


def _bar(items: Iterable[Any], total: int, unit: str) -> Iterable[Any]:
    from tqdm import tqdm

    return tqdm(items, total=total, unit=unit, leave=False)


def _show_warning(message: Warning | str, *place: Any, **more: Any) -> None:
    click.echo(f"Warning: {message}", err=True)


def connect(whole_process: bool) -> None:
    """Send this process's messages to the terminal. A bar is drawn only where a person sees it."""
    messages.logger.addHandler(_HANDLER)
    messages.logger.setLevel(logging.INFO)
    messages.logger.propagate = False
    messages.show_progress(_bar if sys.stderr.isatty() else None)
    warnings.showwarning = _show_warning
    if whole_process:
        messages.announce_compiling()

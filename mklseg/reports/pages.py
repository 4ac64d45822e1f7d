"""A report set as an HTML page, or its tables as Markdown or LaTeX. Whatever names hold stays text."""

import base64
import io
import re
import textwrap
from pathlib import Path

from PIL import Image

from mklseg.reports.parts import Report, Table

_TEMPLATES = Path(__file__).with_name("templates")
_WIDEST_MATRIX = 21  # columns that fit a printed page
_LATEX = {mark: "\\" + mark for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "[": "{[}",
    "*": "{*}",
}


def _data_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _jpeg_address(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85, subsampling=0)
    return _data_address(buffer.getvalue(), "jpeg")


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", " ".join(text.splitlines()))


def _latex(text: str) -> str:
    escaped = " ".join(text.splitlines()).translate(str.maketrans(_LATEX))
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", escaped)


def _latex_heading(text: str) -> str:
    """A long heading takes two or more lines, so that the table fits the page."""
    lines = [_latex(line) for line in textwrap.wrap(text, 12, break_long_words=False)]
    return r"\shortstack[r]{" + r"\\".join(lines) + "}" if len(lines) > 1 else "".join(lines)


def _rendered(template: str, report: Report, **settings: object) -> str:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "jpeg": _jpeg_address,
        "svg": lambda content: _data_address(content, "svg+xml"),
        "markdown": _markdown,
        "latex": _latex,
        "latex_heading": _latex_heading,
    }
    return environment.get_template(template).render(report=report, **settings)


def _printable_tables(report: Report) -> list[Table]:
    tables = [part for part in report.parts if isinstance(part, Table)]
    return [table for table in tables if not table.matrix or len(table.rows[0]) <= _WIDEST_MATRIX]


def as_html(report: Report) -> str:
    """One file, with its pictures inside it and no script."""
    return _rendered("page.html", report)


def as_markdown(report: Report) -> str:
    """The tables, each under its title."""
    return _rendered("tables.md", report, tables=_printable_tables(report))


def as_latex(report: Report) -> str:
    """The tables as floats with captions, for a document that uses the package booktabs."""
    return _rendered("tables.tex", report, tables=_printable_tables(report))


FORMATS = {"html": as_html, "markdown": as_markdown, "latex": as_latex}

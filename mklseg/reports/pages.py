"""A report's parts, set as HTML, Markdown or LaTeX. Whatever names hold stays text."""

import base64
import html
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from PIL import Image

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1d2330; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d8dce4; font-size: 1.15rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; display: block; overflow-x: auto }
th, td { padding: .25rem .8rem; text-align: right; white-space: pre }
th:first-child, td:first-child { text-align: left }
thead th { border-bottom: 2px solid #1d2330 }
tbody tr:nth-child(even) { background: #f3f5f9 }
img { max-width: 100% }
figure { display: inline-block; vertical-align: top; margin: .4rem; max-width: 100% }
figcaption { font-size: .8rem; width: 0; min-width: max(100%, 9rem); white-space: pre-line; overflow-wrap: anywhere }
"""
_LATEX = {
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
_LATEX |= {mark: "\\" + mark for mark in "&%$#_{}"}


@dataclass(frozen=True)
class Table:
    """The first row is the header."""

    title: str
    rows: Sequence[Sequence[object]]

    def cells(self, escape: Callable[[str], str]) -> list[list[str]]:
        width = max(map(len, self.rows))
        return [
            [escape(" ".join(str(cell).splitlines())) for cell in row] + [""] * (width - len(row)) for row in self.rows
        ]


@dataclass(frozen=True)
class Pictures:
    """Pictures with their captions. They are drawn only for a page."""

    title: str
    draw: Callable[[], Sequence[tuple[Image.Image, str]]]
    photographs: bool = False


Part = Table | Pictures


def _html(part: Part) -> str:
    if isinstance(part, Table):
        head, *rows = part.cells(html.escape)
        body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>\n" for row in rows)
        content = f"<table><thead><tr><th>{'</th><th>'.join(head)}</th></tr></thead>\n<tbody>{body}</tbody></table>"
    else:
        content, kind = "", "jpeg" if part.photographs else "png"
        for image, caption in part.draw():
            image.save(buffer := io.BytesIO(), kind, quality=88)
            source, width = (
                base64.b64encode(buffer.getvalue()).decode(),
                image.width // (1 if part.photographs else 1.3),
            )
            content += f'<figure><img alt="{html.escape(caption or part.title)}" width="{width:.0f}" '
            content += (
                f'src="data:image/{kind};base64,{source}"><figcaption>{html.escape(caption)}</figcaption></figure>\n'
            )
    return f"<h2>{html.escape(part.title)}</h2>\n{content}\n" if content else ""


def as_html(title: str, parts: Sequence[Part]) -> str:
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    head += f'<link rel="icon" href="data:,"><title>{html.escape(title)}</title><style>{_STYLE}</style>'
    body = f"<h1>{html.escape(title)}</h1>\n{''.join(map(_html, parts))}"
    return f'<!doctype html>\n<html lang="en"><head>{head}</head>\n<body>{body}</body></html>\n'


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", text)


def as_markdown(title: str, parts: Sequence[Part]) -> str:
    blocks = []
    for table in (part for part in parts if isinstance(part, Table)):
        head, *rows = table.cells(_markdown)
        lines = [f"| {' | '.join(row)} |" for row in (head, ["---"] + ["---:"] * (len(head) - 1), *rows)]
        blocks.append("\n".join([f"### {_markdown(table.title)}", "", *lines, ""]))
    return "\n".join(blocks)


def as_latex(title: str, parts: Sequence[Part]) -> str:
    blocks = []
    for table in (part for part in parts if isinstance(part, Table)):
        head, *rows = (
            " & ".join(row) + r" \\" for row in table.cells(lambda text: text.translate(str.maketrans(_LATEX)))
        )
        start = rf"\begin{{tabular}}{{l{'r' * (max(map(len, table.rows)) - 1)}}}"
        blocks.append(
            "\n".join(
                [
                    f"% {' '.join(table.title.split())}",
                    start,
                    r"\hline",
                    head,
                    r"\hline",
                    *rows,
                    r"\hline",
                    r"\end{tabular}",
                    "",
                ]
            )
        )
    return "\n".join(blocks)


FORMATS = {"html": as_html, "markdown": as_markdown, "latex": as_latex}

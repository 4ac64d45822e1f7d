"""Clusters the rows of a table, or of kernels."""

from dataclasses import replace
from pathlib import Path

from mklseg.files.outputs import check_replaceable, write_png
from mklseg.files.streams import check_output, write_text
from mklseg.files.tables.roles import Layout
from mklseg.files.text import format_table
from mklseg.grouping.methods import Choices, group, method_of
from mklseg.jobs.points import read_tokens
from mklseg.jobs.segment.batch import check_drawings
from mklseg.support.errors import OptionError, about


def cluster_rows(
    source: str,
    choices: Choices,
    output: str,
    layout: Layout,
    only: str | None = None,
    sigma: float | None = None,
    draw: tuple[str, ...] = (),
) -> None:
    """Write each row's cluster, from 1. Without a method, a table gets k-means and kernels the normalised cut."""
    check_output(output, [source, only])
    ids, tokens, is_kernel = read_tokens(source, only, layout, sigma)
    if choices.method == "hierarchy":
        choices = replace(choices, method="ncut" if is_kernel else "kmeans")
    method = method_of(choices)
    if not method.cues or choices.cues or choices.superpixels:
        raise OptionError("felzenszwalb, --cues and --superpixels are for images")
    check_drawings(draw, [name for name in method.draws if name == "dendrogram"])
    picture = Path(output).with_suffix(".dendrogram.png")
    if draw:
        if output == "-":
            raise OptionError("--draw needs -o FILE; the picture goes beside it")
        check_replaceable([picture], {})
    with about(source):
        grouping = group(tokens, choices)
    if draw and grouping.tree:
        from mklseg.reports.figures import dendrogram

        write_png(picture, dendrogram(grouping.tree))
    write_text(output, format_table(["id", "label"], zip(ids, grouping.labels + 1, strict=True)))

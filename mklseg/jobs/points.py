"""Tables and kernels as things to cluster."""

import numpy as np

from mklseg.files.sources import Source, read_source
from mklseg.files.tables.labels import Labels, read_list
from mklseg.files.tables.roles import Layout
from mklseg.grouping.tokens import Tokens, kernel_tokens, point_tokens
from mklseg.jobs.training_rows import training_rows
from mklseg.kernels.channels import Channel, Features, Pairwise
from mklseg.kernels.forms import Form
from mklseg.kernels.scaling import fit_scaling
from mklseg.learning.preparing import average_kernel
from mklseg.support.errors import about


def _is_gram(matrix: np.ndarray) -> bool:
    """Whether a matrix is square and symmetric, as no table of points is."""
    if not len(matrix) == matrix.shape[1] > 2:
        return False
    return np.allclose(matrix, matrix.T, 1e-3, 1e-5 * np.abs(matrix).max())


def _as_pairwise(matrix: np.ndarray) -> Pairwise:
    return Pairwise(matrix, Form("gram" if matrix.diagonal().any() else "distance"))


def _channels(source: Source, wanted: Labels) -> dict[str, Channel]:
    if source.columns is None and all(_is_gram(channel.values) for channel in source.channels.values()):
        rows = source.rows(wanted)
        return {name: _as_pairwise(channel.values).take(rows, rows) for name, channel in source.channels.items()}
    return training_rows([source], wanted).channels


def read_tokens(name: str, only: str | None, layout: Layout, sigma: float | None) -> tuple[list[str], Tokens, bool]:
    """The ids and their tokens, and whether those come from a kernel. Several channels' kernels are averaged."""
    source = read_source(name, layout)
    wanted = read_list(only) if only else Labels.of(name, source.ids)
    ids = [source.ids[row] for row in source.rows(wanted)]
    channels = _channels(source, wanted)
    first = next(iter(channels.values()))
    with about(source.name):
        if len(channels) == 1 and isinstance(first, Features) and first.columns:
            filled = fit_scaling(first.values, "none")(first.values)
            return ids, point_tokens(filled.astype(float), sigma), False
        return ids, kernel_tokens(average_kernel(channels)), True

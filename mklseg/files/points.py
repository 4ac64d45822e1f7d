"""Tables and kernels as things to cluster."""

import numpy as np

from mklseg.files.sources import Source, read_source
from mklseg.files.tables.features import Layout
from mklseg.files.tables.labels import FROM_ZERO, Labels, read_list
from mklseg.files.training_rows import training_rows
from mklseg.grouping.tokens import Tokens, kernel_tokens, point_tokens
from mklseg.kernels.channels import Channel
from mklseg.kernels.forms import Form
from mklseg.kernels.scaling import fit_scaling
from mklseg.learning.preparing import Preparer
from mklseg.support.errors import about


def _is_gram(source: Source) -> bool:
    """Whether someone else's arrays are all square and symmetric, as no table of points is."""
    arrays = [channel.values for channel in source.channels.values()]
    return all(len(a) == a.shape[1] > 2 and np.allclose(a, a.T, 1e-3, 1e-5 * np.abs(a).max()) for a in arrays)


def read_tokens(name: str, only: str | None, layout: Layout, sigma: float | None) -> tuple[list[str], Tokens, bool]:
    """The ids and their tokens, and whether those come from a kernel. Several channels' kernels are averaged."""
    source = read_source(name, layout)
    wanted = read_list(only) if only else Labels(name, {"id": source.ids}, list(range(len(source.ids))), (FROM_ZERO,))
    rows = source.rows(wanted)
    if source.columns is None and _is_gram(source):
        form = {n: Form("gram" if c.values.diagonal().any() else "distance") for n, c in source.channels.items()}
        channels = {n: Channel(c.values, form[n], paired=True).take(rows, rows) for n, c in source.channels.items()}
    else:
        channels = training_rows([source], wanted).channels
    ids = [source.ids[row] for row in rows]
    with about(source.name):
        if len(channels) == 1 and (table := next(iter(channels.values()))).columns and not table.paired:
            return ids, point_tokens(fit_scaling(table.values, "none")(table.values).astype(float), sigma), False
        return ids, kernel_tokens(Preparer(channels, "diagonal")("grams").data.mean(0)), True

"""Parts a graph into object and ground by a minimum s–t cut (Greig, Porteous, Seheult 1989; Boykov, Jolly 2001)."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

_TOTAL_CAPACITY = 2**29  # SciPy's flows are 32-bit integers


def graph_cut(preferences: np.ndarray, pairs: np.ndarray, bonds: np.ndarray) -> np.ndarray:
    """Which nodes are object, (nodes,), so that their `preferences` less the `bonds` that are cut add up to the most.

    Bond k joins the nodes `pairs[k]`. An infinite preference fixes a node.
    """
    if not bonds.any():
        return preferences > 0
    count = len(preferences)
    source = count
    sink = count + 1
    # A preference above all of a node's bonds already fixes it.
    limits = np.bincount(pairs.ravel(), bonds.repeat(2), count) * 1.01 + 1e-3 * bonds.mean()
    preferences = np.clip(preferences, -limits, limits)
    nodes = np.arange(count)
    wanted = preferences > 0
    starts = np.concatenate([pairs[:, 0], pairs[:, 1], np.where(wanted, source, nodes)])
    ends = np.concatenate([pairs[:, 1], pairs[:, 0], np.where(wanted, nodes, sink)])
    weights = np.concatenate([bonds, bonds, np.abs(preferences)])
    capacities = np.rint(weights * _TOTAL_CAPACITY / weights.sum()).astype(np.int32)
    graph = sparse.csr_array((capacities, (starts.astype(np.int32), ends.astype(np.int32))), (count + 2, count + 2))
    residual = graph - maximum_flow(graph, source, sink).flow
    residual.eliminate_zeros()
    reached = breadth_first_order(residual, source, return_predecessors=False)
    return np.isin(nodes, reached)

"""Starts ONNX Runtime, in the one way that mklseg uses it."""

import os
import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mklseg.features.networks.cache import cached_folder

_GRAPH_FILE = "graph.onnx"
_PROBE_WIDTH = 64


def _session(path: Path, unsigned_weights: bool) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # images are spread over the threads
    options.log_severity_level = 4  # failures arrive as exceptions
    options.add_session_config_entry("session.x64quantprecision", str(int(unsigned_weights)))
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def _cached_session(key: str, write: Callable[[Path], None], unsigned_weights: bool) -> Any:
    def build(folder: Path) -> None:
        write(folder / _GRAPH_FILE)

    folder = cached_folder(key, build)
    try:
        return _session(folder / _GRAPH_FILE, unsigned_weights)
    except Exception:  # a damaged cache only costs a second build; the runtime's errors share no other base
        shutil.rmtree(folder, ignore_errors=True)
        return _session(cached_folder(key, build) / _GRAPH_FILE, unsigned_weights)


def _write_probe(path: Path) -> None:
    from mklseg.features.networks.writer import write_onnx

    with write_onnx(path, {"ones": [_PROBE_WIDTH, _PROBE_WIDTH]}) as graph:
        largest = np.full((_PROBE_WIDTH, _PROBE_WIDTH), 127, np.int8)
        graph.output("sums", graph.fused("DynamicQuantizeMatMul", "ones", largest, np.float32(1 / 127)))


@cache
def _bytes_saturate() -> bool:
    """Whether this processor overflows in products of unsigned and signed bytes, as x86 does without VNNI."""
    session = _cached_session("saturation probe", _write_probe, unsigned_weights=False)
    sums = session.run(None, {"ones": np.ones((_PROBE_WIDTH, _PROBE_WIDTH), np.float32)})[0]
    return not np.allclose(sums, _PROBE_WIDTH)


def open_session(path: Path) -> Any:
    """A session that reports nothing to anyone, and whose eight-bit products are exact on any processor."""
    return _session(path, _bytes_saturate())


def cached_session(key: str, write: Callable[[Path], None]) -> Any:
    """The same for the graph that `write` puts at a path. It is written once for each key."""
    return _cached_session(key, write, _bytes_saturate())

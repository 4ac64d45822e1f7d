"""cut-outs of the test horses from their boxes, beside OpenCV's GrabCut in the same run."""

import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate, speed_up
from mklseg.files.annotations.boxes import boxed_rows
from mklseg.files.masks.sets import open_masks
from mklseg.files.tables.labels import read_labels

_ROUNDS = 5


def _grabcut(path: Path, box: np.ndarray) -> np.ndarray:
    image = cv2.imread(str(path))
    x0, y0, x1, y1 = box.astype(int).tolist()
    mask = np.zeros(image.shape[:2], np.uint8)
    cv2.grabCut(image, mask, (x0, y0, x1 - x0, y1 - y0), None, None, _ROUNDS, cv2.GC_INIT_WITH_RECT)
    return np.isin(mask, (cv2.GC_FGD, cv2.GC_PR_FGD))


def run(bench: Bench) -> Iterator[Figure]:
    folder = bench.data / "horses"
    rows, boxes = boxed_rows(read_labels(str(folder / "test.tsv")))
    truth = open_masks(str(folder / "masks"), rows.ids)

    def mean_iou(masks: list[np.ndarray]) -> float:
        pairs = zip(masks, map(truth.objects, rows.ids), strict=True)
        return float(np.mean([(found & wanted).sum() / (found | wanted).sum() for found, wanted in pairs]))

    cv2.setNumThreads(1)
    start = time.process_time()
    masks = [_grabcut(folder / "images" / name, box) for name, box in zip(rows.ids, boxes, strict=True)]
    theirs = time.process_time() - start
    peer = mean_iou(masks)
    for method in ("graph-cut", "hierarchy"):
        line = f"segment cutout --method {method} -o {method}"
        seconds = bench.seconds(line, folder / "images", "--boxes", folder / "test.tsv")
        found = open_masks(str(bench.work / method), rows.ids)
        iou = mean_iou([found.objects(name) for name in rows.ids])
        goal = round(100 * peer + 10, 1) if method == "graph-cut" else None
        yield rate(f"Horses by `{method}`, mean IoU", iou, goal, f"GrabCut: {peer:.1%}")
        if method == "graph-cut":
            yield speed_up("Cutting the horses out", seconds, "GrabCut", theirs, 2)

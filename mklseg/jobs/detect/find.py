"""Finds a patch in images, without training."""

from pathlib import Path

from mklseg.files.describing import new_describer
from mklseg.files.detections import detection_table
from mklseg.files.images.loading import as_image
from mklseg.files.images.rendering import AUTOMATIC, Rendering
from mklseg.files.images.sets import open_images
from mklseg.files.streams import check_output, write_text
from mklseg.jobs.detect.run import Outputs, Search, Selection, detect_all
from mklseg.recognition.detector import Detector
from mklseg.recognition.windows.matching import search_for


def find(
    query: str,
    selection: Selection,
    outputs: Outputs,
    most: int = 1,
    min_size: float | None = None,
    rendering: Rendering = AUTOMATIC,
) -> None:
    """Write each image's `most` boxes whose visual words are nearest to those of the image `query`."""
    image_set = open_images(selection.images, selection.only, skip_bad=selection.skip_bad, rendering=rendering)
    check_output(outputs.table, [query, selection.only, *image_set.paths.values()])
    words = new_describer("windows").extractor.vocabularies["words"]
    stage = search_for(as_image(Path(query), image_set.rendering), words, min_size, most)
    detector = Detector("query", (Path(query).stem,), stage)
    results = detect_all(detector, image_set, Search(most), outputs)
    write_text(outputs.table, detection_table(results, detector.classes, [], ["no"] * len(results), []))

"""What a report shows of each kind of result."""

import importlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mklseg.files.images.loading import load_image
from mklseg.reports.pages import Part, Pictures, Table
from mklseg.reports.results import METRICS, RATES, Content, Results, figure, heading

Images = Mapping[str, Path]


def _chart(title: str, kind: str, *arguments: Any, **settings: Any) -> Pictures:
    """Matplotlib loads only when a page is made."""
    return Pictures(
        title, lambda: [(getattr(importlib.import_module("mklseg.reports.figures"), kind)(*arguments, **settings), "")]
    )


def _thumbnail(image: Image.Image, side: int) -> Image.Image:
    scale = side / max(image.size)
    return image.resize((max(round(scale * image.width), 1), max(round(scale * image.height), 1)), reducing_gap=3)


def _gallery(
    title: str, entries: list[Content], images: Images, draw: Callable[[Image.Image, Content], tuple[Image.Image, str]]
) -> Pictures:
    return Pictures(title, lambda: [draw(load_image(images[e["id"]]), e) for e in entries if e["id"] in images], True)


def _classes(method: str, contents: list[Content], images: Images) -> Iterator[Part]:
    pairs, sizes = Counter[tuple[str, str]](), Counter[str]()
    for content in contents:
        sizes.update(content["sizes"])
        pairs.update({(true, guess): count for true, guess, count in content["confusions"]})
    places = {name: k for k, name in enumerate(sorted({*sizes, *(guess for _, guess in pairs)}))}
    table = np.zeros((len(places), len(places)))
    for (true, guess), count in pairs.items():
        table[places[true], places[guess]] = count / sizes[true]
    np.fill_diagonal(table, [(name in sizes) - wrong for name, wrong in zip(places, table.sum(1), strict=True)])
    yield _chart(
        f"Confusion matrix: {method}",
        "heat_map",
        100 * table,
        list(places),
        list(places),
        ("true", "predicted", "% of the true class"),
    )
    if pairs:
        rows = [
            [true, guess, count, f"{100 * count / sizes[true]:.1f}"] for (true, guess), count in pairs.most_common(12)
        ]
        yield Table("Commonest confusions", [["true", "predicted", "times", "% of the class"], *rows])
    worst = {entry["id"]: entry for c in contents for entry in c.get("mistakes", ())}
    entries = sorted(worst.values(), key=lambda entry: -entry["score"])[:24]
    if images:
        yield _gallery(
            "The most confident mistakes",
            entries,
            images,
            lambda image, e: (_thumbnail(image, 150), f"{e['true']} → {e['predicted']}\n{e['id']}"),
        )
    elif entries:
        yield Table(
            "The most confident mistakes",
            [["id", "true", "predicted"], *([e["id"], e["true"], e["predicted"]] for e in entries[:12])],
        )


def _per_class(content: Content) -> Table:
    keys = [key for key, value in next(iter(content["per_class"].values())).items() if isinstance(value, float)]
    rows = [[name, *(f"{100 * facts[key]:.1f}" for key in keys)] for name, facts in content["per_class"].items()]
    return Table("By class (%)", [["", *(key.replace("_", " ") for key in keys)], *rows])


def _recall_precision(title: str, lines: Mapping[str, Content]) -> Pictures:
    points = {name: (facts["recall"], facts["precision"]) for name, facts in lines.items()}
    return _chart(title, "curves", points, xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.02))


def _boxes(method: str, contents: list[Content], images: Images) -> Iterator[Part]:
    from mklseg.reports.pictures import with_boxes

    def draw(image: Image.Image, entry: Content) -> tuple[Image.Image, str]:
        small, found, true = _thumbnail(image, 310), entry["found"], entry["true"]
        boxes = np.reshape([box[2:] for box in found] + true, (-1, 4)) * small.width / image.width
        captions = [f"{label} {score:.2f}" for label, score, *_ in found] + [""] * len(true)
        return with_boxes(small, boxes, captions, [0] * len(found) + [1] * len(true)), entry["id"]

    yield _per_class(contents[0])
    yield _recall_precision(
        f"Precision and recall: {method}, protocol {contents[0]['protocol']}", contents[0]["per_class"]
    )
    yield _gallery("Detections in yellow, the truth in blue", contents[0]["examples"], images, draw)


def _overlays(content: Content, images: Images, coloured: bool) -> Pictures:
    from mklseg.files.segmentations import read_numbers, read_result
    from mklseg.metrics.regions import regions_under
    from mklseg.reports.pictures import region_overlay

    def draw(image: Image.Image, entry: Content) -> tuple[Image.Image, str]:
        if coloured:
            colours, labels = np.unique(read_numbers(Path(entry["path"]), colours=True), return_inverse=True)
            return region_overlay(_thumbnail(image, 310), labels, colours[:, None] >> (16, 8, 0) & 255), entry["id"]
        found = read_result(Path(entry["path"]), image.size[::-1])
        labels = regions_under(found, content["covering_threshold"]) if isinstance(found, np.ndarray) else found[0]
        return region_overlay(_thumbnail(image, 310), np.unique(labels, return_inverse=True)[1]), entry["id"]

    stems = {
        str(Path(name).with_suffix("")): name for name in images
    }  # a folder of results does not know the extensions
    entries = [
        e | {"id": stems.get(str(Path(e["id"]).with_suffix("")))}
        for e in content["examples"]
        if Path(e["path"]).is_file()
    ]
    return _gallery("Overlays", entries, images, draw)


def _regions(method: str, contents: list[Content], images: Images) -> Iterator[Part]:
    yield _recall_precision("Precision and recall of boundaries", {method: contents[0]})
    yield _overlays(contents[0], images, False)


def _pixels(method: str, contents: list[Content], images: Images) -> Iterator[Part]:
    yield _per_class(contents[0])
    yield _overlays(contents[0], images, True)


_DETAILS = {"classes": _classes, "boxes": _boxes, "regions": _regions, "pixels": _pixels}


def _scores(results: Results, images: Images) -> Iterator[Part]:
    summary, methods = results.summary(), results.by_method()
    yield Table("Results", summary.table("@"))
    if any("@" in name for name in methods):
        yield Table("Each channel alone", summary.grid())
    if len(results.scores) > len(methods):
        factor = 100 if summary.metric in RATES else 1
        values = {
            name: [factor * value for value in facts["values"].values()] for name, facts in summary.methods.items()
        }
        yield _chart("Split by split", "strips", values, heading(summary.metric))
    shared = [
        key for key in METRICS if all(isinstance(content.get(key), int | float) for content in results.scores.values())
    ]
    if len(shared) > 2:
        rows = [
            [heading(key), *(figure(facts, key) for facts in results.summary(key).methods.values())] for key in shared
        ]
        yield Table("All figures", [["", *methods], *rows])
    method = "default" if "default" in methods else next(iter(methods))
    contents = list(methods[method].values())
    if contents[0].get("kind") in _DETAILS:
        yield from _DETAILS[contents[0]["kind"]](method, contents, images)


def _models(results: Results) -> Iterator[Part]:
    means, by_problem = dict(list(results.mean_weights().items())[:40]), dict[str, list[list[float]]]()
    problems = [(Path(name), problem) for name, model in results.models.items() for problem in model["problems"]]
    shared = all(len(model["problems"]) == 1 for model in results.models.values())
    for path, problem in problems:
        name = f"{path.parent.name}/{path.stem}" if shared else problem["name"]
        by_problem.setdefault(name, []).append([problem["weights"].get(kernel, 0) for kernel in means])
    yield Table(
        "Mean kernel weights", [["kernel", "weight"], *([name, f"{weight:.3f}"] for name, weight in means.items())]
    )
    values, labels = (
        np.array([np.mean(rows, 0) for rows in by_problem.values()]),
        ("all classes of" if shared else "class", "kernel", "weight"),
    )
    yield _chart("Weights by class and kernel", "heat_map", values, list(by_problem), list(means), labels)
    facts = [
        len(problems),
        sum(p["converged"] for _, p in problems),
        max(p["iterations"] for _, p in problems),
        f"{max(p['gap'] for _, p in problems):.2g}",
    ]
    yield Table("The solver", [["problems", "converged", "most steps on the weights", "largest gap"], facts])
    histories = {
        f"{path.parent.name} {p['name']}": np.array(p["history"]) for path, p in problems[:200] if len(p["history"]) > 2
    }
    lines = {
        name: (range(len(h) - 1), np.maximum((h[:-1] - h.min()) / (abs(h.min()) + 1e-12), 1e-8))
        for name, h in histories.items()
    }
    if lines:
        yield _chart(
            "Convergence", "curves", lines, xlabel="step", ylabel="objective above its best, relative", yscale="log"
        )


def report(results: Results, images: Images) -> Iterator[Part]:
    """`images` are paths by id, for thumbnails and overlays."""
    yield from (Table(Path(name).stem, content["table"]) for name, content in results.tables.items())
    for kind in dict.fromkeys(content.get("kind") for content in results.scores.values()):
        yield from _scores(
            replace(results, scores={n: c for n, c in results.scores.items() if c.get("kind") == kind}), images
        )
    if results.models:
        yield from _models(results)

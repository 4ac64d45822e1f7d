"""the default `train-mkl` on other problems, beside the average and the kernel that tests best on its own."""

from collections import Counter
from collections.abc import Iterator

from benchmarks.common import Bench
from benchmarks.figures import Figure, rate
from mklseg.files.images.finding import find_images


def _compare(bench: Bench, name: str, source: str, labels: str, train: str) -> Figure:
    bench(f"split {labels} --train {train} --repeats 5 -o {name}-{train}")
    methods = {"default": "", "average": "--combine average"}
    methods |= {c: f"--channels {c} --combine average" for c in bench.json(f"inspect {source}")["channels"]}
    rates = {m: [bench.score(source, f"{name}-{train}/0{k}", o) for k in range(1, 6)] for m, o in methods.items()}
    best = max(list(rates)[2:], key=lambda channel: sum(rates[channel]))
    average, single = (20 * sum(rates[method]) for method in ("average", best))
    beside = f"average {average:.2f}%; best single kernel {single:.2f}%"
    return rate(f"{name}, `--train {train}`, 5 splits", rates["default"], max(average, single) - 0.5, beside)


def run(bench: Bench) -> Iterator[Figure]:
    views, images = sorted((bench.data / "mfeat").glob("*.csv")), bench.data / "msrc21/images"
    bench.once("mfeat.npz", "features --label-column -1", *views)
    bench.once("mfeat.tsv", "labels --label-column -1", views[0])
    yield from (_compare(bench, "mfeat", "mfeat.npz", "mfeat.tsv", train) for train in ("15", "0.5"))
    scenes = {name: name.split("_")[0] for name in find_images(str(images))}
    sizes = Counter(scenes.values())
    rows = "".join(f"{name}\t{scene}\n" for name, scene in scenes.items() if sizes[scene] > 1)
    (bench.work / "scenes.tsv").write_text("id\tlabel\n" + rows)
    bench.once("scenes.npz", f"kernels {bench.once('scene-features.npz', 'features', images)}")
    yield _compare(bench, "msrc21-scenes", "scenes.npz", "scenes.tsv", "0.5")

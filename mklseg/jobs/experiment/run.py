"""Lays an experiment out as parts, and makes them: all in turn, or one task of one step for a scheduler."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mklseg.features.networks.memo import remembering
from mklseg.files.streams import write_text
from mklseg.files.tables.labels import Labels, read_labels
from mklseg.jobs.experiment import results
from mklseg.jobs.experiment.data import Inputs, read_dataset, without
from mklseg.jobs.experiment.learners import Describing, learner_for
from mklseg.jobs.experiment.methods import Method, chosen_methods, main_method
from mklseg.jobs.experiment.protocol import Protocol, Round, design
from mklseg.jobs.experiment.workspace import Part, Workspace, key_of
from mklseg.jobs.inspect import inspect_file
from mklseg.jobs.labels import with_copies
from mklseg.reports.evaluation import METRICS
from mklseg.reports.runs import Entry
from mklseg.reports.text import to_json
from mklseg.support.errors import OptionError, about, unknown
from mklseg.support.messages import note, quiet

STEPS = ("features", "all-features", "kernels", "all-kernels", "split", "report")  # each waits for those before it

_GROUPED = "splits/all.tsv"


@dataclass(frozen=True)
class Request:
    """An experiment. `methods` are names of methods, of lists of them or of TOML files.

    `options` gives the default method's further options, for the name of the command that trains it.
    `command` is what the report says made it.
    """

    inputs: Inputs
    folder: str
    protocol: Protocol = field(default_factory=Protocol)
    describing: Describing = field(default_factory=Describing)
    methods: Sequence[str] = ()
    options: Callable[[str], Mapping[str, Any]] = lambda trainer: {}
    command: str = ""


class Experiment:
    """Checks a request and draws its splits. Nothing slow happens until it is run."""

    def __init__(self, request: Request) -> None:
        self._request = request
        inputs = request.inputs
        files = [inputs.labels, inputs.only, inputs.classes, inputs.masks, request.describing.config]
        self._workspace = Workspace(request.folder, files)
        self._dataset = read_dataset(inputs, request.describing.config)
        self._learner = learner_for(self._dataset, request.describing, self._workspace)
        given = request.options(self._learner.trainer)
        methods = chosen_methods(request.methods, self._learner.catalogue, given, self._learner.check)
        self._main = main_method(methods)
        self._workspace.check_free([results.MODEL, *results.ALWAYS])

        self._labels = self._grouped_labels()
        self._design = design(self._dataset, self._labels, request.protocol)
        self._methods = [method for method in methods if self._is_worth_running(method)]
        self._causes = {method.name: self._learner.causes(method) for method in self._methods}
        self._trials = [self._split_parts(split) for split in self._design.rounds]
        model = self._model_part()
        self._conclusion = [model, self._results_part(model)]

    def _grouped_labels(self) -> Labels:
        """The labels with each set of copies in one group. Finding copies decodes all images, so it is done once."""
        labels = self._dataset.labels

        def make(staging: Path) -> None:
            write_text(str(staging / _GROUPED), with_copies(labels, self._request.inputs.images).text())

        key = key_of(labels.columns, labels.grouping, self._dataset.image_set.hashes)
        self._workspace.make([Part([_GROUPED], key, make)])
        return replace(labels, columns=read_labels(self._workspace.path(_GROUPED)).columns)

    def _is_worth_running(self, method: Method) -> bool:
        rows = len(self._design.rounds[-1].train)
        if method.from_list and method != self._main and self._learner.is_slow(method, rows):
            note(f"left out {method.name}, which is slow on {rows:,} images; add it with --methods")
            return False
        return True

    def _key(self, method: Method, needs: Sequence[Part], *rows: Labels) -> str:
        images = self._dataset.image_set
        contents = [(labels.columns, [images.hashes[name] for name in labels.ids]) for labels in rows]
        causes = self._causes[method.name]
        return key_of(causes, [part.key for part in needs], contents, images.rendering, self._labels.grouping)

    def _split_parts(self, split: Round) -> list[Part]:
        """A split's lists, and each method's trial on them."""
        lists = {f"splits/{split.name}/train.tsv": split.train, f"splits/{split.name}/test.tsv": split.test}

        def make(staging: Path) -> None:
            for name, labels in lists.items():
                write_text(str(staging / name), labels.text())

        listed = Part(list(lists), key_of(split.train.columns, split.test.columns), make)
        return [listed, *(self._trial_part(split, listed, method) for method in self._methods)]

    def _entry(self, split: Round, method: Method) -> Entry:
        stem = f"{split.name}/{method.name}"
        is_described = method == self._main and split.size == self._design.rounds[-1].size
        return Entry(method.name, split.name, split.size, f"{stem}.json", f"{stem}.weights" if is_described else None)

    def _trial_part(self, split: Round, listed: Part, method: Method) -> Part:
        entry = self._entry(split, method)
        predictions = f"{split.name}/{method.name}.tsv"
        train, test = map(self._workspace.path, listed.files)

        def make(staging: Path) -> None:
            model = str(staging / results.MODEL)
            with quiet(), about(f"split {split.name}, method {method.name!r}"):
                self._learner.train(method, split, train, model)
                evaluation = self._learner.test(method, split, test, model, staging / predictions)
            evaluation = replace(evaluation, training_rows=len(set(split.train.ids)))
            write_text(str(staging / entry.scores), to_json(evaluation.as_json()))
            if entry.weights:
                write_text(str(staging / entry.weights), to_json(inspect_file(model).facts))
            score = METRICS[evaluation.metric].text(evaluation.headline)
            place = self._design.rounds.index(split) + 1
            note(f"split {place} of {len(self._design.rounds)}, {method.name}: {score}")

        needs = self._learner.needs(method, split)
        files = [name for name in (entry.scores, entry.weights) if name]
        if self._learner.keeps_predictions:
            files.append(predictions)
        return Part(files, self._key(method, needs, split.train, split.test), make, [listed, *needs])

    def _model_part(self) -> Part:
        labels = without(self._labels, "part")

        def make(staging: Path) -> None:
            note(f"training the final model on all {len(self._dataset.image_set.ids)} images")
            everything = str(staging / "all.tsv")
            write_text(everything, labels.text())
            with quiet():
                self._learner.train(self._main, None, everything, str(staging / results.MODEL))

        needs = self._learner.needs(self._main, None)
        return Part([results.MODEL], self._key(self._main, needs, labels), make, needs)

    def _results_part(self, model: Part) -> Part:
        entries = [self._entry(split, method) for split in self._design.rounds for method in self._methods]
        context = results.Context(self._dataset, self._design, self._request.describing.config, self._request.command)

        def make(staging: Path) -> None:
            results.write_results(self._workspace.folder, entries, context, staging)

        needs = [*(part for parts in self._trials for part in parts), model]
        key = key_of([part.key for part in needs], entries, self._design.words)
        files = results.files(self._dataset)
        return Part(files, key, make, needs, uses_up=[] if results.SUSPECTS in files else [results.SUSPECTS])

    def _tasks(self) -> dict[str, Sequence[Sequence[Part]]]:
        """Each step's tasks, which may run side by side."""
        tasks: dict[str, Sequence[Sequence[Part]]] = dict.fromkeys(STEPS, ())
        tasks |= {step: [[part] for part in parts] for step, parts in self._learner.shared_steps().items()}
        return tasks | {"split": self._trials, "report": [self._conclusion]}

    def _everything(self) -> list[Part]:
        return [*(part for parts in self._trials for part in parts), *self._conclusion]

    def _missing(self) -> set[Part]:
        return set(self._workspace.missing(self._everything()))

    def pending(self) -> dict[str, list[int]]:
        """The tasks of each step that are still to do, counted from 1. Their files' names are checked now."""
        missing = self._missing()
        self._workspace.check_free(sorted(name for part in missing for name in part.files))
        return {
            step: [number for number, parts in enumerate(tasks, 1) if missing.intersection(parts)]
            for step, tasks in self._tasks().items()
        }

    def run_task(self, step: str, number: int) -> None:
        """Do one task, unless it is done or this experiment has no need of it."""
        if step not in STEPS:
            raise OptionError(f"--step: {unknown('step', step, STEPS)}")
        for parts in self._tasks()[step][number - 1 : number]:
            if self._missing().intersection(parts):
                self._workspace.make(parts)

    def run(self) -> str:
        """Do all that is missing. Returns the text that gives the estimate, and says what to do next."""
        note(f"{results.data_words(self._dataset)}; {self._design.words}")
        with remembering():
            self._workspace.make(self._everything())
        self._workspace.sweep()
        return results.closing_text(self._workspace.folder, self._learner.usage)

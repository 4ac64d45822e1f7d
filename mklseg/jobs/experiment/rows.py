"""Experiments on classes, several labels or values: one answer for each image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mklseg.features.extractor import Extractor
from mklseg.files.channel_recipes import recipes_of
from mklseg.files.config import read_config
from mklseg.files.describing import Describer, for_images
from mklseg.jobs.evaluate.classes import evaluate_classes
from mklseg.jobs.evaluate.common import Scoring
from mklseg.jobs.evaluate.values import evaluate_values
from mklseg.jobs.experiment.channels import Channels, channel_parts, subset
from mklseg.jobs.experiment.data import Dataset
from mklseg.jobs.experiment.learners import Describing, Learner, config_key
from mklseg.jobs.experiment.methods import DEFAULT, Method
from mklseg.jobs.experiment.protocol import Round
from mklseg.jobs.experiment.workspace import Part, Workspace
from mklseg.jobs.predict import Reading, write_predictions
from mklseg.jobs.train import TrainingFiles, train_model
from mklseg.kernels.forms import Form
from mklseg.learning.options import Options, training_options
from mklseg.learning.weighting import Probe
from mklseg.reports.evaluation import Evaluation
from mklseg.support import settings
from mklseg.support.errors import OptionError, unknown
from mklseg.support.lazy import cached_property

# Of a config's [train], what concerns the data rather than the method, and so holds for the baselines too.
_SHARED = ("class_weight", "epsilon", "folds", "landmarks", "normalize", "seed")
_MOST_EXACT = 12_000  # images; beyond that, matrices of all pairs take tens of gigabytes
_LANDMARKS = 4000
_MOST_PROBED = 2000  # training rows; the probe's cost grows as their cube
_TASKS = {"classify": ("classify", "ordinal"), "multilabel": ("multilabel",), "regress": ("regress",)}


@dataclass(frozen=True)
class _Training:
    """A method as `train-mkl` takes it: its `flags`, the `options` that they give, and `files` without names."""

    flags: dict[str, Any]
    options: Options
    files: TrainingFiles

    @property
    def needs_features(self) -> bool:
        """Whether the shared kernels will not do."""
        has_own_kernels = bool(self.files.form or read_config(self.files.config).tables.keys() - {"train"})
        works_on_features = self.options.weighting.combination.needs == "features"
        return has_own_kernels or works_on_features or bool(self.options.solver.landmarks)


class RowLearner(Learner):
    """Features and kernels are made once, and `train-mkl` takes each split's rows from them."""

    catalogue = "rows"
    trainer = "train-mkl"
    usage = "mklseg classify NEW-IMAGES/ --model {model}"

    def __init__(self, dataset: Dataset, describing: Describing, workspace: Workspace) -> None:
        super().__init__(dataset, describing, workspace)
        self._config = read_config(describing.config)
        self._is_large = len(self.image_set.ids) > _MOST_EXACT
        self._parts: dict[str, Channels] = {}

    @cached_property
    def _config_key(self) -> str:
        return config_key(self.describing.config)

    def _training(self, method: Method) -> _Training:
        given = dict(method.options)
        config = given.pop("config", None)
        channels = given.pop("channels", ())
        form = {key: given.pop(key) for key in settings.names(Form) if key in given}
        settings.build(Form, form)
        configured = self._config.tables.get("train", {})
        if method.name.partition("@")[0] != DEFAULT:
            configured = {key: value for key, value in configured.items() if key in _SHARED}
        own = read_config(config).tables.get("train", {})
        flags = {"task": self.dataset.task, **configured, **own, **given}
        target = "value" if self.dataset.task == "regress" else "label"
        names = [channels] if isinstance(channels, str) else channels
        files = TrainingFiles((), None, None, config, names, form=form, target=target)
        files = replace(files, grouping=self.dataset.inputs.grouping)
        return _Training(flags, training_options(**flags), files)

    def check(self, method: Method) -> None:
        training = self._training(method)
        task = training.options.loss.task
        if task not in _TASKS[self.dataset.task]:
            raise OptionError(f"has the task {task}, but the labels ask to {self.dataset.task}; see --task")
        weighting = training.options.weighting
        needs_landmarks = self._is_large or training.options.solver.landmarks
        if needs_landmarks and (isinstance(weighting, Probe) or not weighting.is_one_kernel):
            raise OptionError(f"cannot be fitted on landmarks, as a set of over {_MOST_EXACT:,} images is")
        describer = for_images(Describer(self._config, Extractor(recipes_of(self._config))), self.image_set)
        for name in training.files.channels:
            if name not in describer.channels:
                raise OptionError(unknown("channel", name, describer.channels))

    def is_slow(self, method: Method, training_rows: int) -> bool:
        return training_rows > _MOST_PROBED and isinstance(self._training(method).options.weighting, Probe)

    def causes(self, method: Method) -> Any:
        training = self._training(method)
        files = training.files
        flags = {key: value.tolist() if hasattr(value, "tolist") else value for key, value in training.flags.items()}
        return [flags, files.channels, files.form, read_config(files.config).tables]

    def _channels(self, split: Round | None) -> Channels:
        """A split has channels of its own only if it learns vocabularies."""
        describing = self.describing
        folder = split.name if split and describing.fit_vocabularies else ""
        if folder not in self._parts:
            images = self.image_set
            fit_on = images.ids if describing.fit_vocabularies else []
            if split and folder:
                fit_on = sorted(set(split.train.ids))
                images = subset(images, sorted({*split.train.ids, *split.test.ids}))
            shards = 1 if fit_on else describing.shards
            self._parts[folder] = channel_parts(
                self.workspace, images, describing.config, self._config_key, shards, fit_on, folder
            )
        return self._parts[folder]

    def needs(self, method: Method, split: Round | None) -> Sequence[Part]:
        channels = self._channels(split)
        if self._training(method).needs_features or self._is_large:
            return [channels.features]
        return [channels.kernels] if split else [channels.kernels, channels.features]

    def shared_steps(self) -> dict[str, Sequence[Part]]:
        channels = self._channels(None)
        if self.describing.fit_vocabularies:
            return {}
        steps: dict[str, Sequence[Part]] = {"all-features": [channels.features], "all-kernels": [channels.kernels]}
        if self.describing.shards > 1:
            steps |= {"features": channels.features.needs, "kernels": channels.kernels.needs}
        return steps

    def _archives(self, method: Method, split: Round | None) -> list[str]:
        return [self.workspace.path(part.files[0]) for part in self.needs(method, split)]

    def train(self, method: Method, split: Round | None, labels: str, model: str) -> None:
        training = self._training(method)
        source, *features = self._archives(method, split)
        flags = training.flags
        if split is None and training.options.loss.has_probabilities:
            flags = {**flags, "calibrate": True}
        if len(split.train.ids if split else self.image_set.ids) > _MOST_EXACT:
            flags = {"landmarks": _LANDMARKS, **flags}
        files = replace(training.files, inputs=[source], labels=labels, features=features[0] if features else None)
        train_model(files, model, flags)

    def test(self, method: Method, split: Round, truth: str, model: str, predictions: Path) -> Evaluation:
        write_predictions(self._archives(method, split), model, str(predictions), Reading(only=truth))
        evaluate = evaluate_values if self.dataset.task == "regress" else evaluate_classes
        return evaluate(Scoring(str(predictions), truth))

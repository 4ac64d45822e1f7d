"""What an experiment needs from each kind of learning, and the table of kinds.

To add a kind, subclass `Learner`, list its methods in `configs/methods`, and name it in `_LEARNERS`.
"""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from mklseg.files.channel_recipes import spelled_out
from mklseg.files.config import config_path, read_config
from mklseg.jobs.experiment.data import BOXES, MASKS, ROW_TASKS, Dataset
from mklseg.jobs.experiment.methods import Method
from mklseg.jobs.experiment.protocol import Round
from mklseg.jobs.experiment.workspace import Part, Workspace, key_of
from mklseg.reports.evaluation import Evaluation
from mklseg.support.errors import DataError
from mklseg.support.hashes import digest

_HAND_MADE = ("default", "fast")
_LEARNERS = {
    **dict.fromkeys(ROW_TASKS, ("rows", "RowLearner")),
    BOXES: ("boxes", "BoxLearner"),
    MASKS: ("masks", "MaskLearner"),
}


@dataclass(frozen=True)
class Describing:
    """How images are described: by which `config`, and in how many `shards`.

    With `fit_vocabularies`, each split learns its own from its training images.
    """

    config: str = "pretrained"
    shards: int = 1
    fit_vocabularies: bool = False


def config_key(name: str) -> str:
    """A hash of how a config describes images. Any network is fetched now, so that its weights count."""
    if Path(name).suffix == ".npz":
        return digest(Path(config_path(name)).read_bytes())
    config = read_config(name)
    try:
        return key_of(spelled_out(config).tables)
    except DataError as error:
        raise DataError(f"{error}; or give -c default, which uses no network") from None


class Learner(ABC):
    """Trains and tests through the jobs of the plain commands, so that it gives their results.

    A `split` is None for the final model. `labels` and `truth` name label files.
    """

    catalogue: ClassVar[str]  # its file of methods
    trainer: ClassVar[str]  # the command whose options the methods are
    usage: ClassVar[str]  # the command that applies a {model} to new images
    keeps_predictions: ClassVar[bool] = True

    def __init__(self, dataset: Dataset, describing: Describing, workspace: Workspace) -> None:
        self.dataset = dataset
        self.describing = describing
        self.workspace = workspace
        self.image_set = dataset.image_set

    def own_config(self, method: Method, hand_made: str) -> str:
        """The method's config, or else the experiment's. Those for whole images stand for the `hand_made` one."""
        config = self.describing.config
        return str(method.options.get("config", hand_made if config in _HAND_MADE else config))

    @abstractmethod
    def check(self, method: Method) -> None:
        """Raise an OptionError if the method cannot be used here."""

    @abstractmethod
    def causes(self, method: Method) -> Any:
        """All that decides the method's results, besides the images and the label files."""

    def is_slow(self, method: Method, training_rows: int) -> bool:
        """Whether the method would take most of the experiment's time, so that it runs only if it is named."""
        return False

    def needs(self, method: Method, split: Round | None) -> Sequence[Part]:
        """The parts that training needs."""
        return ()

    def shared_steps(self) -> dict[str, Sequence[Part]]:
        """The parts that all splits share, by the step that makes them."""
        return {}

    @abstractmethod
    def train(self, method: Method, split: Round | None, labels: str, model: str) -> None:
        """Write a `model`. The final one works on new images."""

    @abstractmethod
    def test(self, method: Method, split: Round, truth: str, model: str, predictions: Path) -> Evaluation:
        """Write the table of `predictions`, and score it. Other files may go beside it, and are not kept."""


def learner_for(dataset: Dataset, describing: Describing, workspace: Workspace) -> Learner:
    """The learner of the dataset's task. Only its own modules are imported."""
    module, name = _LEARNERS[dataset.task]
    return getattr(importlib.import_module(f"{__package__}.{module}"), name)(dataset, describing, workspace)

"""Experiments on masks."""

from functools import cached_property
from pathlib import Path
from typing import Any

from mklseg.files.streams import write_text
from mklseg.jobs.evaluate.common import Scoring
from mklseg.jobs.evaluate.pixels import evaluate_pixels
from mklseg.jobs.experiment.learners import Learner, config_key
from mklseg.jobs.experiment.methods import Method
from mklseg.jobs.experiment.protocol import Round
from mklseg.jobs.segment.batch import Selection
from mklseg.jobs.segment.label import label_images
from mklseg.jobs.segment.train import Sources, train
from mklseg.reports.evaluation import Evaluation
from mklseg.support import settings
from mklseg.support.hashes import digest


class MaskLearner(Learner):
    """Each split trains a pixel labeller of its own, with the classes of all the masks."""

    catalogue = "masks"
    trainer = "segment train"
    usage = "mklseg segment run NEW-IMAGES/ --model {model} -o NEW-MASKS/"
    keeps_predictions = False

    def _config(self, method: Method) -> str:
        config = str(method.options.get("config", self.describing.config))
        return "parse" if config == "default" else config

    def check(self, method: Method) -> None:
        settings.check_keys(method.options, ["config"])

    @cached_property
    def _contents(self) -> list[str]:
        """The hashes of the masks, and of their list of classes."""
        assert self.dataset.masks is not None
        class_list = self.dataset.inputs.classes
        paths = [*self.dataset.masks.paths, *([Path(class_list)] if class_list else [])]
        return [digest(path.read_bytes()) for path in paths]

    def causes(self, method: Method) -> Any:
        return [config_key(self._config(method)), self._contents]

    def train(self, method: Method, split: Round | None, labels: str, model: str) -> None:
        inputs = self.dataset.inputs
        sources = Sources(inputs.images, inputs.masks or "", inputs.classes, labels, rendering=self.image_set.rendering)
        train(sources, model, self._config(method))

    def test(self, method: Method, split: Round, truth: str, model: str, predictions: Path) -> Evaluation:
        inputs = self.dataset.inputs
        listing = label_images(Selection(inputs.images, truth), model, str(predictions.with_suffix("")))
        write_text(str(predictions), listing)
        return evaluate_pixels(Scoring(str(predictions), inputs.masks or "", truth))

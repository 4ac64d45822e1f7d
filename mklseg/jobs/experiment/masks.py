"""Experiments on masks."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mklseg.files.masks.classes import Classes
from mklseg.files.streams import write_text
from mklseg.jobs.evaluate.common import Scoring
from mklseg.jobs.evaluate.pixels import evaluate_pixels
from mklseg.jobs.experiment.learners import Learner, config_key
from mklseg.jobs.experiment.methods import Method
from mklseg.jobs.experiment.protocol import Round
from mklseg.jobs.segment.batch import Selection
from mklseg.jobs.segment.label import label_images
from mklseg.jobs.segment.train import USUAL_CONFIG, Sources, train
from mklseg.recognition.pixels.methods import METHODS
from mklseg.reports.evaluation import Evaluation
from mklseg.support import settings
from mklseg.support.errors import lookup
from mklseg.support.hashes import digest
from mklseg.support.lazy import cached_property
from mklseg.support.threads import each


def _method_name(method: Method) -> str:
    return str(method.options.get("method", "pixels"))


class MaskLearner(Learner):
    """Each split trains a pixel labeller of its own, with the classes of all the masks."""

    catalogue = "masks"
    trainer = "segment train"
    usage = "mklseg segment run NEW-IMAGES/ --model {model} -o NEW-MASKS/"
    keeps_predictions = False

    def _config(self, method: Method) -> str:
        return self.own_config(method, USUAL_CONFIG)

    def check(self, method: Method) -> None:
        settings.check_keys(method.options, ["config", "method"])
        lookup(METHODS, _method_name(method), "method")

    @cached_property
    def _classes(self) -> Classes:
        """The classes of all the masks, once it is sure that every mask can be read as those."""
        masks = self.dataset.masks
        assert masks is not None
        classes = masks.classes(self.dataset.inputs.classes)
        read = masks.reader(classes)
        each(lambda name: read(name, self.image_set.sizes[name]).size, masks.ids)
        return classes

    @cached_property
    def _contents(self) -> list[str]:
        """The hashes of the masks' files."""
        assert self.dataset.masks is not None
        return each(lambda path: digest(path.read_bytes()), self.dataset.masks.paths)

    def causes(self, method: Method) -> Any:
        return [_method_name(method), config_key(self._config(method)), self._contents, self._classes.to_json()]

    def train(self, method: Method, split: Round | None, labels: str, model: str) -> None:
        inputs = self.dataset.inputs
        sources = Sources(inputs.images, inputs.masks or "", self._classes, labels, grouping=inputs.grouping)
        sources = replace(sources, rendering=self.image_set.rendering)
        train(sources, model, self._config(method), method=_method_name(method))

    def test(self, method: Method, split: Round, truth: str, model: str, predictions: Path) -> Evaluation:
        inputs = self.dataset.inputs
        listing = label_images(Selection(inputs.images, truth), model, str(predictions.with_suffix("")))
        write_text(str(predictions), listing)
        return evaluate_pixels(Scoring(str(predictions), inputs.masks or "", truth))

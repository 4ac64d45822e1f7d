"""Experiments on boxes."""

from pathlib import Path
from typing import Any

from mklseg.jobs.detect import run, train
from mklseg.jobs.evaluate.boxes import evaluate_boxes
from mklseg.jobs.evaluate.common import Scoring
from mklseg.jobs.experiment.learners import Learner, config_key
from mklseg.jobs.experiment.methods import Method
from mklseg.jobs.experiment.protocol import Round
from mklseg.recognition.methods import method_name
from mklseg.recognition.stages import Plan
from mklseg.reports.evaluation import Evaluation
from mklseg.support import settings

_OPTIONS = ["config", "method", "rescore", "C", "min_size"]


class BoxLearner(Learner):
    """Each split trains a detector of its own, since a detector chooses its scale and its maps by its boxes."""

    catalogue = "boxes"
    trainer = "detect train"
    usage = "mklseg detect run NEW-IMAGES/ --model {model}"

    def _config(self, method: Method) -> str:
        return self.own_config(method, train.USUAL_CONFIG)

    def check(self, method: Method) -> None:
        settings.check_keys(method.options, _OPTIONS)
        method_name(settings.build(Plan, method.options))

    def causes(self, method: Method) -> Any:
        return [method.options, config_key(self._config(method))]

    def train(self, method: Method, split: Round | None, labels: str, model: str) -> None:
        inputs = self.dataset.inputs
        sources = train.Sources(inputs.images, labels, rendering=self.image_set.rendering, grouping=inputs.grouping)
        train.train(sources, settings.build(Plan, method.options), model, self._config(method))

    def test(self, method: Method, split: Round, truth: str, model: str, predictions: Path) -> Evaluation:
        run.run(model, run.Selection(self.dataset.inputs.images, truth), run.Search(), run.Outputs(str(predictions)))
        return evaluate_boxes(Scoring(str(predictions), truth))

import pytest

from mklseg.learning.options import FLAGS, Options, training_options
from mklseg.support.compatibility import as_parameters
from mklseg.support.errors import OptionError


def test_a_default_is_as_if_not_given():
    assert training_options(weights="shared", multiclass="one-vs-all", nu=0.1, terms=2, seed=0) == Options()


@pytest.mark.parametrize(
    ("flags", "penalty"),
    [({"sigma": 1}, "l1"), ({"p": 3}, "lp"), ({"ratio": 0.5}, "elastic-net"), ({"negative": True}, "gaussian")],
)
def test_an_option_implies_its_penalty(flags, penalty):
    options = training_options(**flags)
    assert options.flags()["combine"] == "sum"
    assert options.flags()["penalty"] == penalty
    assert training_options(**options.flags()) == options


def test_the_command_has_a_flag_for_every_option():
    from mklseg.cli.train_mkl import command

    assert set(FLAGS) <= {parameter.name for parameter in command.params}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"combine": "average", "sigma": 1}, "--sigma does not go with --combine average"),
        ({"penalty": "l1", "p": 2}, "-p does not go with --penalty l1"),
        ({"task": "regress", "class_weight": "balanced"}, "--class-weight does not go with --task regress"),
        ({"epsilon": 0.1}, "--epsilon does not go with --task classify"),
        ({"task": "novelty", "combine": "single"}, "needs a target"),
        ({"machine": "ridge", "penalty": "l1"}, "--machine ridge"),
        ({"shard": (1, 2)}, "fixed settings"),
        ({"gama": 1}, "unknown key"),
    ],
)
def test_options_that_clash_are_named(flags, message):
    with pytest.raises(OptionError, match=message):
        training_options(**flags)
    with as_parameters(), pytest.raises(OptionError) as caught:
        training_options(**flags)
    assert "--" not in str(caught.value) or "shard" in flags


@pytest.mark.parametrize(
    ("flags", "holds_out"),
    [
        ({"penalty": "l1", "C": 10}, False),
        ({"penalty": "l1"}, True),
        ({"penalty": "l1", "C": 10, "calibrate": True}, True),
        ({"penalty": "l1", "C": 10, "landmarks": 100}, True),
        ({"combine": "tuned-sum", "C": 10}, True),
        ({"combine": "boost", "C": 10}, True),
        ({}, True),
    ],
)
def test_copies_are_grouped_wherever_rows_are_held_out(flags, holds_out):
    assert training_options(**flags).may_hold_out == holds_out

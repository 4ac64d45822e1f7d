"""The ways to train a detector, by name."""

from typing import Any

from mklseg.recognition.constellation.training import CONSTELLATION
from mklseg.recognition.dense.training import DENSE
from mklseg.recognition.families.training import MULTIPLICATIVE
from mklseg.recognition.regions.training import REGIONS
from mklseg.recognition.stages import Plan
from mklseg.recognition.windows.matching import INTERSECTION
from mklseg.recognition.windows.training import BINARY, STRUCTURED
from mklseg.support.compatibility import changed_fields, option, refuse_others
from mklseg.support.errors import lookup

_EVERY_METHOD_TAKES = ("method", "seed", "rescore")

METHODS = {
    "dense": DENSE,
    "structured": STRUCTURED,
    "binary": BINARY,
    "intersection": INTERSECTION,
    "regions": REGIONS,
    "multiplicative": MULTIPLICATIVE,
    "constellation": CONSTELLATION,
}


def method_name(plan: Plan, **others: Any) -> str:
    """The key of `METHODS` to use, once it is sure that the plan, and any `others` that are set, go with it."""
    only_structured = {"rescore", *STRUCTURED.takes} - set(DENSE.takes)
    name = plan.method or ("dense" if only_structured.isdisjoint(changed_fields(plan)) else "structured")
    method = lookup(METHODS, name, "method")
    given = changed_fields(plan) + [key for key, value in others.items() if value]
    refuse_others(given, (*method.takes, *_EVERY_METHOD_TAKES), option("method", name))
    return name

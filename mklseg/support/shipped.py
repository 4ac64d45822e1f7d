"""Where the configs, vocabularies and models that come with mklseg lie."""

from importlib import resources
from pathlib import Path

SHIPPED = Path(str(resources.files("mklseg.configs")))

"""`python -m mklseg`."""

from mklseg.cli import run

run()

"""`python -m mklseg`."""

from mklseg.cli import main

main(prog_name="mklseg")

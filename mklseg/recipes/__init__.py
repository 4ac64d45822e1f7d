"""Small programs behind the Makefile targets; each runs as `python -m mklseg.recipes.NAME`."""

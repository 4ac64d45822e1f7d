"""The built-in configs and their vocabularies, installed as `mklseg.configs`."""

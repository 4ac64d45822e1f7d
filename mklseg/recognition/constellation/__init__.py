"""Constellations of parts."""

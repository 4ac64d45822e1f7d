"""Boxes and outlines in our own format and in other tools'."""

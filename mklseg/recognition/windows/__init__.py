"""Detectors that score windows on a grid of cells."""

"""Clustering, spectral methods, contours, hierarchies and fitting."""

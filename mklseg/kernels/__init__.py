"""Distances and kernel forms."""

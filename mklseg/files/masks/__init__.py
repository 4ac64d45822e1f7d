"""Masks of classes and of objects, read by what their values mean."""

"""Finds and decodes images."""

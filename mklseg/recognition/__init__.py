"""Detectors, and recognition with regions."""

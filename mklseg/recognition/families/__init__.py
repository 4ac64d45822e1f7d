"""Families of detectors from multiplicative kernels."""

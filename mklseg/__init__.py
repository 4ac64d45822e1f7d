"""Multiple kernel learning, segmentation and detection for image experiments."""

__all__ = ["MKLClassifier", "MKLNoveltyDetector", "MKLRegressor"]


def __getattr__(name: str) -> type:
    """The estimators load on first use, because scikit-learn is slow to import."""
    if name not in __all__:
        raise AttributeError(f"module 'mklseg' has no attribute {name!r}")
    from mklseg import estimators

    return getattr(estimators, name)

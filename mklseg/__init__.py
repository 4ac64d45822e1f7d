"""Multiple kernel learning for image experiments."""

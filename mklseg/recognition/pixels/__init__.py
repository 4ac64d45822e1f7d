"""Labels every pixel."""

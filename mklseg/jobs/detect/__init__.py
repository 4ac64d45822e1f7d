"""What the `detect` commands do."""

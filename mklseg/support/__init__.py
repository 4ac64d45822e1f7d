"""Errors, threads, memory, compiled loops and box arithmetic."""

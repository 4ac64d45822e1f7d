"""Scores predictions, a module for each kind: `evaluate_…` takes files, and `score_…` predictions in memory."""

"""Scores on public data sets, beside papers and peers."""

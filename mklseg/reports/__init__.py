"""Statistics over splits, figures and pages."""

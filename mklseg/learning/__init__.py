"""The SVM dual, losses, kernel combinations, penalties and model selection."""

"""Model selection: folds, leave-one-out and calibration."""

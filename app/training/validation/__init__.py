"""Validation of a training run: score weights, calibration and the report, from a holdout."""

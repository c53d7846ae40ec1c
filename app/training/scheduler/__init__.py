"""Retraining: when a run is due, the process that executes it, and publishing its model."""

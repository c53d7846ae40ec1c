"""Optimizers for a few parameters: bounded minimization and grid search."""

"""Baseline recommenders, for training, `cimf evaluate` and the benchmarks."""

"""Train and test splits and their replay, for training, `cimf evaluate` and the benchmarks."""

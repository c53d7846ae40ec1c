"""Training: the fit pipeline, hyperparameter tuning, validation and the scheduler of runs."""

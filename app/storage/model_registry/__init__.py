"""Training runs, the training lease and the published models."""

"""Live interaction counts for each item, read from the store and not from a model."""

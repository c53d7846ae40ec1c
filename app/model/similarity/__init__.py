"""Item similarity by features, factors, common users or a learned blend, and its search."""

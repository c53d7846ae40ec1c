"""The algorithms that fit each part of a model: factors, item relations and score weights."""

"""Inference of the kind of each file and the role of each column, from names and a sample."""

"""Numerical building blocks, independent of ratings, attributes and lists."""

"""Scores the eligible items, with one strategy for each kind of list."""

"""Ranking for one query: retrieve candidates, compute their signal values, and score them."""

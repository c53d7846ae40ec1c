"""Explanations of list entries: the reasons for each, as shares of its score."""

"""Decides which items a list may contain. This runs before ranking, so a filtered list is full."""

"""Boosts, caps, diversity and pins. None depends on the offset, so pages are consistent."""

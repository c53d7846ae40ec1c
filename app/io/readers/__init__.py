"""Unpacking of input paths, and a reader for each format that yields line-numbered rows."""

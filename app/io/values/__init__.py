"""Parsing of cell text into missing values, ids, numbers, timestamps and lists."""

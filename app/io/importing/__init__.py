"""The import pipeline: validate every row, then store the rows in chunks."""

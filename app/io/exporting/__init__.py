"""File output: the export of a whole store, and batch recommendation."""

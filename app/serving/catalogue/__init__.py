"""The in-memory catalogue: items, their attribute index, and their rows in the model."""

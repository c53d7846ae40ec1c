"""Item similarities exactly as the source papers define them, for the compared methods."""

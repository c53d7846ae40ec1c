"""Recognition of column names: the known names for each role, and the matching rules."""

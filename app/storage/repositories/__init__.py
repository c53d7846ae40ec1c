"""One repository for each kind of record. `Store` exposes them as its attributes."""

"""Safe writes, append-only journals, and the records of a detection run."""

"""A copy of a running station in one file, and its restoring elsewhere."""

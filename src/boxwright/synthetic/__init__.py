"""A made-up inspection project, so that everything can be tried without data."""

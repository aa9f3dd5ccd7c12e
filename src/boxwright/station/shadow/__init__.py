"""A second job that judges the same images in a process of its own, and decides nothing."""

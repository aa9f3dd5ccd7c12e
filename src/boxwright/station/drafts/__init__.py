"""A draft of a job: its edits, the images to draw on, and what it would change."""

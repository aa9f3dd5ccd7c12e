"""Finding a dataset's images, label files and class names on disk."""

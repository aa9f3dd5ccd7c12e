"""Images and video on disk."""

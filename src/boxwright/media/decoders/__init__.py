"""One module per image format. Each has `read_header` and `decode`, and hides no damage."""

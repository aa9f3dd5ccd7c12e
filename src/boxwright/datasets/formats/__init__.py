"""One module per format, each with its reader and its writer."""

"""The steps from an image to what counts in it, one module each, and the judging of the part."""

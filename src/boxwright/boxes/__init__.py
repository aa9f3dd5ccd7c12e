"""Functions on arrays of boxes: arrays in, arrays out."""

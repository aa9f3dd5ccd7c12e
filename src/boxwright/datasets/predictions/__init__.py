"""Reading a detector's saved output onto the images that it was run on."""

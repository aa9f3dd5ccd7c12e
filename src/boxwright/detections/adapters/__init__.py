"""Plain functions from a framework's result to the keyword arguments of `Detections`."""

"""Containers for the detections of one frame or many, whichever model made them."""

"""Drawing detections, text and zones on images."""

"""From detections to a recorded verdict on each part."""

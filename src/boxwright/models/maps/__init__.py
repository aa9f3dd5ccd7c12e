"""Models that give maps or scores in the place of boxes: anomalib, segmentation, classifiers."""

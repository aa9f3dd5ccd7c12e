"""Crediting a model that says only roughly where a defect is.

An anomaly's region is far larger than its defect, and a classifier's is the whole frame. By IoU
they would miss every defect.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from boxwright.datasets.dataset import Dataset
from boxwright.detections.batch import DetectionsBatch
from boxwright.models.layouts.maps import ANOMALIB, CLASSIFIER
from boxwright.models.run_settings import RunSettings


def narrowed_to_labels(truth: Dataset, found: Dataset) -> Dataset:
    """Give each rough detection that holds the centre of just one label that label's box.

    One that holds several may owe its score to any of them. It stays as it is, and so do the
    detections of any other kind of model.
    """
    run = RunSettings.beside(Path(found.images.label_path[0])) if len(found) else None
    if run is None or run.detector.layout not in (ANOMALIB.name, CLASSIFIER.name):
        return found
    xyxy = found.batch.detections.xyxy.astype(float)
    for image in np.flatnonzero(truth.batch.counts * found.batch.counts).tolist():
        labels = truth.batch.detections.xyxy[slice(*truth.batch.offsets[image : image + 2])]
        boxes = xyxy[slice(*found.batch.offsets[image : image + 2])]
        centres = (labels[:, :2] + labels[:, 2:]) / 2
        holds = ((boxes[:, None, :2] <= centres) & (centres <= boxes[:, None, 2:])).all(axis=2)
        holds_one = holds.sum(axis=1) == 1
        boxes[holds_one] = labels[holds[holds_one].argmax(axis=1)]
    narrowed = replace(found.batch.detections, xyxy=xyxy)
    return replace(found, batch=DetectionsBatch(narrowed, found.batch.offsets))

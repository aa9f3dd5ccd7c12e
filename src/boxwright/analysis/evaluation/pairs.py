"""Bringing a truth and predictions onto the same images, and saying what did not pair up."""

import os
from typing import NamedTuple

import numpy as np

from boxwright.datasets.dataset import Dataset
from boxwright.datasets.load import load_dataset, load_predictions
from boxwright.datasets.predictions import aligned
from boxwright.files import StrPath

_ABOUT_PAIRING = ("unknown-image", "absent-clip", "failed-frame", "size-mismatch")


class Paired(NamedTuple):
    """The same images in the same order, with the same class ids."""

    truth: Dataset
    found: Dataset
    warnings: list[str]


def paired(truth: Dataset | StrPath, predictions: Dataset | StrPath) -> Paired:
    """Paths are loaded. All images stay, and are put in the order of their ids if they have any."""
    if not isinstance(truth, Dataset):
        truth = load_dataset(truth)
    if isinstance(predictions, str | os.PathLike):
        found = load_predictions(predictions, truth)
    elif len(predictions) == len(truth) and (predictions.images.path == truth.images.path).all():
        found = predictions
        if found.class_names[: len(truth.class_names)] != truth.class_names:
            found = found.with_class_ids_of(truth.class_names)
    else:
        found = aligned(predictions, truth)

    warnings = []
    for kind in _ABOUT_PAIRING:
        if problems := [problem for problem in found.problems if problem.kind == kind]:
            more = f" The same goes for {len(problems) - 1:,} more." * (len(problems) > 1)
            warnings.append(f"{problems[0]}{more}")
    labelled, covered = truth.images.labelled, found.images.labelled
    for flags, what in (
        (~labelled, "have no sound labels, and are left out"),
        (labelled & ~covered, "are not covered by the predictions"),
    ):
        if flags.any():
            example = truth.name_of(truth.images.path[flags.argmax()])
            warnings.append(f"{flags.sum():,} image(s), such as {example}, {what}.")
    in_truth, predicted = (
        np.bincount(side.class_id, minlength=len(found.class_names)) > 0 for side in (truth, found)
    )
    for flags, what in (
        (in_truth & ~predicted, "Never predicted"),
        (predicted & ~in_truth, "Predicted, but in no label"),
    ):
        if flags.any():
            names = [found.class_names[i] for i in np.flatnonzero(flags)]
            warnings.append(f"{what}: {', '.join(names[:10])}{', ...' * (len(names) > 10)}.")

    ids = truth.images.id.tolist()
    if set(map(type, ids)) in ({int}, {str}) and ids != sorted(ids):  # It breaks COCO's ties.
        order = np.argsort(truth.images.id, kind="stable")
        truth, found = truth[order], found[order]
    return Paired(truth, found, warnings)

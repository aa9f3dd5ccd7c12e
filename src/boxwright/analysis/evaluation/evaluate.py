"""`evaluate`: a detector's boxes or masks against the labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from boxwright.analysis.evaluation.figures import (
    COCO_CAP,
    RANGES,
    THRESHOLDS,
    CocoFigures,
    Review,
    accumulate,
    f1_of,
    review_at,
)
from boxwright.analysis.evaluation.label_mistakes import LabelMistake, rank_label_mistakes
from boxwright.analysis.evaluation.match import Matches, crowds_of, match
from boxwright.analysis.evaluation.pairs import Predictions, paired
from boxwright.arrays import Array
from boxwright.boxes.oriented import extent_of, oriented_area
from boxwright.datasets.dataset import Dataset, has_segmentations
from boxwright.datasets.oriented import is_oriented, oriented_boxes_of
from boxwright.errors import InputError
from boxwright.storage.files import StrPath

_NO_CAP = 2**62


@dataclass(frozen=True)
class Evaluation:
    """COCO's figures, and on demand a review of the mistakes at one confidence.

    `stats` has the twelve figures by name. `warnings` say what could not be paired or was cut.

    Examples:
        >>> round(bw.evaluate("project", "detections.jsonl").ap50, 2)
        1.0
    """

    truth: Dataset
    found: Dataset
    masks: bool
    stats: dict[str, float]
    warnings: list[str]
    figures: CocoFigures
    matches: Matches
    _confidence: float | None
    oriented: bool = False

    @property
    def ap(self) -> float:
        """Average precision over IoU 0.5 to 0.95."""
        return self.stats["ap"]

    @property
    def ap50(self) -> float:
        """Average precision at IoU 0.5."""
        return self.stats["ap50"]

    @property
    def ap75(self) -> float:
        """Average precision at IoU 0.75."""
        return self.stats["ap75"]

    @property
    def kind(self) -> str:
        """What was compared: "boxes", "oriented boxes" or "masks"."""
        if self.oriented:
            return "oriented boxes"
        return "masks" if self.masks else "boxes"

    @cached_property
    def review(self) -> Review:
        """Hits, misses, false alarms and wrong classes."""
        return review_at(
            self.truth, self.found, self.matches, self._confidence, self.masks, self.oriented
        )

    @cached_property
    def label_mistakes(self) -> list[LabelMistake]:
        """Labels that are probably missing, spurious, misnamed or badly placed, worst first.

        Notes:
            A disagreement ranks high if it is unusual for this model. Suppose that detections of
            some class and score match a label 400 times, and match none twice. Those two places
            probably lack a label. If they match none 200 times, the model just raises many false
            alarms, and they rank low. Upright boxes are compared, and up to 1,000 are listed.

            Each entry has `suspicion` from 0.1 to 1, which is no probability; `image`, `label_file`
            and `line`; `label` and `label_box`; `predicted`, `predicted_box` and `score`; and one
            `kind`:

            - `missing`: a detection near no label.
            - `spurious`: a label near which the model sees next to nothing.
            - `wrong_class`: a detection of another class outscores any of the label's own class.
            - `badly_placed`: a detection of the label's class overlaps it by an IoU under 0.5, and
              lies on no other label.
        """
        return rank_label_mistakes(self.truth, self.found)

    def as_json(self) -> dict[str, Any]:
        """Give the content of `evaluation.json`.

        Keys:
            - `ap`, `ap50`, `ap75`: COCO's average precision over IoU 0.5 to 0.95, at 0.5 and at
              0.75.
            - `ap_small`, `ap_medium`, `ap_large`: by area, divided at 32² and 96² pixels.
            - `ar1`, `ar10`, `ar100`, `ar_small`, `ar_medium`, `ar_large`: COCO's average recall.
              `ar100` uses `max_detections`. In all twelve, -1 means that there is no such label.
            - `kind`, `images`, `confidence`: what was measured.
            - `truths`, `detections`, `hits`, `precision`, `recall`, `f1`: at that confidence and
              IoU 0.5.
            - `misses`, `false_alarms`, `wrong_classes`: a detection on a label of another class is
              one wrong class, and neither a miss nor a false alarm.
            - `possible_missing_labels`: false alarms that touch no label, and score at least the
              median of the hits. At most 1,000 are examined.
            - `classes`, `clips`: for each, its `name` and the keys from `truths` to `f1`. Classes
              also have `class_id`, `ap` and `ap50`.
            - `confusion`: `truth`, `predicted` and `count` for each cell that is not 0. Null is the
              background.
            - `label_mistakes`, `warnings`: as the attributes.
        """
        truth, found, review, names = self.truth, self.found, self.review, self.found.class_names
        clips, clip = np.unique(truth.images.clip, return_inverse=True)
        per_class = self._rates(truth.class_id, found.class_id, len(names))
        per_clip = self._rates(
            clip[truth.batch.frame_index], clip[found.batch.frame_index], len(clips)
        )
        curves = dict(
            zip(self.figures.class_ids.tolist(), self.figures.precision[:, 0], strict=True)
        )
        return {
            **self.stats,
            "kind": self.kind,
            "images": len(truth),
            "confidence": review.confidence,
            **self._rates(0 * truth.class_id, 0 * found.class_id, 1)[0],
            "misses": len(review.misses),
            "false_alarms": len(review.false_alarms),
            "wrong_classes": len(review.wrong_class),
            "possible_missing_labels": len(review.possible_missing_labels),
            "classes": [
                {"class_id": i, "name": names[i], **rates}
                | {
                    "ap": float(curves[i].mean()) if i in curves else None,
                    "ap50": float(curves[i][0].mean()) if i in curves else None,
                }
                for i, rates in enumerate(per_class)
                if rates["truths"] or rates["detections"]
            ],
            "clips": [{"name": name, **rates} for name, rates in zip(clips, per_clip, strict=True)],
            "confusion": [
                {
                    "truth": names[a] if a >= 0 else None,
                    "predicted": names[b] if b >= 0 else None,
                    "count": count,
                }
                for (a, b), count in self.confusion().items()
            ],
            "label_mistakes": [mistake.as_json() for mistake in self.label_mistakes],
            "warnings": self.warnings,
        }

    def confusion(self) -> dict[tuple[int, int], int]:
        """Counts by true and predicted class id, where -1 is background."""
        review, labels, guesses = self.review, self.truth.class_id, self.found.class_id
        cells = [
            (guesses[review.hits], guesses[review.hits]),
            (labels[review.wrong_class[:, 1]], guesses[review.wrong_class[:, 0]]),
            (labels[review.misses], np.full(len(review.misses), -1)),
            (np.full(len(review.false_alarms), -1), guesses[review.false_alarms]),
        ]
        pairs, counts = np.unique(np.hstack(cells), axis=1, return_counts=True)
        return {(a, b): count for a, b, count in zip(*pairs.tolist(), counts.tolist(), strict=True)}

    def _rates(self, truth_group: Array, found_group: Array, count: int) -> list[dict[str, Any]]:
        review = self.review
        kept = np.concatenate([review.hits, review.false_alarms, review.wrong_class[:, 0]])
        members = truth_group[~crowds_of(self.truth)], found_group[kept], found_group[review.hits]
        return [
            {
                "truths": truths,
                "detections": detections,
                "hits": hits,
                "precision": hits / detections if detections else None,
                "recall": hits / truths if truths else None,
                "f1": float(f1_of(hits / max(detections, 1), hits / max(truths, 1)))
                if truths + detections
                else None,
            }
            for truths, detections, hits in zip(
                *(np.bincount(m, minlength=count).tolist() for m in members), strict=True
            )
        ]


def evaluate(
    truth: Dataset | StrPath,
    predictions: Predictions,
    *,
    split: str | None = None,
    masks: bool = False,
    oriented: bool = False,
    confidence: float | None = None,
    max_detections: int | None = COCO_CAP,
    columns: str | None = None,
) -> Evaluation:
    """Score predictions against labels, as pycocotools does.

    Args:
        truth: a dataset or its path. Its unlabelled images are left out, with a warning.
        predictions: a dataset, a path that `load_predictions` reads, or one `Detections` for each
            image of the truth.
        split: use only the images of this split, such as "val", or "all". By default the
            training images are left out.
        masks: compare masks instead of boxes.
        oriented: compare oriented boxes instead of upright ones. A mask counts as the smallest
            rectangle around it.
        confidence: the score at which precision, recall and mistakes are counted. The default is
            the score that gives the best F1.
        max_detections: the most detections that count for each image and class. COCO's cap is 100,
            and 0 or None lifts it.
        columns: the fields of predictions in text files, as in `load_predictions`.

    Returns:
        The evaluation. It has COCO's `ap`, `ap50` and `ap75`, the `confusion` between classes, the
            `label_mistakes` to check, and `warnings`. `as_json()` has every figure.

    Notes:
        Detections are matched to labels in order of falling score. Each takes the label of its
        class that it overlaps most, among those not yet taken. A detection on a crowd region is
        neither a hit nor a false alarm. Labels on an image that the predictions do not cover count
        as misses. Oriented boxes are matched by shared area, so the figures differ from those of
        Ultralytics, which matches by ProbIoU.

    Examples:
        >>> scores = bw.evaluate("project", "detections.jsonl")
        >>> round(scores.ap50, 2), scores.as_json()["truths"]
        (1.0, 15)
    """
    if not (confidence is None or 0 <= confidence <= 1):
        raise InputError(f"confidence must be from 0 to 1, such as 0.5, not {confidence:g}")
    if max_detections is not None and max_detections < 0:
        raise InputError("`max_detections` must be over 0, or 0 for no cap")
    if masks and oriented:
        raise InputError("compare either masks or oriented boxes, not both")
    truth, found, _, warnings = paired(truth, predictions, split, columns)
    if unboxed := int((truth.images.defect != "").sum()):
        if not len(truth.class_id):
            raise InputError(f"{truth.root} has no boxes to compare with. `tune` needs none")
        warnings.append(f"{unboxed:,} bad part(s) without boxes are left out.")
    if not (labelled := truth.images.labelled).all():
        truth, found = truth[labelled], found[labelled]
    if not len(truth):
        raise InputError(f"{truth.root} has no labelled image to evaluate on")
    for side, name in ((truth, "the truth has"), (found, "the predictions have")):
        if masks and len(side.class_id) and not has_segmentations(side):
            raise InputError(f"{name} no masks: evaluate the boxes instead")
    if oriented:
        truth, found = _oriented(truth, "the truth has"), _oriented(found, "the predictions have")
    elif not masks and is_oriented(truth) and is_oriented(found):
        warnings.append(
            "Both sides have oriented boxes, and their upright extents were compared. "
            "Compare the boxes themselves with `oriented=True`."
        )

    cap = min(max_detections or _NO_CAP, _NO_CAP)
    matches = match(truth, found, THRESHOLDS, RANGES, masks=masks, oriented=oriented)
    if cut := int((matches.rank >= cap).sum()):
        warnings.append(
            f"The cap of {cap} detections for each image and class cut {cut:,} from the AP and AR "
            "figures. Lift it with `max_detections=0`."
        )
    figures = accumulate(truth, found, matches, cap)
    return Evaluation(
        truth, found, masks, figures.summary(), warnings, figures, matches, confidence, oriented
    )


def _oriented(side: Dataset, name: str) -> Dataset:
    """The side with corners in every row, whose area then decides its size range."""
    boxes = side.batch.detections
    if len(boxes) and boxes.corners is None and side.segmentations is None:
        raise InputError(f"{name} no oriented boxes and no masks: evaluate upright boxes instead")
    corners = oriented_boxes_of(side)
    data = boxes.data | {"area": oriented_area(corners).round(6)}
    boxes = replace(boxes, xyxy=extent_of(corners), corners=corners, data=data)
    return replace(side, batch=replace(side.batch, detections=boxes))

"""From a record and its mark to each view's labels. When in doubt, a view stays unlabelled."""

from typing import Literal, NamedTuple

from boxwright.analysis.reviewing.images import has_placed_boxes
from boxwright.analysis.reviewing.marks import Mark, boxes_of
from boxwright.inspection.result import Defect, PartResult


class Label(NamedTuple):
    """A box, and whether somebody marked it right."""

    box: Defect
    is_reviewed: bool


class ViewLabels(NamedTuple):
    """One view's labels and their source. An unlabelled one gets no file, and says `why`."""

    source: Literal["reviewed", "model-labelled", "unlabelled"]
    labels: tuple[Label, ...] = ()
    why: str | None = None


def labels_of(result: PartResult, mark: Mark | None, *, is_tracked: bool) -> list[ViewLabels]:
    """Decide on each view. No labels at all say that it shows no defect."""
    labels = _kept_boxes(result, mark)
    why = _why_unlabelled(result, mark, labels, is_tracked)
    if why is not None:
        return [ViewLabels("unlabelled", why=why)] * len(result.images)
    views = []
    for image in result.images:
        own = tuple(label for label in labels if label.box.image == image.file)
        if mark is None or not all(label.is_reviewed for label in own):
            views.append(ViewLabels("model-labelled", own))
        elif own or mark.quality == "good":
            views.append(ViewLabels("reviewed", own))
        elif any(label.is_reviewed for label in labels):
            # The defect is in another view, and only the model says that this one has none.
            views.append(ViewLabels("model-labelled"))
        else:
            views.append(
                ViewLabels("unlabelled", why="the part is bad, and no box was marked right")
            )
    return views


def _kept_boxes(result: PartResult, mark: Mark | None) -> list[Label]:
    """A box without a mark stays if it counted, unless it failed a part that is good."""
    boxes = boxes_of(result)
    words = (None,) * len(boxes) if mark is None else mark.boxes
    is_false_reject = mark is not None and mark.quality == "good" and not result.passed
    return [
        Label(box, word == "right")
        for box, word in zip(boxes, words, strict=False)
        if word == "right" or (word is None and box is not result.near_miss and not is_false_reject)
    ]


def _why_unlabelled(
    result: PartResult, mark: Mark | None, labels: list[Label], is_tracked: bool
) -> str | None:
    if is_tracked:
        return "the frame of a tracked part may show other parts too"
    if labels and not has_placed_boxes(result):
        return "the record does not say which frame each box is in"
    if mark is None:
        if result.near_miss is not None:
            return "it passed with a near miss, and was not reviewed"
        return None if labels or result.passed else "it failed without a box"
    if mark.missed:
        return "a defect has no box"
    # The boxes that counted on a PASS were allowed, so they are not what makes it bad.
    shows_why = any(label.is_reviewed or not result.passed for label in labels)
    if mark.quality == "bad" and not shows_why:
        return "the part is bad, and no box was marked right"
    return None

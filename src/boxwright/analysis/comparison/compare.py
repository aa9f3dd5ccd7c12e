"""`compare`: may I swap one model for another?"""

from dataclasses import replace
from typing import Literal

import numpy as np

from boxwright.analysis.comparison.decision import Standing, decide
from boxwright.analysis.comparison.result import Comparison, Run
from boxwright.analysis.comparison.sentences import cautions
from boxwright.analysis.evaluation.evaluate import evaluate
from boxwright.analysis.evaluation.match import scores_of
from boxwright.analysis.evaluation.pairs import Paired, Predictions, has_no_scores, paired
from boxwright.analysis.tuning.breakdown import misses_by_class
from boxwright.analysis.tuning.evidence import (
    Cases,
    judgeable_parts,
    unreachable_score,
    whole_parts,
)
from boxwright.analysis.tuning.search import allowed_count
from boxwright.analysis.tuning.verdicts import PartImages
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.load import as_dataset
from boxwright.errors import InputError
from boxwright.storage.files import StrPath

DEFAULT_MAX_ESCAPE = 0.01
_ENOUGH_OF_A_CLASS = 10


def compare(
    truth: Dataset | StrPath,
    a: Predictions,
    b: Predictions,
    *,
    split: str | None = None,
    max_escape: float = DEFAULT_MAX_ESCAPE,
    by: Literal["image", "clip"] = "image",
    pattern: str | None = None,
    independent_parts: bool = False,
    columns: str | None = None,
) -> Comparison:
    """Say which of two models rejects fewer good parts at equal escapes, if the data can tell.

    For example, `bw.compare("training", "run", "new-run", split="val").winner` is "a", "b" or None.

    Args:
        truth: a dataset or its path, with good and bad parts that neither model was trained on.
        a: the predictions of the model in use, in any form that `evaluate` takes.
        b: the predictions of the model that might replace it.
        split: use only the images of this split, such as "val".
        max_escape: the share of bad parts that may pass.
        by: whether a part is an image or a clip.
        pattern: a regular expression, in place of `by`. Images of one clip are one part if its
            first group finds the same text in their names.
        independent_parts: the parts of one clip are no more alike than any others, so the test may
            go by part and not by clip.
        columns: the fields of predictions in text files, as in `load_predictions`.

    Returns:
        The comparison. Its `winner` is "a", "b", or None if the data cannot tell them apart. It
            also has `p_value`, `false_rejects`, `differences` and `warnings`.

    Examples:
        >>> truth = bw.load_dataset("project")
        >>> model = bw.load_model("plates.onnx", confidence=0.05)
        >>> new = [model(sample.read_image()) for sample in truth]
        >>> comparison = bw.compare(truth, "detections.jsonl", new)
        >>> comparison.winner is None  # These 24 parts cannot tell the two apart.
        True
    """
    if not 0 <= max_escape < 1:
        raise InputError(f"a limit is a share under 1, such as 0.01 for 1%, not {max_escape:g}")
    truth = as_dataset(truth)
    first, second = paired(truth, a, split, columns), paired(truth, b, split, columns)
    for name, run in (("A", first), ("B", second)):
        if has_no_scores(run.found):
            raise InputError(f"run {name} has no scores: save it with its confidences")
    warnings = _warnings(first, second)
    covered = first.found.images.labelled & second.found.images.labelled
    if not covered.any():
        raise InputError("the two runs have no image in common: run both models on the same images")
    keep, part = judgeable_parts(first.truth, covered, by, pattern, warnings)
    images_a, images_b = (PartImages(r.truth[keep], r.found[keep], part) for r in (first, second))
    parts_a, parts_b = _parts(images_a), _parts(images_b)
    decision = decide(
        parts_a.scores[:, 0],
        parts_b.scores[:, 0],
        parts_a.is_bad,
        parts_a.part if independent_parts else parts_a.clip,
        max_escape,
        max(unreachable_score(images_a.found), unreachable_score(images_b.found)),
    )
    runs = _run(images_a, parts_a, decision.a), _run(images_b, parts_b, decision.b)
    winner, loser = runs if decision.winner == "a" else runs[::-1]
    if decision.winner and _gives_up_a_class(winner, loser):
        decision = replace(decision, winner=None)
    at_goal = allowed_count(max_escape, int(parts_a.is_bad.sum()))
    return Comparison(max_escape, [*cautions(*runs, at_goal), *warnings], *runs, decision)


def _gives_up_a_class(run: Run, other: Run) -> bool:
    """Whether it finds under half as many defects of some class as the other model does.

    Parts with several defects hide that, so fewer false rejects could be bought with it.
    """
    own = run.classes_by_name
    return any(
        theirs.found >= _ENOUGH_OF_A_CLASS and 2 * own[theirs.name].found < theirs.found
        for theirs in other.classes
    )


def _warnings(a: Paired, b: Paired) -> list[str]:
    """What is said of only one run is led by its letter."""
    return [
        *(warning for warning in a.warnings if warning in b.warnings),
        *(f"A: {warning}" for warning in a.warnings if warning not in b.warnings),
        *(f"B: {warning}" for warning in b.warnings if warning not in a.warnings),
    ]


def _parts(images: PartImages) -> Cases:
    one_column = np.zeros(len(images.found.class_names), int)
    return whole_parts(images.truth, images.found, images.part, one_column)


def _run(images: PartImages, parts: Cases, standing: Standing) -> Run:
    kept = images.found.keep_boxes(scores_of(images.found) >= standing.threshold)
    classes, _ = misses_by_class(images.truth, kept, images.part)
    return Run(images, parts, standing, evaluate(images.truth, images.found), classes)

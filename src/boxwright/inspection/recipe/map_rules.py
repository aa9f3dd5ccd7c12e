"""The rules of a recipe that would let bad parts pass with a model of maps or scores."""

import warnings

from boxwright.errors import BoxwrightWarning, InputError
from boxwright.inspection.recipe.rules import Rules
from boxwright.masks.regions import DEFAULT_LEVEL
from boxwright.models.layouts.maps import ANOMALIB, CLASSIFIER


def check_rules_suit(rules: Rules, layout: str | None, mask_level: float | None) -> None:
    """Raise if a score that is about the whole frame could be passed over by a rule."""
    if layout not in (ANOMALIB.name, CLASSIFIER.name):
        return
    for name, rule in rules.classes.items():
        if rule.is_defect and rule.allowed:
            raise InputError(
                f"the recipe allows {rule.allowed} of {name}, and with the layout {layout} one "
                "detection can stand for the whole frame, however bad it is. Leave out `allowed`"
            )
    has_sizes = any(r.min_length or r.min_width or r.min_area for r in rules.classes.values())
    if layout == ANOMALIB.name and (has_sizes or rules.regions):
        _check_level(rules.lowest_threshold, mask_level or DEFAULT_LEVEL)


def _check_level(threshold: float, level: float) -> None:
    """The image's score goes with the best region. If a rule drops that, the others decide."""
    if threshold < level:
        raise InputError(
            f"the recipe counts from {threshold:g}, and anomalies are outlined from {level:g}. "
            "One that is too small, or lies where nothing counts, would hide a fainter one. "
            f"Write mask_level = {threshold!r} under [model]"
        )
    if threshold > max(level, DEFAULT_LEVEL):
        message = (
            "Where the worst anomaly is too small to count, or lies where nothing counts, the "
            "others are judged by their peaks in the map. Those are often lower than the image's "
            f"score that the threshold of {threshold:g} is meant for. Try the recipe with "
            "`boxwright qualify`."
        )
        warnings.warn(message, BoxwrightWarning, stacklevel=2)

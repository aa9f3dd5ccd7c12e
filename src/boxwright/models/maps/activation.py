"""Whether a network gives logits or probabilities, and the way from the one to the other.

It is settled at load. A frame's values cannot tell, since logits may lie between 0 and 1 too.
"""

from pathlib import Path

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import FileError, InputError
from boxwright.masks.class_maps import add_up_to_one, check_probabilities
from boxwright.models.settings import Activation

_ENDS_IN_PROBABILITIES = frozenset({"Softmax", "Sigmoid", "QLinearSoftmax", "QLinearSigmoid"})
LINEAR_LAYERS = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})
_HOW_TO_STATE = (
    "State activation (--activation): softmax if it gives logits of classes that exclude each "
    "other, sigmoid if it gives logits of independent classes, or none if it gives probabilities"
)
# The exponential of more than this overflows a float32.
_LARGEST_LOGIT = 80


def activation_for(
    file: Path, last_step: str, trial: Array, stated: Activation | None
) -> Activation:
    """Choose what to apply. `trial` is the output for a grey frame, with the classes first."""
    if not np.isfinite(trial).all():
        raise FileError(file, "gives scores that are NaN or infinite", "Export it again")
    is_single = len(trial) == 1
    is_in_range = bool(trial.min() >= 0 and trial.max() <= 1)
    if last_step in _ENDS_IN_PROBABILITIES:
        if stated not in (None, "none"):
            cause = f"ends in a {last_step} already, and a {stated} would flatten its scores"
            raise FileError(file, cause, "Leave out --activation")
        if "Softmax" in last_step and stated is None and not (is_single or add_up_to_one(trial)):
            cause = "ends in a softmax, yet its classes do not add up to 1"
            cure = "Check the softmax's axis. If classes were cut off it, state --activation none"
            raise FileError(file, cause, cure)
        return "none"
    if last_step == "LogSoftmax" and stated in (None, "softmax"):
        return "softmax"
    if stated is None:
        if is_single and last_step in LINEAR_LAYERS:
            return "sigmoid"
        raise FileError(file, "does not say how its scores become probabilities", _HOW_TO_STATE)

    if stated == "softmax" and is_single:
        cause = "gives one score, of which a softmax is always 1"
        raise FileError(file, cause, "State --activation sigmoid")
    if stated == "sigmoid" and last_step == "LogSoftmax":
        raise FileError(file, "ends in a LogSoftmax", "Leave out --activation")
    looks_finished = is_in_range and not is_single and add_up_to_one(trial)
    if stated != "none" and looks_finished and last_step not in LINEAR_LAYERS:
        cause = f"gives probabilities that add up to 1, which a {stated} would flatten"
        raise FileError(file, cause, "State --activation none")
    if stated == "none":
        try:
            check_probabilities(trial, _HOW_TO_STATE)
        except InputError:
            raise FileError(file, "gives scores outside 0 to 1", _HOW_TO_STATE) from None
    return stated


def probabilities_of(scores: Array, activation: Activation) -> Array:
    """Apply the activation to float scores that have the classes first."""
    if activation == "none":
        check_probabilities(scores, _HOW_TO_STATE)
        return scores.clip(0, 1)
    if not np.isfinite(scores).all():
        raise InputError("the model gave scores that are NaN or infinite: it is broken")
    if activation == "sigmoid":
        return 1 / (1 + np.exp(-scores.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)))
    powers = np.exp(scores - scores.max(axis=0))
    return powers / powers.sum(axis=0)

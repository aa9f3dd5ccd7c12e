"""Choosing the one true motion among those that fit, or refusing to.

Scores alone cannot choose: a defect costs more than the notch that tells a plate from itself
turned round. Two motions are compared only on the edges where the reference says they must differ.
"""

import numpy as np

from boxwright.arrays import Array
from boxwright.inspection.locating.fitting import Matches
from boxwright.inspection.locating.limits import Limits
from boxwright.inspection.locating.motions import degrees_turned, is_mirrored
from boxwright.inspection.locating.pattern import Pattern
from boxwright.inspection.locating.pose import NotLocated
from boxwright.inspection.locating.pyramid import Level

MIN_SHARE_IN_VIEW = 0.5
# A match is a rival if it has this share of the best one's score, even when under `min_score`.
_RIVAL_SHARE = 0.8
# To beat a rival, so many telling edges must speak for a match: a count, and a share of all edges.
_MIN_VOTES = 8
_MIN_SHARE_OF_EDGES = 0.01
# They must be this share of the telling edges in view, and so many times those that speak against.
_MIN_SHARE_OF_TELLING = 0.5
_MIN_MAJORITY = 4


def choose(
    pattern: Pattern, levels: dict[int, Level], limits: Limits, min_score: float
) -> Matches | NotLocated:
    """The one match that is in range and beats all its rivals, or why there is none."""
    matches = pattern.match(levels, None if limits.allow_everything else limits.roughly_allow)
    good = matches.scores >= min_score
    allowed = _allowed(matches, limits)
    if not (good & allowed).any():
        if good.any():
            return _why_not_allowed(matches[good], limits)
        score = matches.scores[allowed].max(initial=0)
        reason = f"the part was not found: the best score is {score:.2f}, under {min_score:g}"
        return NotLocated("absent", reason)

    is_best = np.arange(len(matches)) == np.argmax(good & allowed)
    best = matches[is_best]
    others = matches[~is_best].joined(pattern.slid(levels, best))
    rivals = others[others.scores >= _RIVAL_SHARE * best.scores[0]]
    allowed = _allowed(rivals, limits)

    for index in np.flatnonzero(~allowed):
        excluded = rivals[np.array([index])]
        if _beats(pattern, excluded, best)[0]:
            return _why_not_allowed(excluded, limits)
    rivals = rivals[allowed]
    unbeaten = rivals[~_beats(pattern, best, rivals)]
    if len(unbeaten):
        return _ambiguous(best.motions[0], unbeaten.motions[0], limits)
    return best


def _allowed(matches: Matches, limits: Limits) -> Array:
    is_seen = matches.share_in_view >= MIN_SHARE_IN_VIEW
    return is_seen & limits.allow(matches.motions) & ~is_mirrored(matches.motions)


def _beats(pattern: Pattern, match: Matches, rivals: Matches) -> Array:
    """For each rival, whether the frame shows clearly that the one `match` is right instead."""
    telling = pattern.telling_edges(match.motions[0], rivals.motions)
    telling &= match.in_view & rivals.in_view
    votes_for = (telling & match.found & ~rivals.found).sum(axis=1)
    votes_against = (telling & rivals.found & ~match.found).sum(axis=1)
    return (
        (votes_for >= max(_MIN_VOTES, _MIN_SHARE_OF_EDGES * telling.shape[1]))
        & (votes_for >= _MIN_SHARE_OF_TELLING * telling.sum(axis=1))
        & (votes_for >= _MIN_MAJORITY * votes_against)
    )


def _why_not_allowed(matches: Matches, limits: Limits) -> NotLocated:
    """What is wrong with the first of these matches."""
    if is_mirrored(matches.motions)[0]:
        return NotLocated("absent", "the part is a mirror image of the reference")
    if matches.share_in_view[0] < MIN_SHARE_IN_VIEW:
        return NotLocated("absent", "the part was not found, or less than half of it is in view")
    return NotLocated("out of range", limits.describe_excess(matches.motions[0]))


def _ambiguous(motion: Array, rival: Array, limits: Limits) -> NotLocated:
    angle = abs(degrees_turned((np.linalg.inv(motion) @ rival)[None])[0])
    shift, rival_shift = limits.shifts(np.stack([motion, rival]))
    distance = np.hypot(*(shift - rival_shift))
    return NotLocated(
        "ambiguous",
        f"the part fits in two poses, {angle:.0f} degrees and {distance:.0f} pixels apart. "
        "Limit max_angle or max_shift, or choose a region that fits in one way only",
    )

"""`Fixture`: finds where a known part lies in a frame, by choosing among the motions that fit.

Scores alone cannot choose: a defect costs more than the notch that tells a plate from itself
turned round. Two motions are compared only on the edges where the reference says they must differ.
"""

import os
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from boxwright.arrays import Array, as_numbers
from boxwright.errors import BoxwrightWarning, InputError, WrongTypeError
from boxwright.locating.edges import EdgeMatches
from boxwright.locating.motions import PoseLimits, corners_of, degrees_turned, is_mirrored
from boxwright.locating.pattern import MIN_EDGES, Pattern
from boxwright.locating.pose import NotLocated, Pose
from boxwright.locating.pyramid import Pyramid, window_in
from boxwright.locating.table import DEFAULT_MIN_SCORE, FixtureSettings
from boxwright.locating.tolerance import MIN_PARTS, LearntTolerance, learn_tolerance
from boxwright.media.images import checked_image, read_image
from boxwright.storage.files import StrPath

ImageLike: TypeAlias = Array | Image.Image | StrPath

_MIN_SHARE_IN_VIEW = 0.5
# The edges that fix any one direction must reach this share of `min_score` by themselves.
_WEAKEST_SHARE = 0.6
# With a tolerance, the score over chance must reach this share of `min_score`.
_OVER_CHANCE_SHARE = 0.8
# A match is a rival if it has this share of the best one's score, even when under `min_score`.
_RIVAL_SHARE = 0.8
# To beat a rival, so many telling edges must speak for a match: a count, and a share of all edges.
_MIN_VOTES = 8
_MIN_SHARE_OF_EDGES = 0.01
# They must be this share of the telling edges in view, and so many times those that speak against.
_MIN_SHARE_OF_TELLING = 0.5
_MIN_MAJORITY = 4
# To explain a rival away, a match must find this share of all edges where the rival expects none.
_MIN_SHARE_EXPLAINED = 0.05
# With this share, it need not see the pattern end, as long as nothing shows it going on.
_LARGE_SHARE_EXPLAINED = 0.25
# Two poses that differ in this share of the edges are not alike, and their scores can be compared.
_MIN_SHARE_UNLIKE = 0.1
# The reference has come apart if this share of its edges is missed, and scores so well elsewhere.
_MOVED = (0.05, 0.7)
# With a tolerance, a few edges fit almost anywhere.
_LOOSELY_MOVED = (0.15, 0.9)


class Fixture:
    """Learns a part from one good image, and finds it in frames, shifted and turned by any angle.

    A fixture can be pickled, and used from several threads at once.

    Args:
        reference_image: A grey or RGB array, a PIL image or a path. It must show the part at the
            scale that the frames do.
        region: What to look for: a box x1, y1, x2, y2 or a polygon of x, y points on the reference.
            Leave out whatever does not move with the part. The default is the whole image.
        max_angle: How many degrees the part may turn either way.
        max_shift: How many pixels the region's centre may move. The default is any distance.
        min_score: The share of the region's edges in view that a frame must show, from 0.3 to 1.
        tolerance: How many pixels an edge may lie from its place. The default is about 0.5% of the
            part's size, which suits machined and printed parts.
        good_parts: Three or more images of other good parts, to learn the tolerance from.
        bgr: Whether an array has OpenCV's order of colours.

    Attributes:
        tolerance: as it was given or learnt. It is None if the parts need none.
        tolerance_range: the default tolerance, and the largest that a part of this size can have.
        outline: the x, y corners of the region, or else of the whole reference.
        part_outline: those of the region, or else of the part's edges. It is None if the edges
            reach the reference's border, since nothing then says where the part ends.

    Notes:
        A wrong pose is worse than none, so a fixture refuses whenever the frame leaves doubt.

        1. It keeps the reference's strong edge points, and samples up to 1,000 for the score. It
           also finds the poses in which the reference resembles itself or its mirror image.
        2. Reference and frame become maps of edge directions, about 40 cells across the part. The
           FFT correlates them at every place and at 36 or more angles.
        3. The best two dozen proposals are improved at ever finer scales. Each edge is sought along
           its normal, and weighted least squares moves the pose.
        4. With the part about 300 pixels across, an edge is found if the frame has one within 1.5
           pixels and 25 degrees, with the same side bright. A `tolerance` widens both. The edges
           that fix any one direction must reach 60% of `min_score` by themselves.
        5. Every pose with 80% of the best score is a rival. Two poses are compared only on the
           edges where they must differ. At least 1% of all edges must speak for the winner, and
           four times as many as against it. So a small notch decides, and a large defect does not.

        A learnt tolerance is the least that locates the good parts, with a margin, and at most
        about 5% of the part's size. A part that needs over twice what most need loosens nothing.
        Learning refuses a tolerance that hides which way round the part lies, and warns if the
        part's mirror image would be located.

        Its limits:

        - The motion is rigid. Without a tolerance, a change of scale of 1% is borne, and at 2% the
          part is usually absent. So is a part whose bright and dark have swapped.
        - Colours are compared by their brightness alone.
        - A variant that shares 70% of the part's edges is located too. So is an empty pocket with
          the part's outline and the same side bright.
        - Detail under about 1/300 of the part's size is not seen, and neither is a key that makes
          up less than 1% of its edges. Put the region around the key instead.
        - `max_angle` and `max_shift` have an allowance of about 0.5% of the part's size.
        - The pose is most exact near the edges that it was fitted to.
        - Time grows with the frame's area over the part's. For a small part, set `max_shift`.

    Examples:
        >>> reference = np.zeros((120, 160), np.uint8)
        >>> reference[30:90, 40:60] = 200
        >>> reference[70:90, 60:130] = 200
        >>> fixture = bw.Fixture(reference)
        >>> pose = fixture.locate(np.rot90(reference))
        >>> round(pose.angle), pose.to_frame([40, 30]).round().tolist()
        (90, [30.0, 120.0])
        >>> fixture.locate(np.zeros((120, 160), np.uint8)) is None
        True
    """

    def __init__(
        self,
        reference_image: ImageLike,
        *,
        region: Any = None,
        max_angle: float = 180,
        max_shift: float | None = None,
        min_score: float = DEFAULT_MIN_SCORE,
        tolerance: float | None = None,
        good_parts: Iterable[ImageLike] | None = None,
        bgr: bool = False,
    ) -> None:
        settings = FixtureSettings.checked(
            **_region_setting(region),
            max_angle=_plain(max_angle),
            max_shift=_plain(max_shift),
            min_score=_plain(min_score),
            tolerance=_plain(tolerance),
        )
        image = _as_pixels(reference_image, bgr)
        self.tolerance = settings.tolerance
        if good_parts is not None:
            self.tolerance = _tolerance_for(image, good_parts, settings, bgr)
        self.outline = outline = _outline(settings, image)
        centre = (outline.min(axis=0) + outline.max(axis=0)) / 2
        self._pattern = Pattern(image, outline, self.tolerance or 0)
        self.tolerance_range = self._pattern.tolerance_range
        self._limits = PoseLimits(
            centre,
            settings.max_angle,
            settings.max_shift,
            part_centre=self._pattern.centre,
            part_radius=self._pattern.radius,
            scales=self._pattern.scales,
        )
        self._min_score = settings.min_score
        self.part_outline = _free_hull(self._pattern, image) if region is None else outline

    def locate(self, frame: ImageLike, *, bgr: bool = False) -> Pose | None:
        """Find the part in a frame.

        Args:
            frame: a grey or RGB array, a PIL image or a path.
            bgr: a colour array is in OpenCV's channel order.

        Returns:
            The part's pose, or None if the part is absent, ambiguous or out of range. The pose has
                the `angle`, and its `to_frame` maps points of the reference into the frame.
        """
        answer = self.search(frame, bgr=bgr)
        return answer if isinstance(answer, Pose) else None

    def search(self, frame: ImageLike, *, bgr: bool = False) -> Pose | NotLocated:
        """Find the part as `locate` does, but say why if that fails.

        Returns:
            The part's pose, or else an object with a `reason` in words and one of three causes.

        Notes:
            - `"absent"`: nothing reaches `min_score`, less than half of the part's edges are in
              view, the part is mirrored, or it lies far beyond `max_shift`.
            - `"ambiguous"`: the part is symmetric or periodic, can slide along its edges, or is
              there twice. Set limits that leave one pose, or a region around a unique feature.
            - `"out of range"`: the part is found beyond `max_angle` or `max_shift`.
        """
        image = _as_pixels(frame, bgr)
        levels = self._pattern.pyramid(image, window_in(image, self._limits.searched_box()))
        if levels is None:
            height, width = image.shape[:2]
            return NotLocated(
                "absent", f"a frame of {width}x{height} is too small to show the part"
            )
        match = _choose(self._pattern, levels, self._limits, self._min_score)
        if isinstance(match, NotLocated):
            return match
        motions = self._pattern.polished(levels, match.motions[0])[None]
        shift_x, shift_y = self._limits.shifts(motions)[0].tolist()
        centre_x, centre_y = self._limits.centre.tolist()
        return Pose(
            angle=float(degrees_turned(motions)[0]),
            shift=(shift_x, shift_y),
            centre=(centre_x, centre_y),
            score=float(match.scores[0]),
        )


def taught_tolerance(
    reference: Array, parts: Sequence[Array], settings: FixtureSettings
) -> LearntTolerance:
    """Learn the tolerance with which a fixture of these settings locates these good parts."""

    def fixture_with(tolerance: float | None, **limits: Any) -> Fixture:
        region, min_score = settings.region, settings.min_score
        return Fixture(reference, region=region, min_score=min_score, tolerance=tolerance, **limits)

    limited = partial(fixture_with, max_angle=settings.max_angle, max_shift=settings.max_shift)
    return learn_tolerance(reference, parts, settings.min_score, limited, fixture_with)


def _tolerance_for(
    reference: Array, good_parts: Iterable[ImageLike], settings: FixtureSettings, bgr: bool
) -> float | None:
    if settings.tolerance is not None:
        raise InputError("give `tolerance` or `good_parts`, not both")
    is_one = isinstance(good_parts, str | os.PathLike | Image.Image)
    parts = [] if is_one else [_as_pixels(part, bgr) for part in good_parts]
    if len(parts) < MIN_PARTS:
        raise InputError(f"`good_parts` must be a list of {MIN_PARTS} or more images")
    learnt = taught_tolerance(reference, parts, settings)
    if learnt.withheld is not None:
        raise InputError(
            "with the tolerance that these parts need, one that lies the wrong way round would be "
            "located too. If it is symmetric, or cannot lie so, "
            f"pass `tolerance={learnt.withheld:g}`"
        )
    if learnt.located < len(parts) / 2:
        raise InputError(
            f"no tolerance locates even half of the {len(parts)} good parts. Check their scale, "
            "`max_angle` and `max_shift`, and that `region` holds only the part"
        )
    if learnt.hides_mirror:
        message = "within its tolerance the part is its own mirror image, and is located face down"
        warnings.warn(message, BoxwrightWarning, stacklevel=3)
    return learnt.tolerance


def _as_pixels(image: ImageLike, bgr: bool) -> Array:
    """The image as a grey or RGB array. An array is not copied."""
    if isinstance(image, str | os.PathLike):
        return read_image(image)
    if isinstance(image, Image.Image):
        is_plain = image.mode in ("L", "RGB", "F") or image.mode.startswith("I")
        return checked_image(np.asarray(image if is_plain else image.convert("RGB")))
    if not isinstance(image, np.ndarray) or image.dtype.kind not in "buif":
        kind = image.dtype if isinstance(image, np.ndarray) else type(image).__name__
        raise WrongTypeError(
            f"an image must be an array of numbers, a PIL image or a path, not {kind}"
        )
    pixels = checked_image(image)
    return pixels[:, :, ::-1] if bgr and pixels.ndim == 3 else pixels


def _plain(value: Any) -> Any:
    """A NumPy number as Python's own, which the settings ask for."""
    return value.item() if isinstance(value, np.generic) else value


def _region_setting(region: Any) -> dict[str, Any]:
    if region is None:
        return {}
    numbers = as_numbers(region, "region")
    if numbers.shape == (4,):
        return {"box": numbers.tolist()}
    if numbers.ndim == 2 and numbers.shape[1] == 2:
        return {"polygon": numbers.tolist()}
    raise InputError(
        f"region must be a box x1, y1, x2, y2 or a list of x, y points, not shape {numbers.shape}"
    )


def _free_hull(pattern: Pattern, image: Array) -> Array | None:
    hull, margin = pattern.hull(), pattern.scales.cell
    is_free = (hull > margin).all() and (hull < np.subtract(image.shape[1::-1], margin)).all()
    return hull if is_free else None


def _outline(settings: FixtureSettings, image: Array) -> Array:
    height, width = image.shape[:2]
    if settings.region is None:
        return corners_of(np.array([0.0, 0.0, width, height]))
    outline = np.array(settings.region, float)
    if (outline.min(axis=0) >= (width, height)).any():
        raise InputError(f"the region lies outside the reference, which is {width}x{height}")
    return outline


def _choose(
    pattern: Pattern, levels: Pyramid, limits: PoseLimits, min_score: float
) -> EdgeMatches | NotLocated:
    """The one match that is in range and beats all its rivals, or why there is none."""
    matches = pattern.match(levels, limits)
    is_firm = pattern.weakest_scores(matches) >= _WEAKEST_SHARE * min_score
    if pattern.is_loose and len(matches):
        is_firm &= pattern.scores_over_chance(levels, matches) >= _OVER_CHANCE_SHARE * min_score
    good = (matches.scores >= min_score) & is_firm
    allowed = _allowed(matches, limits)
    if not (good & allowed).any():
        if good.any():
            return _why_not_allowed(matches[good], limits)
        return _absent(matches.scores[allowed].max(initial=0), min_score)

    is_best = np.arange(len(matches)) == np.argmax(good & allowed)
    best = matches[is_best]
    others = matches[~is_best].joined(pattern.slid(levels, best))
    rivals = others[others.scores >= _RIVAL_SHARE * best.scores[0]]
    allowed = _allowed(rivals, limits)

    # If the part is clearly face down or out of range, the match in range is only a look-alike.
    for index in np.flatnonzero(~allowed):
        excluded = rivals[index : index + 1]
        if _beats(pattern, excluded, best)[0] or _casts_doubt(pattern, excluded, best):
            return _why_not_allowed(excluded, limits)

    unbeaten = rivals[allowed][~_beats(pattern, best, rivals[allowed])]
    if len(unbeaten):
        # The rivals may be the same pose, not yet fitted to the end.
        settled = pattern.settled(levels, best.joined(unbeaten))
        still_good = _allowed(settled, limits)[0] and settled.scores[0] >= min_score
        if not (still_good and _beats(pattern, settled[:1], settled[1:]).all()):
            return _ambiguous(best.motions[0], unbeaten.motions[0], limits)
        best = settled[:1]
    if _is_only_the_background(pattern, levels, best):
        return NotLocated(
            "ambiguous",
            "some of the reference has moved and the rest has not. "
            "Choose a region that holds only the part",
        )
    return best


def _is_only_the_background(pattern: Pattern, levels: Pyramid, match: EdgeMatches) -> bool:
    """Whether the match has stayed with rails or a lens's rim, while the part moved elsewhere."""
    missed = np.count_nonzero(match.missed)
    least_share, least_score = _LOOSELY_MOVED if pattern.is_loose else _MOVED
    if missed < max(MIN_EDGES, least_share * match.found.size):
        return False
    if not pattern.is_unmoved(match.motions[0]):
        return False
    rest = pattern.match_the_rest(levels, match)
    return bool((rest.found.mean(axis=1) >= least_score).any())


def _allowed(matches: EdgeMatches, limits: PoseLimits) -> Array:
    is_seen = matches.share_in_view >= _MIN_SHARE_IN_VIEW
    return is_seen & limits.allow(matches.motions) & ~is_mirrored(matches.motions)


def _beats(pattern: Pattern, match: EdgeMatches, rivals: EdgeMatches) -> Array:
    """For each rival, whether the frame shows clearly that the one `match` is right instead."""
    expected = pattern.expected(match.motions, rivals.motions)
    return _wins_the_vote(match, rivals, expected) | _explains_away(
        pattern, match, rivals, expected
    )


def _casts_doubt(pattern: Pattern, excluded: EdgeMatches, best: EdgeMatches) -> bool:
    """Whether a loose fixture leans towards a pose that is face down or out of range.

    Parts that differ in shape seldom give a clear vote, and a refusal needs none.
    """
    if not pattern.is_loose:
        return False
    expected = pattern.expected(excluded.motions, best.motions)
    if expected.missed.mean() >= _MIN_SHARE_UNLIKE and excluded.merits[0] > best.merits[0]:
        return True
    return bool(_wins_the_vote(excluded, best, expected, leniency=2)[0])


def _wins_the_vote(
    match: EdgeMatches, rivals: EdgeMatches, expected: EdgeMatches, leniency: float = 1
) -> Array:
    """The edges that a rival should miss, if the match is right, are the ones that tell."""
    telling = expected.missed & match.in_view & rivals.in_view
    votes_for = (telling & match.found & ~rivals.found).sum(axis=1)
    votes_against = (telling & rivals.found & ~match.found).sum(axis=1)
    return (
        (votes_for >= max(_MIN_VOTES, _MIN_SHARE_OF_EDGES * telling.shape[1]))
        & (leniency * votes_for >= _MIN_SHARE_OF_TELLING * telling.sum(axis=1))
        & (leniency * votes_for >= _MIN_MAJORITY * votes_against)
    )


def _explains_away(
    pattern: Pattern, match: EdgeMatches, rivals: EdgeMatches, expected: EdgeMatches
) -> Array:
    """Whether a rival fits only where it overlaps the match, and runs into nothing beyond it.

    This settles a pattern that repeats, but ends where the reference ends.
    """
    if_rival_is_right = pattern.expected(rivals.motions, match.motions)
    only_ours = (match.found & ~if_rival_is_right.found).mean(axis=1)
    only_theirs = (rivals.found & ~expected.found).mean(axis=1)
    we_miss_beyond = (match.missed & ~if_rival_is_right.in_view).mean(axis=1)
    they_miss_beyond = (rivals.missed & ~expected.in_view).mean(axis=1)
    beyond = pattern.beyond_reference(match.motions, rivals.motions)
    they_find_beyond = (rivals.found & beyond).mean(axis=1)
    explains_more = only_ours >= np.maximum(_MIN_SHARE_EXPLAINED, _MIN_MAJORITY * only_theirs)
    doubts = _MIN_MAJORITY * (we_miss_beyond + they_find_beyond)
    pattern_ends = they_miss_beyond >= np.maximum(_MIN_SHARE_OF_EDGES, doubts)
    may_end = (only_ours >= _LARGE_SHARE_EXPLAINED) & (they_find_beyond < _MIN_SHARE_OF_EDGES)
    return explains_more & (pattern_ends | may_end)


def _absent(score: float, min_score: float) -> NotLocated:
    if score >= min_score:
        detail = "the best match lacks the edges that would fix its place"
    else:
        detail = f"the best score is {score:.2f}, and min_score is {min_score:g}"
    return NotLocated("absent", f"the part was not found: {detail}")


def _why_not_allowed(matches: EdgeMatches, limits: PoseLimits) -> NotLocated:
    """What is wrong with the first of these matches."""
    if is_mirrored(matches.motions)[0]:
        return NotLocated("absent", "the part is a mirror image of the reference")
    if matches.share_in_view[0] < _MIN_SHARE_IN_VIEW:
        return NotLocated("absent", "the part was not found, or less than half of it is in view")
    return NotLocated("out of range", limits.describe_excess(matches.motions[0]))


def _ambiguous(motion: Array, rival: Array, limits: PoseLimits) -> NotLocated:
    angle = abs(degrees_turned((np.linalg.inv(motion) @ rival)[None])[0])
    shift, rival_shift = limits.shifts(np.stack([motion, rival]))
    distance = np.hypot(*(shift - rival_shift))
    return NotLocated(
        "ambiguous",
        f"the part fits in two poses, {angle:.0f} degrees and {distance:.0f} pixels apart. "
        "Limit max_angle or max_shift, or choose a region that fits in one way only",
    )

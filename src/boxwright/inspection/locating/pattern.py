"""What is learnt from the reference, and the search from coarse to fine for motions that fit."""

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.inspection.locating.coarse import CoarseSearch, RangeTest
from boxwright.inspection.locating.edges import (
    Edges,
    covered,
    find_edges,
    gradient_noise,
    read_edges,
    sampled,
)
from boxwright.inspection.locating.fitting import EdgeFitter, Matches
from boxwright.inspection.locating.motions import corners_of, distinct, is_mirrored
from boxwright.inspection.locating.pyramid import Level, build_pyramid, window_in

_CELLS_ACROSS = 36
# The sides of a coarse cell. Each can be halved again and again into levels that divide each other.
_CELL_SIDES = np.array([odd * 2**power for power in range(12) for odd in (2, 3)])
# The first look at the reference, which finds the part in it, is about this many pixels across.
_SURVEY_SIDE = 1000
_MIN_SIDE = 16
_MIN_EDGES = 40

# How many edges are fitted at the rough levels, and at the level that gives the score.
_ROUGH_EDGES = 160
_SCORED_EDGES = 1000
# A motion is dropped when its merit is under this share of the best one's.
_KEPT_SHARE_OF_BEST = 0.65
_MAX_SCORED = 10
# Motions that differ by less than this many of a level's pixels at every corner are one motion.
_SAME_WITHIN = 2.5
# The part is tried this many of the scored level's pixels to either side, to see if it can slide.
_SLIDE = 5

_MAX_LOOK_ALIKES = 6
_MIN_LOOK_ALIKE_SCORE = 0.5


class Pattern:
    """The edges inside an outline of the reference, at every level of the search."""

    def __init__(self, image: Array, outline: Array) -> None:
        box = _extent_of_edges(image, outline)
        self.corners = corners_of(box)
        self.centre = (box[:2] + box[2:]) / 2
        self.radius = float(np.hypot(*(box[2:] - box[:2]))) / 2
        self.cell = _cell_side(box)
        self._map_factor = max(self.cell // 4, 1)
        self.scored_factor = max(self.cell // 8, 1)
        rough_factors = [self.cell // 2, self._map_factor]
        # A very large part gets one finer level, to keep its error well under a pixel.
        finest_factor = self.cell // 16 if self.scored_factor >= 4 else self.scored_factor
        self._factors = {*rough_factors, self.scored_factor, finest_factor}

        window = window_in(image, box + np.array([-1, -1, 1, 1]) * (self.radius / 2 + 8))
        levels = self.pyramid(image, window)
        if levels is None:
            raise _featureless()
        noise = gradient_noise(levels[finest_factor]) * finest_factor
        edges = {
            factor: find_edges(level, outline, noise / factor) for factor, level in levels.items()
        }
        if min(len(edges[self.scored_factor]), len(edges[finest_factor])) < _MIN_EDGES:
            raise _featureless()

        def fitter(factor: int, count: int) -> EdgeFitter:
            chosen = sampled(edges[factor], count, self.centre, self.radius)
            return EdgeFitter(chosen, factor, self.centre, self.radius)

        # A fine pattern can blur to nothing at a rough level, which is then left out.
        usable = [factor for factor in rough_factors if len(edges[factor]) >= _MIN_EDGES / 2]
        self._rough = [fitter(factor, _ROUGH_EDGES) for factor in usable or [self.scored_factor]]
        self._scored = fitter(self.scored_factor, _SCORED_EDGES)
        self._finest = fitter(finest_factor, 2 * _SCORED_EDGES)
        self._reference = levels[self.scored_factor]
        map_edges = edges[self._map_factor] or edges[self.scored_factor]
        self._coarse = self._coarse_search(levels[self._map_factor], map_edges, outline, box)
        self._look_alikes = self._find_look_alikes(image, window, levels)

    def pyramid(self, image: Array, window: Array) -> dict[int, Level] | None:
        """The levels that `match` needs, or None if the window is too small to hold the part."""
        if (window[2:] - window[:2]).min() < 2 * self.cell:
            return None
        return build_pyramid(image, window, self._factors)

    def match(self, levels: dict[int, Level], in_range: RangeTest | None) -> Matches:
        """The distinct motions that fit the frame, best first, with all rivals of the best."""
        matches = self._search(levels, in_range)
        if not len(matches):
            return matches
        look_alikes = matches.motions[0] @ self._look_alikes
        is_new = distinct(
            np.concatenate([matches.motions, look_alikes]), self.corners, self._tolerance
        )
        look_alikes = look_alikes[is_new[is_new >= len(matches)] - len(matches)]
        level = levels[self.scored_factor]
        return self._ranked(matches.joined(self._scored.fit(level, look_alikes, (2, 2))))

    def slid(self, levels: dict[int, Level], match: Matches) -> Matches:
        """One match moved both ways in its loosest direction, unless fitting pulls it back."""
        moves = self._scored.loosest_moves(match.found[0], _SLIDE * self.scored_factor)
        slid = self._scored.fit(levels[self.scored_factor], match.motions[0] @ moves, (2,))
        both = match.joined(slid)
        return both[distinct(both.motions, self.corners, self._tolerance)[1:]]

    def polished(self, levels: dict[int, Level], motion: Array) -> Array:
        """The motion after the last steps of fitting, at the finest level."""
        return self._finest.fit(levels[self._finest.factor], motion[None], (3, 2)).motions[0]

    def telling_edges(self, true_motion: Array, other_motions: Array) -> Array:
        """(k, n): the edges that each other motion would miss on a perfect part at `true_motion`."""
        relative = np.linalg.inv(true_motion) @ other_motions
        readings = read_edges(self._reference, self._scored.edges, relative, reach=2)
        is_there = readings.aligned(35) & (readings.rise > 0.15 * self._scored.edges.rise)
        return readings.in_view & ~is_there

    @property
    def _tolerance(self) -> float:
        return _SAME_WITHIN * self.scored_factor

    def _search(self, levels: dict[int, Level], in_range: RangeTest | None) -> Matches:
        motions = self._coarse.propose(levels[self._map_factor], in_range)
        for fitter in self._rough:
            matches = self._ranked(fitter.fit(levels[fitter.factor], motions, (2, 2)), fitter.factor)
            kept = _promising(matches, np.ones(len(matches), bool))
            is_last = fitter is self._rough[-1]
            if is_last:
                kept = kept[:_MAX_SCORED]
            if in_range is not None:
                # Better matches out of range must not crowd out those in it.
                eligible = self._are_in_range(matches.motions, in_range)
                kept = np.union1d(kept, _promising(matches, eligible)[: _MAX_SCORED // 2])
            motions = matches.motions[kept]
        return self._ranked(self._scored.fit(levels[self.scored_factor], motions, (2, 2)))

    def _are_in_range(self, motions: Array, in_range: RangeTest) -> Array:
        x, y = (motions[:, :2] @ [*self.centre, 1]).T
        return in_range(np.degrees(np.arctan2(motions[:, 0, 1], motions[:, 0, 0])), x, y)

    def _ranked(self, matches: Matches, factor: int | None = None) -> Matches:
        ranked = matches[np.argsort(-matches.merits, kind="stable")]
        tolerance = self._tolerance if factor is None else factor
        return ranked[distinct(ranked.motions, self.corners, tolerance)]

    def _coarse_search(self, level: Level, edges: Edges, outline: Array, box: Array) -> CoarseSearch:
        surroundings = corners_of(box + np.array([-1, -1, 1, 1]) * 2 * self.cell)
        inside = covered(level, outline) & covered(level, surroundings)
        return CoarseSearch(level, self.cell, 0.4 * float(np.median(edges.rise)), inside, box)

    def _find_look_alikes(self, image: Array, window: Array, levels: dict[int, Level]) -> Array:
        """The motions, mirrored ones too, under which the reference resembles itself.

        Wherever the part seems to lie, these are the ways in which that could be mistaken.
        """
        x1, _, x2, _ = window
        flip = np.array([[-1, 0, x1 + x2], [0, 1, 0], [0, 0, 1]])
        width = image.shape[1]
        flipped_window = np.array([width - x2, window[1], width - x1, window[3]])
        flip[0, 2] = width
        flipped_levels = build_pyramid(image[:, ::-1], flipped_window, self._factors)
        chosen = []
        for pyramid, to_reference in ((levels, np.eye(3)), (flipped_levels, flip)):
            matches = self._search(pyramid, None)
            motions = to_reference @ matches.motions[matches.scores >= _MIN_LOOK_ALIKE_SCORE]
            chosen.append(motions[:_MAX_LOOK_ALIKES])
        return np.concatenate(chosen)


def _promising(ranked: Matches, eligible: Array) -> Array:
    """The indices of the eligible matches that are not far behind the best eligible one."""
    merits = ranked.merits * eligible
    return np.flatnonzero(merits > _KEPT_SHARE_OF_BEST * merits.max(initial=0))


def _extent_of_edges(image: Array, outline: Array) -> Array:
    """The box around the part's edges. A plain background, and a speck on it, are left out."""
    window = window_in(image, np.concatenate([outline.min(axis=0) - 4, outline.max(axis=0) + 4]))
    sides = window[2:] - window[:2]
    if sides.min() < _MIN_SIDE:
        raise _featureless()
    # One look is enough for most parts. Soft edges stand out from noise only in a smaller copy.
    first_factor = max(round(np.sqrt(sides.prod()) / _SURVEY_SIDE), 1)
    for factor in (2 * first_factor, first_factor):
        level = build_pyramid(image, window, [factor])[factor]
        edges = find_edges(level, outline, gradient_noise(level))
        if len(edges) >= _MIN_EDGES:
            low, high = np.quantile(edges.points.astype(float), [0.005, 0.995], axis=0)
            return np.concatenate([low - 2 * factor, high + 2 * factor])
    raise _featureless()


def _cell_side(box: Array) -> int:
    sides = box[2:] - box[:2]
    size = max(np.sqrt(sides.prod()), sides.max() / 1.5)
    return int(_CELL_SIDES[np.abs(np.log(_CELL_SIDES * _CELLS_ACROSS / size)).argmin()])


def _featureless() -> InputError:
    return InputError(
        "the reference has too few clear edges to locate a part by. Use a sharp, well-lit image, "
        "and a region that includes the part's outline, holes or print"
    )

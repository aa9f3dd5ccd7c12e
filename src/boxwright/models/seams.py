"""Joining the boxes of a frame's tiles across the seams.

Two tiles can only agree or disagree where both can see, so boxes are compared within the strip
that their tiles share. There, two views of one defect coincide even if a seam cut one or both,
and a neighbour does not. Scores play no part.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from boxwright.arrays import Array, offsets_of
from boxwright.boxes.geometry import box_area
from boxwright.boxes.oriented import grown, oriented_box_iou
from boxwright.boxes.overlap import box_iou
from boxwright.detections.combining import join_groups, rank_groups
from boxwright.detections.container import Detections

# Detectors stop a little short of the edge that cuts a defect.
_EDGE_SHARE, _LEAST_EDGE = 0.01, 2.0
_SAME = 0.5
_OUTWARD = np.array([-1, -1, 1, 1])


class _View(NamedTuple):
    """One tile, its boxes' rows, which of each box's four sides a seam cut, and the boxes."""

    tile: Array
    rows: Array
    cut: Array
    boxes: list[list[float]]

    def comes_near(self, other: "_View", distance: float) -> bool:
        """Whether any box is this near the other tile. Most are not, which is quick to tell."""
        left, top, right, bottom = (other.tile + distance * _OUTWARD).tolist()
        return any(
            x1 <= right and x2 >= left and y1 <= bottom and y2 >= top
            for x1, y1, x2, y2 in self.boxes
        )


def join_tiles(
    found_in_tiles: Iterable[Detections],
    tiles: Array,
    tile_wh: tuple[int, int],
    class_agnostic: bool = False,
) -> Detections:
    """Bring each tile's detections into the frame, and join what a seam cut or two tiles saw."""
    width, height = tiles[-1, 2:].tolist()
    tiles_across = np.count_nonzero(tiles[:, 1] == 0)
    parts = [
        found.clip((x2 - x1, y2 - y1)).move(x1, y1, image_shape=(height, width))
        for found, (x1, y1, x2, y2) in zip(found_in_tiles, tiles.tolist(), strict=True)
    ]
    found, starts = Detections.merge(parts), offsets_of([len(part) for part in parts])

    edge = max(_EDGE_SHARE * min(tile_wh), _LEAST_EDGE)
    views = {}
    for number, (window, part) in enumerate(zip(tiles, parts, strict=True)):
        if len(part):
            cut = (np.abs(part.xyxy - window) <= edge) & (window != (0, 0, width, height))
            views[divmod(number, int(tiles_across))] = _View(
                window, np.arange(*starts[number : number + 2]), cut, part.xyxy.tolist()
            )
    links = [
        link for a, b in _neighbours(views) for link in _links(found, a, b, edge, class_agnostic)
    ]
    is_whole = np.concatenate(
        [np.empty(0, bool), *(~view.cut.any(axis=1) for view in views.values())]
    )
    leader = _leaders(found.xyxy, is_whole, sorted(links, reverse=True))
    joined = join_groups(found, rank_groups(found, leader))
    # The rectangle around several oriented boxes can reach past the image.
    return joined if joined.corners is None else joined.clip((width, height))


def _neighbours(views: dict[tuple[int, int], _View]) -> Iterator[tuple[_View, _View]]:
    for (row, column), view in views.items():
        for down, right in ((0, 1), (1, -1), (1, 0), (1, 1), (0, 2), (2, 0)):
            if other := views.get((row + down, column + right)):
                yield view, other


def _links(
    found: Detections, a: _View, b: _View, edge: float, class_agnostic: bool
) -> list[tuple[float, int, int]]:
    """The pairs of rows that are one defect, each with how well they agree."""
    # Below, a box grows by two edges at most, and the strip by one.
    if not (a.comes_near(b, 3 * edge) and b.comes_near(a, 3 * edge)):
        return []
    shared = np.concatenate(
        [np.maximum(a.tile[:2], b.tile[:2]), np.minimum(a.tile[2:], b.tile[2:])]
    )
    if (shared[2:] < shared[:2]).any():
        return []
    # Where tiles barely overlap, cut boxes are drawn on a little so that their ends can meet.
    reach = edge * _OUTWARD * (shared[2:] - shared[:2] <= 2 * edge)[[0, 1, 0, 1]]
    strip = shared + reach
    lowest, highest = strip[[0, 1, 0, 1]], strip[[2, 3, 2, 3]]
    sides = []
    for view, other in ((a, b), (b, a)):
        goes_on = view.cut & ((other.tile - view.tile) * _OUTWARD > 0)
        boxes = (found.xyxy[view.rows] + 2 * reach * goes_on).clip(lowest, highest)
        seen = box_area(boxes) > 0
        sides.append((view.rows[seen], boxes[seen], goes_on[seen].any(axis=1)))
    (rows_a, boxes_a, cut_a), (rows_b, boxes_b, cut_b) = sides
    if not len(rows_a) or not len(rows_b):
        return []

    iou = box_iou(boxes_a, boxes_b)
    area_a, area_b = box_area(boxes_a)[:, None], box_area(boxes_b)
    common = iou * (area_a + area_b) / (1 + iou)
    # A cut part lies within the fuller view. Two cut parts need only meet: a slanting scratch
    # gives boxes that share just the stretch where it crosses the strip.
    same = (
        (iou >= _SAME)
        | (cut_a[:, None] & (common >= _SAME * area_a))
        | (cut_b & (common >= _SAME * area_b))
    )
    if (a.tile[:2] == b.tile[:2]).any():
        same |= cut_a[:, None] & cut_b & (iou > 0)
    if found.class_id is not None and not class_agnostic:
        same &= found.class_id[rows_a, None] == found.class_id[rows_b]
    if found.mask is not None and not reach.any():
        same &= found.mask[rows_a].iou(found.mask[rows_b]) > 0
    if found.corners is not None:
        # Slanting neighbours have much the same extent. Their corners tell them apart.
        near_a, near_b = (grown(found.corners[rows], edge) for rows in (rows_a, rows_b))
        iou = oriented_box_iou(near_a, near_b)
        same &= iou > 0

    # Best matches first, one to one. A cut part that is left over may then join a taken box, since
    # a seam can cut a bent scratch into two parts on one side.
    pairs = sorted(np.argwhere(same).tolist(), key=lambda pair: -iou[pair[0], pair[1]])
    links, free_a, free_b = [], np.ones(len(rows_a), bool), np.ones(len(rows_b), bool)
    for leftovers, (i, j) in itertools.product((False, True), pairs):
        if (free_a[i] & cut_a[i]) | (free_b[j] & cut_b[j]) if leftovers else free_a[i] & free_b[j]:
            links.append((float(iou[i, j]), int(rows_a[i]), int(rows_b[j])))
            free_a[i] = free_b[j] = False
    return links


def _leaders(xyxy: Array, is_whole: Array, links: list[tuple[float, int, int]]) -> Array:
    """Each row's group. No chain of fragments may join two different boxes that were seen whole."""
    leader = list(range(len(xyxy)))

    def find(row: int) -> int:
        while leader[row] != row:
            leader[row] = leader[leader[row]]
            row = leader[row]
        return row

    for _, *pair in links:
        # A group with a whole box is led by one.
        first, second = sorted(map(find, pair), key=lambda row: not is_whole[row])
        if not is_whole[second] or box_iou(xyxy[[first]], xyxy[[second]])[0, 0] >= _SAME:
            leader[second] = first
    return np.array([find(row) for row in range(len(xyxy))], np.intp)

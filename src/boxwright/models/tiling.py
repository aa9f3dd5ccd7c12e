"""The one way to tile: cut a frame up, run a detector on each piece, and join across the seams."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from boxwright.arrays import Array, as_numbers, offsets_of
from boxwright.boxes.formats import convert_boxes
from boxwright.boxes.oriented import grown, oriented_box_iou
from boxwright.boxes.overlap import box_area, box_iou
from boxwright.boxes.tile_grid import most_overlap, tile_windows
from boxwright.detections.combining import join_groups, rank_groups
from boxwright.detections.container import Detections
from boxwright.errors import InputError
from boxwright.masks.regions import Regions, joined_where_touching
from boxwright.masks.runs import Runs
from boxwright.models.prepare import NO_LEVEL
from boxwright.models.run_settings import RunSettings

Found = TypeVar("Found", bound=Detections | Regions)

# Detectors stop a little short of the edge that cuts a defect.
_EDGE_SHARE, _LEAST_EDGE = 0.01, 2.0
_SAME = 0.5
_OUTWARD = np.array([-1, -1, 1, 1])

# It flags the tiles, or other boxes in whole pixels, that hold a pixel which matters.
TileChoice: TypeAlias = Callable[[Array], Array]


def run_on_tiles(
    image: Array,
    find_in_each: Callable[[list[Array]], Iterable[Found]],
    tile_wh: tuple[int, int],
    overlap: int | tuple[int, int],
    class_agnostic: bool = False,
    *,
    needed: TileChoice | None = None,
    combine_gap: float = 0,
) -> Found:
    """Give views of an image's tiles to `find_in_each`, and join the boxes or regions it finds.

    With `needed`, only those tiles are run at first. Then so is each tile that a defect which
    matters reaches into, or comes within `combine_gap` of, until there is no other. So such a
    defect has the same size and score as if all tiles had been run.

    References:
        "Slicing Aided Hyper Inference and Fine-tuning for Small Object Detection",
        arXiv:2202.06934, for running on overlapping tiles. The joining is Boxwright's own.
    """
    tiles = tiles_over(image, tile_wh, overlap)
    is_wanted = np.ones(len(tiles), bool) if needed is None else needed(tiles)
    if not is_wanted.any():  # A detector that has failed must still be found out.
        is_wanted = ~is_wanted
    by_tile: dict[int, Any] = {}
    runs: list[Any] = []
    while numbers := [n for n in np.flatnonzero(is_wanted).tolist() if n not in by_tile]:
        views = [image[y1:y2, x1:x2] for x1, y1, x2, y2 in tiles[numbers].tolist()]
        for number, found in zip(numbers, find_in_each(views), strict=True):
            by_tile[number] = _in_frame(found, tiles[number].tolist(), image.shape)
            runs.append(getattr(found, "made_by", None))
        parts = dict(sorted(by_tile.items()))
        if isinstance(found, Regions):
            joined: Any = _join_regions(list(parts.values()))
        else:
            joined = _join_boxes(parts, tiles, tile_wh, class_agnostic)
        if needed is not None:
            is_wanted = is_wanted | _reached_by(joined, tiles, needed, combine_gap)
    if isinstance(joined, Regions):
        return cast(Found, joined)
    if all(runs) and not class_agnostic and RunSettings.are_alike(runs):
        joined.made_by = run = RunSettings.shared_by(runs)
        if run.detector.tile is None:  # A model that is called from a user's function.
            settings = run.detector.with_tiles(tile_wh, checked_overlap(tile_wh, overlap))
            joined.made_by = replace(run, detector=settings)
    return cast(Found, joined)


def _edge_of(tile_wh: Iterable[int]) -> float:
    return max(_EDGE_SHARE * min(tile_wh), _LEAST_EDGE)


def _reached_by(
    found: Detections | Regions, tiles: Array, needed: TileChoice, combine_gap: float
) -> Array:
    """Flag the tiles that may hold more of a defect which has a pixel that matters."""
    if isinstance(found, Regions):
        xyxy = convert_boxes(found.runs.extents()[0], "xywh", "xyxy")
    else:
        xyxy = found.xyxy
    if not len(xyxy):
        return np.zeros(len(tiles), bool)
    groups = Detections(xyxy).with_combined(combine_gap).xyxy if combine_gap else xyxy
    mattering = groups[needed((groups + _OUTWARD).round().clip(0))]
    # `_links` joins pieces that are up to three edges apart.
    reach = combine_gap + 3 * _edge_of(tiles[0, 2:] - tiles[0, :2]) + 1
    return np.asarray(box_iou(tiles + reach * _OUTWARD, mattering).any(axis=1))


def _in_frame(found: Detections | Regions, tile: list[int], image_shape: tuple[int, ...]) -> Any:
    """Copy what was found in a tile to the frame's pixels, before a detector reuses its memory."""
    x1, y1, x2, y2 = tile
    if isinstance(found, Regions):
        moved = found.runs.rows + np.array([x1, y1, y1], np.int32)
        return found._replace(runs=Runs(moved, found.runs.starts))
    return found.clip((x2 - x1, y2 - y1)).move(x1, y1, image_shape=(image_shape[0], image_shape[1]))


def tiles_over(image: Array, tile_wh: tuple[int, int], overlap: int | tuple[int, int]) -> Array:
    """Give x1, y1, x2, y2 of each tile, row by row."""
    height, width = image.shape[:2]
    return tile_windows((width, height), tile_wh, checked_overlap(tile_wh, overlap))


def checked_overlap(tile_wh: tuple[int, int], overlap: int | tuple[int, int]) -> tuple[int, int]:
    """Give the overlap across and down. Raise unless tiles of this size can share so much."""
    across, down = across_and_down(overlap, "overlap").tolist()
    most_across, most_down = map(most_overlap, tile_wh)
    if not (0 <= across <= most_across and 0 <= down <= most_down):
        most = f"{most_across} across and {most_down} down"
        if across == down:
            most = str(min(most_across, most_down))
        raise InputError(f"the overlap must be from 0 to {most}, three quarters of the tile")
    return int(across), int(down)


def across_and_down(value: int | tuple[int, int], name: str) -> Array:
    """Give two numbers for a size that may have been given as one."""
    numbers = as_numbers(value, name)
    if numbers.shape not in ((), (1,), (2,)):
        raise InputError(f"{name} must be one number, or two for across and down, not {value!r}")
    return np.broadcast_to(numbers, 2)


def _join_regions(parts: list[Regions]) -> Regions:
    """Join the regions of all tiles. A score for a whole tile stays apart.

    They are joined where their pixels touch, before any is dropped for its score. So a defect that
    a seam cuts has one outline, whatever confidence the model is run at.
    """
    found = Regions.merge(parts)
    is_whole_tile = found.level == NO_LEVEL
    outlined = joined_where_touching(found.take(np.flatnonzero(~is_whole_tile)))
    return Regions.merge([outlined, found.take(np.flatnonzero(is_whole_tile))])


class _TileBoxes(NamedTuple):
    """One tile, its boxes' rows, which of each box's four sides a seam cut, and the boxes."""

    tile: Array
    rows: Array
    cut: Array
    boxes: list[list[float]]

    def comes_near(self, other: "_TileBoxes", distance: float) -> bool:
        """Whether any box is this near the other tile. Most are not, which is quick to tell."""
        left, top, right, bottom = (other.tile + distance * _OUTWARD).tolist()
        return any(
            x1 <= right and x2 >= left and y1 <= bottom and y2 >= top
            for x1, y1, x2, y2 in self.boxes
        )


def _join_boxes(
    parts: dict[int, Detections], tiles: Array, tile_wh: tuple[int, int], class_agnostic: bool
) -> Detections:
    """Join the boxes of the tiles, by their numbers, where a seam cut them or two tiles saw them.

    Two tiles can only agree or disagree where both can see, so boxes are compared within the strip
    that their tiles share. There, two views of one defect coincide even if a seam cut one or both,
    and a neighbour does not. Scores play no part.
    """
    width, height = tiles[-1, 2:].tolist()
    tiles_across = np.count_nonzero(tiles[:, 1] == 0)
    found = Detections.merge(list(parts.values()))
    starts = offsets_of([len(part) for part in parts.values()])

    edge = _edge_of(tile_wh)
    views = {}
    for (number, part), start in zip(parts.items(), starts.tolist(), strict=False):
        if len(part):
            window = tiles[number]
            cut = (np.abs(part.xyxy - window) <= edge) & (window != (0, 0, width, height))
            views[divmod(number, int(tiles_across))] = _TileBoxes(
                window, start + np.arange(len(part)), cut, part.xyxy.tolist()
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


def _neighbours(
    views: dict[tuple[int, int], _TileBoxes],
) -> Iterator[tuple[_TileBoxes, _TileBoxes]]:
    for (row, column), view in views.items():
        for down, right in ((0, 1), (1, -1), (1, 0), (1, 1), (0, 2), (2, 0)):
            if other := views.get((row + down, column + right)):
                yield view, other


def _links(
    found: Detections, a: _TileBoxes, b: _TileBoxes, edge: float, class_agnostic: bool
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

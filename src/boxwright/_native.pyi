from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def nms(
    xyxy: _Array,
    scores: _Array,
    classes: _Array | None,
    offsets: _Array | None,
    threshold: float,
    keep: _Array,
    /,
) -> None: ...
def plain_nms(
    xyxy: _Array, scores: _Array, classes: _Array, threshold: float, /
) -> tuple[_Array, _Array, _Array] | None: ...
def nms_rows(rows: _Array, threshold: float, keep: _Array, /) -> None: ...
def soft_nms(
    xyxy: _Array,
    scores: _Array,
    classes: _Array | None,
    sigma: float,
    min_score: float,
    out: _Array,
    /,
) -> None: ...
def link_boxes(xyxy: _Array, classes: _Array, gap: float, leader: _Array, /) -> None: ...
def fuse_boxes(
    xyxy: _Array, scores: _Array, classes: _Array | None, threshold: float, group: _Array, /
) -> tuple[_Array, _Array]: ...
def merge_boxes(
    xyxy: _Array,
    scores: _Array,
    classes: _Array | None,
    threshold: float,
    over_smaller: bool,
    group: _Array,
    /,
) -> None: ...
def prepare_input(
    image: _Array,
    first_red: int,
    rules: _Array,
    left: int,
    top: int,
    width: int,
    height: int,
    antialias: bool,
    may_use_threads: bool,
    out: _Array,
    /,
) -> None: ...
def fill_from_grey(grey: _Array, image: _Array, /) -> None: ...
def draw_frames(boxes: _Array, colors: _Array, thickness: int, image: _Array, /) -> None: ...
def unpack(packed: _Array, bits: int, in_pairs: bool, out: _Array, /) -> None: ...
def copy_as_rgb(image: _Array, is_bgr: bool, out: _Array, /) -> None: ...
def demosaic(mosaic: _Array, first_red: int, out: _Array, /) -> None: ...
def match(
    truth_starts: _Array,
    truth_xyxy: _Array,
    truth_classes: _Array,
    truth_sizes: _Array,
    crowd: _Array,
    starts: _Array,
    xyxy: _Array,
    classes: _Array,
    sizes: _Array,
    scores: _Array,
    overlaps: _Array | None,
    thresholds: _Array,
    ranges: _Array,
    out: _Array,
    /,
) -> None: ...
def accumulate(
    outcomes: _Array,
    scores: _Array,
    rows: _Array,
    truth_counts: _Array,
    recalls: _Array,
    caps: _Array,
    precision: _Array,
    hits: _Array,
    /,
) -> None: ...
def box_overlap(a: _Array, b: _Array, over_smaller: bool, out: _Array, /) -> None: ...

# Oriented boxes are (n, 4, 2) corners.
def oriented_overlap(a: _Array, b: _Array, over_smaller: bool, out: _Array, /) -> None: ...
def oriented_nms(
    corners: _Array,
    scores: _Array,
    classes: _Array | None,
    offsets: _Array | None,
    threshold: float,
    keep: _Array,
    /,
) -> None: ...
def oriented_rings(corners: _Array, out: _Array, /) -> None: ...
def oriented_areas(corners: _Array, out: _Array, /) -> None: ...
def smallest_rectangles(points: _Array, starts: _Array, out: _Array, /) -> None: ...

# Masks are (runs, starts): (m, 3) int32 rows x, top, bottom, and where each mask's runs start.
_Masks = tuple[_Array, _Array]

def encode_masks(stack: _Array, crops: _Array, at_origin: bool, /) -> _Masks: ...
def decode_masks(runs: _Array, starts: _Array, x: int, y: int, out: _Array, /) -> None: ...
def blend_masks(
    runs: _Array, starts: _Array, colors: _Array, alpha: int, image: _Array, /
) -> None: ...
def masks_from_counts(items: list[bytes | _Array], crops: _Array, /) -> _Masks: ...
def masks_to_counts(
    runs: _Array, starts: _Array, height: int, width: int, compressed: bool, /
) -> list[Any]: ...
def fill_polygons(
    points: _Array, rings: _Array, parts: _Array, height: int, width: int, /
) -> _Masks: ...
def unite_masks(runs: _Array, starts: _Array, members: _Array, groups: _Array, /) -> _Masks: ...
def intersect_masks(
    a_runs: _Array, a_starts: _Array, b_runs: _Array, b_starts: _Array, subtract: bool, /
) -> _Masks: ...
def mask_overlap(
    a_runs: _Array,
    a_starts: _Array,
    a_crops: _Array,
    b_runs: _Array,
    b_starts: _Array,
    b_crops: _Array,
    over_smaller: bool,
    out: _Array,
    /,
) -> None: ...
def mask_nms(
    runs: _Array,
    starts: _Array,
    bounds: _Array,
    scores: _Array,
    classes: _Array | None,
    threshold: float,
    keep: _Array,
    /,
) -> None: ...
def mask_extents(runs: _Array, starts: _Array, tight: _Array, area: _Array, /) -> None: ...
def mask_rectangles(runs: _Array, starts: _Array, out: _Array, /) -> None: ...
def regions_over(scores: _Array, level: float, slack: float, /) -> tuple[_Masks, _Array]: ...
def labelled_regions(labels: _Array, background: int, /) -> tuple[_Masks, _Array]: ...
def read_coco_boxes(
    text: _Array, table: _Array, /
) -> tuple[int, int, _Array, _Array, _Array, _Array, _Array]: ...
def plain_image_size(header: bytes, /) -> tuple[int, int]: ...
def plain_image_sizes(paths: list[str], out: _Array, /) -> None: ...
def measure_segmentations(
    shapes: list[Any] | tuple[_Array, ...], size_wh: _Array, out: _Array, /
) -> None: ...
def segmentation_overlaps(
    shapes: list[Any] | tuple[_Array, ...],
    classes: _Array,
    starts: _Array,
    true_shapes: list[Any] | tuple[_Array, ...],
    true_classes: _Array,
    true_starts: _Array,
    is_crowd: _Array,
    size_wh: _Array,
    out: _Array,
    /,
) -> None: ...
def close_pairs(a: _Array, b: _Array, least: float, /) -> _Array: ...
def measure_quality(
    image: _Array, first_red: int, white: int, most_patches: int, out: _Array, /
) -> None: ...
def align_cells(
    thumbnail: _Array, usual: _Array, reach: int, cells: _Array, /
) -> tuple[int, int]: ...
def read_spots(
    image: _Array, first_red: int, white: int, matrix: _Array, out: _Array, /
) -> None: ...
def read_edges(
    image: _Array, edges: _Array, matrices: _Array, reach: int, out: _Array, /
) -> None: ...
def outer_edges(
    image: _Array, x1: float, y1: float, x2: float, y2: float, out: _Array, /
) -> bool: ...

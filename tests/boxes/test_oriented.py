import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from reference import oriented as reference
from strategies import scenes, seeds, stacks, thresholds

import boxwright as bw
from boxwright.boxes.oriented import enclosing_corners, in_ring_order, oriented_area

SQUARE = [[0, 0], [2, 0], [2, 2], [0, 2]]
DIAMOND = [[1, 0], [2, 1], [1, 2], [0, 1]]


def turned(*rows):
    return bw.convert_boxes(rows, "cxcywh_degrees", "corners")


def rectangles(corners):
    return bw.convert_boxes(corners, "corners", "cxcywh_degrees")


@st.composite
def awkward_boxes(draw):
    """A box with its copy, neighbours that touch it, nested, thin and flat ones, in any order."""
    rng = draw(seeds)
    degrees = draw(st.sampled_from([0, 90, 45, 1e-7]) | st.floats(-180, 180))
    length, width = rng.uniform(1, 300), draw(st.sampled_from([0.01, 1, 40]))
    x, y = rng.uniform(-1, 1, 2) * draw(st.sampled_from([0, 100, 20_000]))
    box = turned([x, y, length, width, degrees])[0]
    along, across = box[1] - box[0], box[3] - box[0]
    boxes = np.array(
        [
            box,
            box + along,
            box + across,
            box + along + across,
            box + along * rng.random(),
            (box + box[0]) / 2,
            (box + np.array([x, y])) / 2,
            box[[0, 1, 1, 0]],
            box[[0, 0, 0, 0]],
            turned([x, y, length, width, degrees + rng.choice([1e-9, 0.01, 30, 90])])[0],
            rng.uniform(-50, 50, (4, 2)) + np.array([x, y]),
            rng.integers(0, 4, (4, 2)) + np.round((x, y)),
        ]
    )
    order = draw(st.sampled_from([[0, 1, 2, 3], [3, 2, 1, 0], [2, 3, 0, 1], [0, 1, 3, 2]]))
    is_reordered = rng.random(len(boxes)) < 0.5
    boxes[is_reordered] = boxes[is_reordered][:, order]
    return boxes


def shapely_overlaps(corners, over):
    # On a fixed grid GEOS is robust against edges that nearly coincide. In floats it is not.
    shapes = shapely.convex_hull(shapely.multipoints(corners - corners[0, 0]))
    area = shapely.area(shapes)
    shapes[area == 0] = shapely.Polygon()
    shared = shapely.area(shapely.intersection(shapes[:, None], shapes, grid_size=2.0**-42))
    whole = area[:, None] + area - shared if over == "union" else np.minimum.outer(area, area)
    return np.divide(shared, whole, out=np.zeros_like(shared), where=shared > 0)


@given(awkward_boxes(), st.sampled_from(["union", "smaller"]))
def test_overlap_equals_shapelys(boxes, over):
    ours = bw.oriented_box_iou(boxes, boxes, over=over)
    np.testing.assert_allclose(ours, shapely_overlaps(boxes, over), rtol=0, atol=1e-9)


@given(awkward_boxes())
def test_overlap_equals_that_in_exact_fractions(boxes):
    exact = [reference.iou(boxes[0], other) for other in boxes]
    np.testing.assert_allclose(bw.oriented_box_iou(boxes[:1], boxes)[0], exact, rtol=0, atol=1e-10)


@given(awkward_boxes())
def test_a_box_overlaps_itself_by_exactly_one_and_a_flat_one_by_nothing(boxes):
    overlaps = bw.oriented_box_iou(boxes, boxes)
    assert overlaps.diagonal().tolist() == (oriented_area(boxes) > 0).tolist()
    assert not overlaps[7:9].any()


def test_boxes_that_are_apart_share_exactly_nothing_though_their_extents_meet():
    side_by_side = turned(*([10 * i, -10 * i, 300, 3, 45.1] for i in range(9)))
    assert (bw.oriented_box_iou(side_by_side, side_by_side) == np.eye(9)).all()


@given(scenes())
def test_upright_boxes_overlap_as_box_iou_says(scene):
    xyxy = np.sort(scene[0].reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    corners = bw.convert_boxes(xyxy, "xyxy", "corners")
    ours = bw.oriented_box_iou(corners, corners[::2])
    np.testing.assert_allclose(ours, bw.box_iou(xyxy, xyxy[::2]), rtol=0, atol=1e-9)


def test_a_matrix_that_threads_share_equals_its_rows():
    rng = np.random.default_rng(0)
    boxes = turned(*rng.uniform(0, [900, 900, 80, 30, 180], (1001, 5)))
    by_rows = [bw.oriented_box_iou(part, boxes) for part in np.array_split(boxes, 9)]
    assert (bw.oriented_box_iou(boxes, boxes) == np.vstack(by_rows)).all()


def turned_scene(scene, rng):
    xyxy, scores, classes = scene
    angles = rng.choice([0, 20, 25, 45, 110], (len(xyxy), 1))
    rows = np.hstack([bw.convert_boxes(xyxy, "xyxy", "cxcywh"), angles])
    return bw.Detections(None, classes, scores, corners=turned(*rows))


def assert_nms_is_greedy(found, threshold):
    overlaps = bw.oriented_box_iou(found.corners, found.corners)
    keep = reference.nms(overlaps, found.confidence, found.class_id, threshold)
    assert found.with_oriented_nms(threshold) == found[keep]


@given(scenes(), seeds, thresholds)
def test_nms_equals_plain_greedy_suppression(scene, rng, threshold):
    assert_nms_is_greedy(turned_scene(scene, rng), threshold)


def test_nms_of_thousands_equals_plain_greedy_suppression():
    rng = np.random.default_rng(1)
    xyxy = bw.convert_boxes(rng.uniform(0, [900, 900, 120, 40], (4200, 4)), "xywh", "xyxy")
    scene = xyxy, rng.random(4200).round(2), rng.integers(2, size=4200)
    assert_nms_is_greedy(turned_scene(scene, rng), 0.3)


@pytest.mark.parametrize(
    ("corners", "message"),
    [
        ([[0, 0, 1, 1]], "convert_boxes"),
        ([SQUARE[:3]], r"\(n, 4, 2\)"),
        ([[[np.nan, 0], *SQUARE[1:]]], "NaN"),
        ([[[1e16, 0], *SQUARE[1:]]], "beyond 1e15"),
    ],
)
def test_unsound_corners_are_refused(corners, message):
    with pytest.raises(bw.BoxwrightError, match=message):
        bw.oriented_box_iou([SQUARE], corners)


@given(arrays(float, (6, 4, 2), elements=st.floats(-1e15, 1e15)))
def test_any_finite_corners_give_overlaps_from_0_to_1_and_finite_sizes(corners):
    overlaps = bw.oriented_box_iou(corners, corners)
    assert ((overlaps >= 0) & (overlaps <= 1)).all()
    assert np.isfinite(rectangles(corners)).all()
    assert_nms_is_greedy(bw.Detections(None, [0] * 6, np.arange(6.0), corners=corners), 0.3)


def test_no_boxes_overlap_nothing():
    assert bw.oriented_box_iou([], [SQUARE]).shape == (0, 1)
    assert bw.oriented_box_iou([SQUARE], []).shape == (1, 0)


def test_the_angle_is_opencvs():
    import cv2

    theirs = cv2.boxPoints(((50, 40), (30, 10), 25))
    assert bw.oriented_box_iou(turned([50, 40, 30, 10, 25]), [theirs]) == pytest.approx(1)


@given(st.floats(-89.9, 89.9), st.floats(0, 99), st.integers(-2, 2))
def test_corners_give_back_the_longer_side_first_and_its_angle(degrees, width, half_turns):
    corners = turned([5, 7, width, 100, degrees + 90 + 180 * half_turns])
    assert rectangles(corners)[0] == pytest.approx([5, 7, 100, width, degrees], abs=1e-6)


def test_oriented_formats_convert_to_shares_radians_and_extents():
    shares = bw.convert_boxes([DIAMOND], "corners", "cornersn", size_wh=(4, 2))
    assert shares[0, 1].tolist() == [0.5, 0.5]
    assert bw.convert_boxes(shares, "cornersn", "xywh", size_wh=(4, 2)).tolist() == [[0, 0, 2, 2]]
    radians = bw.convert_boxes([[0, 0, 4, 2, 30]], "cxcywh_degrees", "cxcywh_radians")
    assert radians[0] == pytest.approx([0, 0, 4, 2, np.pi / 6])
    with pytest.raises(bw.BoxwrightError, match="size_wh"):
        bw.convert_boxes(shares, "cornersn", "corners")


@given(awkward_boxes())
def test_the_ring_outlines_the_hull(boxes):
    hulls = shapely.convex_hull(shapely.multipoints(boxes))
    rings = shapely.polygons(in_ring_order(boxes))
    np.testing.assert_allclose(shapely.area(rings), shapely.area(hulls), atol=1e-8)


@given(awkward_boxes())
def test_the_rectangle_around_a_group_holds_it_and_is_no_shorter_than_a_member(boxes):
    around = enclosing_corners(boxes, np.array([0, len(boxes)]))
    distances = shapely.distance(shapely.polygons(around), shapely.points(boxes.reshape(-1, 2)))
    assert distances.max() < 1e-8
    assert rectangles(around)[0, 2] >= rectangles(boxes)[:, 2].max() - 1e-8


@given(stacks())
def test_a_masks_corners_have_its_length_and_width_and_hold_its_pixels(stack):
    masks = bw.CompactMask.from_dense(stack)
    corners = masks.to_corners()
    sides = np.column_stack([masks.length, masks.width])
    np.testing.assert_allclose(rectangles(corners)[:, 2:4], sides, atol=1e-9)
    row, y, x = np.nonzero(stack)
    assert shapely.contains_xy(shapely.polygons(corners)[row], x + 0.5, y + 0.5).all()

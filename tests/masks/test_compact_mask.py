import warnings
from types import SimpleNamespace as Thing

import numpy as np
import pytest
from reference.masks import art

import boxwright as bw
from boxwright import CompactMask

RING = art(
    ".....",
    ".###.",
    ".#.#.",
    ".###.",
)
FULL = np.ones((1, 4, 5), bool)


def test_maxima_are_inclusive_and_pixels_outside_are_dropped():
    masks = CompactMask.from_dense(RING[None], [[1.9, -7, 2.9, 2]], (4, 5))
    assert masks.bbox_xyxy.tolist() == [[1, 0, 2, 2]]
    assert np.array_equal(masks.crop(0), art("..", "##", "#."))


@pytest.mark.parametrize("box", [[3, 0, 2, 3], [5, 0, 9, 3], [-9, -9, -1, 2], [0, 1e30, 3, 2e30]])
def test_a_box_without_pixels_gives_an_empty_1x1_crop(box):
    assert CompactMask.from_dense(FULL, [box], (4, 5)).crop(0).tolist() == [[False]]


def test_a_hole_is_kept():
    masks = CompactMask.from_dense(RING[None])
    (((outline, hole),),) = masks.to_polygons()
    assert (outline.min(axis=0).tolist(), outline.max(axis=0).tolist()) == ([1, 1], [4, 4])
    assert hole.mean(axis=0).tolist() == masks.centroid[0].tolist() == [2.5, 2.5]
    assert masks.perimeter.tolist() == [16]


def test_a_line_one_pixel_high():
    dense = np.zeros((1, 80, 100), bool)
    dense[0, 7, 10:60] = True
    masks = CompactMask.from_dense(dense)
    found = bw.Detections(masks.xyxy, mask=masks)
    assert found.xyxy.tolist() == [[10, 7, 60, 8]]
    assert [*found.area, *found.mask_area, *masks.length, *masks.width] == [50, 50, 50, 1]


def test_a_diagonal_scratch_is_measured_along_itself():
    masks = CompactMask.from_dense(np.eye(100, dtype=bool)[None])
    assert (masks.length[0], masks.width[0]) == pytest.approx((100 * 2**0.5, 2**0.5))


SQUARE = [[10, 10], [20, 10], [20, 20], [10, 20]]


@pytest.mark.parametrize(
    "polygon",
    [SQUARE, [SQUARE], np.ravel(SQUARE), [np.ravel(SQUARE).tolist()], np.array(SQUARE)[:, None]],
)
def test_a_square_in_every_spelling(polygon):
    masks = CompactMask.from_polygons([polygon], (80, 100))
    assert masks == CompactMask.from_boxes([[10, 10, 20, 20]], (80, 100))


def test_areas_past_32_bits():
    shape = (200_000, 150_000)
    masks = CompactMask.from_boxes([[0, 0, 150_000, 200_000], [0, 0, 150_000, 50_000]], shape)
    assert masks.area.tolist() == [30_000_000_000, 7_500_000_000]
    assert masks.iou(masks)[0, 1] == 0.25
    assert CompactMask.from_coco_rle(masks.to_coco_rle()) == masks
    assert CompactMask([[0, 30_000_000_000]], [shape], [[0, 0]], shape) == masks[:1]
    assert CompactMask.from_polygons(masks.to_polygons(), shape) == masks
    assert (masks[:1] - masks[1:]).centroid.tolist() == [[75_000, 125_000]]
    assert (masks.length[0], masks.perimeter[0]) == (200_000, 700_000)


def rle(counts, size=(2, 2)):
    return lambda: CompactMask.from_coco_rle([{"size": size, "counts": counts}])


BAD = {
    "2-D stack": lambda: CompactMask.from_dense(RING),
    "other shape": lambda: CompactMask.from_dense(FULL, [[0, 0, 1, 1]], (5, 4)),
    "too few boxes": lambda: CompactMask.from_dense(FULL, [], (4, 5)),
    "NaN box": lambda: CompactMask.from_dense(FULL, [[0, 0, np.nan, 1]], (4, 5)),
    "probabilities": lambda: CompactMask.from_dense(FULL * 0.3),
    "short runs": lambda: CompactMask([[1, 2]], [[2, 2]], [[0, 0]], (4, 5)),
    "negative run": lambda: CompactMask([[5, -1]], [[2, 2]], [[0, 0]], (4, 5)),
    "runs that overflow": lambda: CompactMask([[2**62] * 4 + [4]], [[2, 2]], [[0, 0]], (4, 5)),
    "crop outside": lambda: CompactMask([[4]], [[2, 2]], [[4, 0]], (4, 5)),
    "offset that wraps": lambda: CompactMask([[4]], [[2, 2]], [[2**32, 0]], (4, 5)),
    "too few offsets": lambda: CompactMask([[4]], [[2, 2]], [], (4, 5)),
    "past the limit": lambda: CompactMask.from_boxes([], (1_000_001, 5)),
    "too many runs": lambda: CompactMask.from_boxes([[0, 0, 1e6, 1]] * 201, (1, 10**6)),
    "odd polygon": lambda: CompactMask.from_polygons([[1, 2, 3]], (4, 5)),
    "NaN polygon": lambda: CompactMask.from_polygons([[0, 0, 1, np.nan, 3, 3]], (4, 5)),
    "text polygon": lambda: CompactMask.from_polygons(["abc"], (4, 5)),
    "cut string": rle("1P"),
    "foreign letter": rle("4é"),
    "endless number": rle("o" * 40 + "0"),
    "long string": rle("14"),
    "no counts": rle(None),
    "zero size": rle("0", (0, 0)),
    "no dict": lambda: CompactMask.from_coco_rle(["4"]),
    "merge of nothing": lambda: CompactMask.merge([]),
    "two images": lambda: CompactMask.from_dense(FULL).iou(CompactMask.from_dense(FULL[:, :2])),
    "unpaired": lambda: CompactMask.from_dense(FULL)[[0, 0]] & CompactMask.from_dense(FULL)[:0],
    "too few masks": lambda: bw.Detections(np.zeros((2, 4)), mask=FULL),
    "drawn on another size": lambda: bw.draw_masks(
        RING[1:] * 1, bw.Detections([[0] * 4], mask=FULL)
    ),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input_is_a_value_error(case):
    with pytest.raises(ValueError) as caught:
        BAD[case]()
    assert isinstance(caught.value, bw.BoxwrightError)


def test_a_damaged_pickle_is_refused():
    version, rows, *rest = CompactMask.from_dense(RING[None]).__getstate__()
    with pytest.raises(ValueError, match="damaged"):
        object.__new__(CompactMask).__setstate__((version, rows[::-1], *rest))


def test_masks_follow_their_detections():
    xyxy = np.array([[2, 2, 6, 4], [10, 0, 12, 8]])
    found = bw.Detections(xyxy, [0, 0], [0.5, 0.6], mask=CompactMask.from_boxes(xyxy, (10, 20)))
    changed = [
        found[::-1],
        bw.Detections.merge([found[1], bw.Detections.empty(), found]),
        found.move(3, 1),
        found.move(100, 50, image_shape=(100, 200)),
        found.scale(3, 0.5),
        found.clip((11, 3)),
        found.with_nms().with_soft_nms(),
        bw.DetectionsBatch.from_frames([found[0], found]).with_nms()[1],
    ]
    for result in changed:
        assert result.mask.xyxy.tolist() == result.xyxy.tolist()
    assert found != bw.Detections(xyxy, [0, 0], [0.5, 0.6])
    found.mask = np.ones((2, 10, 20), bool)
    assert (len(found.with_nms()), len(found.with_mask_nms())) == (2, 1)
    assert len(bw.Detections.empty().with_mask_nms().mask_area) == 0


def test_adapters_bring_masks_along():
    box, one = np.array([[1.0, 1, 4, 4]]), np.ones(1)
    instances = Thing(
        pred_boxes=Thing(tensor=box), scores=one, pred_classes=one, pred_masks=RING[None]
    )
    segments = {
        "segmentation": RING * 8.0 - 1,
        "segments_info": [{"id": 7, "label_id": 1, "score": 1}],
    }
    (encoded,) = CompactMask.from_dense(RING[None]).to_coco_rle()
    expected = bw.Detections(box, [1], [1], mask=RING[None])
    with warnings.catch_warnings(action="ignore"):
        theirs = expected.to_supervision()
    assert [expected] * 5 == [
        bw.Detections.from_detectron2({"instances": instances}),
        bw.Detections.from_transformers(segments),
        bw.Detections.from_transformers({"masks": RING[None] * 0.9, "labels": one, "scores": one}),
        bw.Detections.from_coco_annotations(
            [{"segmentation": encoded, "category_id": 1, "score": 1}]
        ),
        bw.Detections.from_supervision(theirs),
    ]
    prediction = {"x": 15, "y": 15, "width": 10, "height": 10, "class": "a", "confidence": 1}
    prediction["points"] = [{"x": x, "y": y} for x, y in SQUARE]
    result = {"image": {"width": 100, "height": 80}, "predictions": [prediction]}
    assert bw.Detections.from_roboflow(result, ["a"]).mask_area.tolist() == [100]


def test_ultralytics_masks_lose_their_letterbox():
    boxed = np.zeros((1, 64, 64), np.float32)
    boxed[0, 16 + 4 : 16 + 10, 8:20] = 1
    boxes = Thing(xyxy=np.array([[80, 40, 200, 100]]), conf=np.ones(1), cls=np.zeros(1))
    result = Thing(boxes=boxes, masks=Thing(data=boxed), orig_shape=(320, 640))
    assert bw.Detections.from_ultralytics(result).mask == CompactMask.from_boxes(
        boxes.xyxy, (320, 640)
    )

"""Adapters for further frameworks, on stand-ins. `tests/frameworks` has the real classes."""

from types import SimpleNamespace as Record

import numpy as np
import pytest
import supervision as sv

import boxwright as bw

D = bw.Detections
FOUND = D([[10, 20, 30, 60], [0, 0, 50, 40]], [1, 0], [0.5, 0.25])
IMAGE_SHAPE = (80, 200)
MASKS = bw.CompactMask.from_boxes(FOUND.xyxy, IMAGE_SHAPE)
NAMES = ["dent", "pit"]


class Tensor:
    """TensorFlow's tensors are read through this method."""

    def __init__(self, values):
        self.values = np.array(values, np.float64)

    def __getitem__(self, index):
        return Tensor(self.values[index])

    def numpy(self):
        return self.values


def torchvision(found, **more):
    return {"boxes": found.xyxy, "labels": found.class_id, "scores": found.confidence, **more}


def mmdetection(found, **more):
    fields = {"bboxes": found.xyxy, "labels": found.class_id, "scores": found.confidence}
    return Record(pred_instances=Record(**fields | more))


def paddledet(found, **more):
    rows = np.column_stack([found.class_id, found.confidence, found.xyxy])
    return {"bbox": rows, "bbox_num": np.array([len(found)]), **more}


def tensorflow(found, **more):
    return {
        "detection_boxes": Tensor([found.xyxy[:, [1, 0, 3, 2]] / (IMAGE_SHAPE * 2)]),
        "detection_classes": Tensor([found.class_id]),
        "detection_scores": Tensor([found.confidence]),
        **more,
    }


def yolo_nas(found):
    labels = found.class_id.astype(np.float32)
    prediction = Record(bboxes_xyxy=found.xyxy, confidence=found.confidence, labels=labels)
    return Record(prediction=prediction, class_names=NAMES)


def ncnn(found):
    return [
        Record(label=float(label), prob=score, rect=Record(x=x1, y=y1, w=x2 - x1, h=y2 - y1))
        for (x1, y1, x2, y2), score, label, _ in found
    ]


def inference(found, **more):
    boxes = bw.convert_boxes(found.xyxy, "xyxy", "cxcywh")
    predictions = [
        dict(zip(("x", "y", "width", "height"), box, strict=True))
        | {"class": NAMES[label], "class_id": label, "confidence": score}
        for box, label, score in zip(boxes, found.class_id, found.confidence, strict=True)
    ]
    return {"image": {"width": 200, "height": 80}, "predictions": predictions, **more}


def from_tensorflow(result):
    return D.from_tensorflow(result, IMAGE_SHAPE[::-1], NAMES)


ADAPTERS = {
    torchvision: lambda result: D.from_torchvision(result, NAMES),
    mmdetection: lambda result: D.from_mmdetection(result, NAMES),
    paddledet: lambda result: D.from_paddledet(result, NAMES),
    tensorflow: from_tensorflow,
    yolo_nas: D.from_yolo_nas,
    ncnn: lambda result: D.from_ncnn(result, NAMES),
    inference: D.from_inference,
}


@pytest.mark.parametrize("count", [2, 0])
@pytest.mark.parametrize("make", ADAPTERS)
def test_rows_and_names_arrive(make, count):
    found = ADAPTERS[make](make(FOUND[:count]))
    assert found == FOUND[:count]
    assert found.data["class_name"].tolist() == ["pit", "dent"][:count]


@pytest.mark.parametrize(
    ("name", "result", "more"),
    [
        ("from_paddledet", paddledet(FOUND), ()),
        ("from_tensorflow", tensorflow(FOUND), (IMAGE_SHAPE[::-1],)),
        ("from_yolo_nas", yolo_nas(FOUND), ()),
        ("from_ncnn", ncnn(FOUND), ()),
        ("from_inference", inference(FOUND), ()),
    ],
)
def test_supervision_reads_the_same(name, result, more):
    theirs = getattr(sv.Detections, name)(result, *more)
    assert getattr(D, name)(result, *more) == D(theirs.xyxy, theirs.class_id, theirs.confidence)


@pytest.mark.parametrize("read", [*ADAPTERS.values(), D.from_sam])
@pytest.mark.parametrize(
    "failure", [None, {}, "", b"", -1, {"error": "out of memory"}, [{"error": "out of memory"}]]
)
def test_a_failure_is_never_nothing_found(read, failure):
    with pytest.raises(bw.BoxwrightError):
        read(failure)


@pytest.mark.parametrize("make", [torchvision, paddledet, tensorflow, inference])
def test_an_error_beside_an_empty_result_is_quoted(make):
    with pytest.raises(ValueError, match="out of memory"):
        ADAPTERS[make](make(FOUND[:0], error="out of memory"))


@pytest.mark.parametrize("make", ADAPTERS)
def test_a_score_of_nan_is_refused(make):
    broken = FOUND[:]
    broken.confidence[1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        ADAPTERS[make](make(broken))


@pytest.mark.parametrize(
    ("make", "masks"),
    [
        (torchvision, {"masks": MASKS.to_dense()[:, None] * 0.6 + 0.2}),
        (mmdetection, {"masks": MASKS.to_dense()}),
        (mmdetection, {"masks": MASKS.to_dense(), "bboxes": np.zeros((2, 4))}),
        (mmdetection, {"masks": MASKS.to_coco_rle(), "bboxes": None}),
        (paddledet, {"mask": np.where(MASKS.to_dense(), 1, -1)}),
        (tensorflow, {"detection_masks": np.full((1, 2, 15, 15), 0.9)}),
    ],
)
def test_masks_arrive(make, masks):
    found = ADAPTERS[make](make(FOUND, **masks))
    assert found.mask == MASKS
    assert found.xyxy.tolist() == FOUND.xyxy.tolist()


def test_oriented_boxes_arrive_as_supervision_turns_them():
    rectangle, only = [50, 40, 60, 10, 0.5], FOUND[:1]
    response = inference(only, task_type="oriented-object-detection", class_heading={"pit": False})
    response["predictions"][0] |= {"obb": rectangle, "heading": False, "detection_id": "a"}
    corners = sv.Detections.from_inference(response).data["xyxyxyxy"]
    for found in (
        D.from_inference(response),
        D.from_mmdetection(mmdetection(only, bboxes=np.array([rectangle]))),
        D.from_paddledet({"bbox": [[1, 0.5, *corners.ravel()]]}),
    ):
        np.testing.assert_allclose(found.corners, corners)


@pytest.mark.parametrize(
    "padding", [[-1, 0, 0, 0, 0, 0], [-1, 0.9, 5, 5, 5, 5], [0, 0, 0, 0, 2, 2]]
)
def test_paddles_padding_is_no_detection(padding):
    assert len(D.from_paddledet({"bbox": np.array([padding]), "mask": np.ones((1, 4, 4))})) == 0


def test_paddles_deployed_predictor_has_other_keys():
    rows = paddledet(FOUND)["bbox"]
    found = D.from_paddledet({"boxes": rows, "boxes_num": [2], "masks": MASKS.to_dense()})
    assert found == D(FOUND.xyxy, FOUND.class_id, FOUND.confidence, mask=MASKS)


def test_tensorflows_padding_is_no_detection():
    assert from_tensorflow(tensorflow(FOUND, num_detections=Tensor([1]))) == FOUND[:1]


def test_tensorflows_category_index_gives_names():
    index = {0: {"id": 0, "name": "dent"}, 1: {"id": 1, "name": "pit"}}
    found = D.from_tensorflow(tensorflow(FOUND), (200, 80), index)
    assert found.data["class_name"].tolist() == ["pit", "dent"]


def test_tensorflows_result_may_have_lost_its_batch_axis():
    assert from_tensorflow({k: v.numpy()[0] for k, v in tensorflow(FOUND).items()}) == FOUND


def test_tensorflows_small_masks_are_stretched_over_their_boxes():
    right_half = [[[0.0, 1], [0, 1]]] * 2
    found = from_tensorflow(tensorflow(FOUND, detection_masks=Tensor([right_half])))
    assert found.mask.xyxy.tolist() == [[20, 20, 30, 60], [25, 0, 50, 40]]


def test_tensorflows_masks_are_cut_to_the_image():
    beyond = D([[190, 70, 220, 90], [210, 0, 220, 9], [5, 5, 5, 9]], [0] * 3, [0.5] * 3)
    found = from_tensorflow(tensorflow(beyond, detection_masks=np.ones((1, 3, 4, 4))))
    assert found.mask_area.tolist() == [100, 0, 0]


@pytest.mark.parametrize(
    ("make", "change", "message"),
    [
        (paddledet, {"bbox_num": [1, 1]}, "holds 2 images"),
        (paddledet, {"bbox": np.ones((0, 6))}, "bbox_num is 2"),
        (paddledet, {"bbox": np.ones((2, 5))}, "must have shape"),
        (paddledet, {"mask": np.ones((1, 4, 4))}, "1 masks for 2 boxes"),
        (paddledet, {"mask": np.full((2, 4, 4), np.nan)}, "NaN"),
        (torchvision, {"masks": np.ones((0, 1, 4, 4))}, "0 masks for 2 boxes"),
        (tensorflow, {"detection_boxes": np.ones((2, 2, 4))}, "holds 2 images"),
        (tensorflow, {"detection_boxes": [FOUND.xyxy]}, "not shares of the image"),
        (tensorflow, {"num_detections": [-1]}, "num_detections"),
        (tensorflow, {"detection_scores": [[]]}, "0 detection_scores for 2 boxes"),
    ],
)
def test_a_result_that_would_be_misread_is_refused(make, change, message):
    with pytest.raises(ValueError, match=message):
        ADAPTERS[make](make(FOUND, **change))


@pytest.mark.parametrize("read", [D.from_inference, lambda result: D.from_roboflow(result, NAMES)])
@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"message": "Unauthorized"}, "Unauthorized"),
        ({"detail": "Not Found", "predictions": []}, "Not Found"),
        ({"is_stub": True}, "stub"),
        ({"predictions": [], "top": "", "confidence": 0}, "classifier"),
        ({"predictions": {}, "predicted_classes": []}, "classifier"),
        ({"predictions": {"segmentation_mask": ""}}, "not a list"),
    ],
)
def test_roboflows_other_answers_are_refused(read, result, message):
    with pytest.raises(ValueError, match=message):
        read(result)


def test_roboflows_rows_without_a_track_get_minus_one():
    result = inference(FOUND)
    result["predictions"][1]["tracker_id"] = 7
    assert D.from_inference(result).tracker_id.tolist() == [-1, 7]


@pytest.mark.parametrize("segmentations", [list(MASKS), MASKS.to_coco_rle()])
def test_sams_largest_mask_comes_first(segmentations):
    records = [
        {"segmentation": segmentation, "predicted_iou": score}
        for segmentation, score in zip(segmentations, FOUND.confidence, strict=True)
    ]
    assert D.from_sam(records) == D(FOUND.xyxy, None, FOUND.confidence, mask=MASKS)[::-1]


def test_sam_may_find_nothing():
    assert len(D.from_sam([])) == 0

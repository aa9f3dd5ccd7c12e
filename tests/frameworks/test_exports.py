"""`load_model` on real ONNX exports with random weights, against the framework's own results."""

import numpy as np
import pytest
from exporting import exported, from_ultralytics

import boxwright as bw
from boxwright.errors import BoxwrightWarning

pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore")

OLD_ULTRALYTICS = "ultralytics-8.3.100"
OLD_RFDETR = "rfdetr-1.3.0"


def even_if_full(model):
    """Random weights are sure of everything, and so fill a table of boxes."""
    model.counts_from = np.inf
    return model


def assert_same(model, expected, tolerance=1e-3):
    """Each of the framework's ten best boxes is one of ours, with its class, score and mask."""
    ours = even_if_full(model)(expected["image"])
    boxes = np.clip(expected["xyxy"], 0, expected["image"].shape[1::-1] * 2)
    rows = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(axis=1))
    rows = rows[np.argsort(-expected["confidence"][rows], kind="stable")[:10]]
    assert len(rows) >= 3
    for row in rows:
        gaps = np.abs(ours.xyxy - boxes[row]).max(axis=1)
        gaps += np.abs(ours.confidence - expected["confidence"][row])
        gaps[ours.class_id != expected["class_id"][row]] = np.inf
        match = gaps.argmin()
        assert gaps[match] < 100 * tolerance
        assert ours.confidence[match] == pytest.approx(expected["confidence"][row], abs=tolerance)
        if "masks" in expected and expected["masks"][row].sum() > 50:
            theirs = bw.CompactMask.from_dense(expected["masks"][[row]], [[0, 0, 159, 127]])
            # Among boxes that all score 1, each NMS may keep another, and so another mask.
            every = model(expected["image"], iou=1.0)
            is_tied = np.abs(every.confidence - expected["confidence"][row]) < tolerance
            is_tied &= np.abs(every.xyxy - boxes[row]).max(axis=1) < 100 * tolerance
            assert every.mask[is_tied].iou(theirs).max() > 0.85


@pytest.mark.parametrize(
    ("release", "name", "options", "layout"),
    [
        (None, "yolov8n", {}, "yolov8"),
        (None, "yolo11n", {"dynamic": True}, "yolov8"),
        (None, "yolo11n-seg", {}, "yolov8"),
        (None, "yolov8n", {"nms": True, "conf": 0.4}, "end-to-end"),
        (None, "yolov10n", {"nms": False}, "end-to-end"),
        (None, "yolo26n", {"nms": False}, "end-to-end"),
        (None, "rtdetr-l", {}, "ultralytics-rtdetr"),
        (OLD_ULTRALYTICS, "yolov8n", {}, "yolov8"),
        (OLD_ULTRALYTICS, "yolov8n", {"nms": True}, "end-to-end"),
        (OLD_ULTRALYTICS, "yolov10n", {}, "end-to-end"),
        (OLD_ULTRALYTICS, "rtdetr-l", {}, "ultralytics-rtdetr"),
    ],
)
def test_ultralytics(release, name, options, layout):
    file, expected = from_ultralytics(name, options, release)
    model = bw.load_model(file)
    assert (model.layout, len(model.class_names)) == (layout, 2)
    assert (model.built_in_cut is not None) == bool(options.get("nms"))
    assert_same(model, expected)


@pytest.mark.parametrize(
    ("release", "name", "options", "layout"),
    [
        (None, "yolo11n-obb", {}, "yolov8-obb"),
        (None, "yolov8n-obb", {"nms": True, "conf": 0.4}, "end-to-end-obb"),
        (None, "yolo26n-obb", {"nms": False}, "end-to-end-obb"),
        (OLD_ULTRALYTICS, "yolov8n-obb", {}, "yolov8-obb"),
    ],
)
def test_ultralytics_oriented_boxes(release, name, options, layout):
    file, expected = from_ultralytics(name, options, release)
    model = bw.load_model(file)
    assert (model.layout, len(model.class_names)) == (layout, 2)
    assert model.built_in_cut == options.get("conf")
    ours = even_if_full(model)(expected["image"])
    theirs = bw.Detections(
        None, expected["class_id"], expected["confidence"], corners=expected["corners"]
    ).clip(expected["image"].shape[1::-1])
    # Random weights give some scores of exactly 1, and its NMS breaks such ties in no set order.
    ours, theirs = ours[ours.confidence < 1], theirs[(theirs.confidence < 1) & (theirs.area > 0)]
    overlaps = bw.oriented_box_iou(theirs.corners, ours.corners)
    overlaps[theirs.class_id[:, None] != ours.class_id] = 0
    match = overlaps.argmax(axis=1)
    assert len(theirs) >= 3
    assert overlaps.max(axis=1).min() > 0.999
    assert ours.confidence[match] == pytest.approx(theirs.confidence, abs=1e-3)
    # Ultralytics stops at 300 boxes, and lets one that lies in the padding suppress others.
    assert (ours.confidence > theirs.confidence.min()).sum() <= len(theirs) + 2


@pytest.mark.parametrize(
    ("release", "options", "cut"),
    [(None, {"nms": True, "conf": 0.4}, 0.4), (OLD_ULTRALYTICS, {"nms": True}, 0.25)],
)
def test_the_cut_inside_an_export_with_nms_is_read_from_its_graph(release, options, cut):
    file, _ = from_ultralytics("yolov8n", options, release)
    with pytest.warns(BoxwrightWarning, match=f"drops scores under {cut}"):
        assert bw.load_model(file, confidence=0.05).built_in_cut == cut


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_whole_yolov8_in_int8_is_refused_and_its_convolutions_alone_are_not(tmp_path, form):
    from onnxruntime import quantization

    file, _ = from_ultralytics("yolov8n", {})

    def quantised(name, **options):
        feeds = iter([{"images": np.random.default_rng(0).random((1, 3, 160, 160), np.float32)}])

        class Reader(quantization.CalibrationDataReader):
            def get_next(self):
                return next(feeds, None)

        options |= {"activation_type": quantization.QuantType.QUInt8}
        quantization.quantize_static(
            file, tmp_path / name, Reader(), quantization.QuantFormat[form], **options
        )
        return tmp_path / name

    with pytest.raises(ValueError, match="is quantised so that its scores"):
        bw.load_model(quantised("whole.onnx"))
    assert bw.load_model(quantised("part.onnx", op_types_to_quantize=["Conv"])).layout == "yolov8"


def test_yolov5():
    file, expected = exported("yolov5")
    model = bw.load_model(file)
    assert model.layout == "yolov5"
    assert_same(model, expected)


@pytest.mark.parametrize(
    ("family", "layout"),
    [
        ("Detr", "detr"),
        ("Yolos", "detr"),
        ("ConditionalDetr", "deformable-detr"),
        ("RTDetr", "rt-detr"),
    ],
)
def test_transformers(family, layout):
    file, expected = exported("transformers", family)
    assert_same(bw.load_model(file, layout=layout, confidence=0.05), expected)


def test_rfdetr_1_3_shrinks_with_antialiasing_and_its_last_slot_is_a_class():
    file, expected = exported("rfdetr", release=OLD_RFDETR)
    assert 1 in expected["class_id"]
    assert_same(bw.load_model(file), expected)


def test_todays_rfdetr_shrinks_without_antialiasing():
    file, expected = exported("rfdetr")
    assert_same(bw.load_model(file, antialias=False), expected)

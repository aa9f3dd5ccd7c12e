import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import scenes, thresholds

import boxwright as bw

XYXY = np.array([[0, 0, 10, 20], [1, 0, 11, 20], [50, 50, 70, 60]], float)


@pytest.fixture
def found():
    return bw.Detections(XYXY, [0, 1, 2], [0.9, 0.8, 0.7], [5, 6, 7], data={"note": list("abc")})


@pytest.mark.parametrize(
    "fields",
    [
        {"xyxy": np.zeros(4)},
        {"xyxy": np.zeros((3, 5))},
        {"xyxy": None},
        {"xyxy": [[0, 0, 1, 1], [0]]},
        {"xyxy": XYXY * np.nan},
        {"class_id": np.zeros(2)},
        {"class_id": [0.5, 1, 2]},
        {"confidence": np.zeros((3, 1))},
        {"confidence": [0.5, np.nan, 1]},
        {"tracker_id": np.zeros(4)},
        {"data": {"note": "abc"}},
    ],
)
def test_wrong_fields_are_refused(fields):
    with pytest.raises(ValueError):
        bw.Detections(**{"xyxy": XYXY} | fields)


def test_iteration_order_and_absent_fields(found):
    xyxy, *rest = next(iter(found))
    assert (xyxy.tolist(), rest) == ([0, 0, 10, 20], [0.9, 0, 5])
    assert [row[1:] for row in bw.Detections(XYXY)] == [(None, None, None)] * 3


@pytest.mark.parametrize(
    ("index", "rows"),
    [
        (1, [1]),
        (np.int8(-1), [2]),
        (slice(None, None, -2), [2, 0]),
        ([2, 2], [2, 2]),
        ([], []),
        ([True, False, True], [0, 2]),
        (np.array([False, True, False]), [1]),
        (np.array([2, 0], np.uint8), [2, 0]),
    ],
)
def test_indexing_takes_every_column(found, index, rows):
    picked = found[index]
    assert picked.xyxy.tolist() == XYXY[rows].tolist()
    assert picked.class_id.tolist() == rows
    assert picked.tracker_id.tolist() == [5 + row for row in rows]
    assert picked.data["note"].tolist() == ["abc"[row] for row in rows]


@pytest.mark.parametrize("index", ["a", 1.0, None, True, (0, 1), np.zeros(3), np.eye(3, dtype=int)])
def test_other_indexes_are_type_errors(found, index):
    with pytest.raises(TypeError):
        found[index]


@pytest.mark.parametrize("index", [3, -4, [0, 3], np.array([True, False])])
def test_indexes_that_do_not_fit(found, index):
    with pytest.raises(IndexError):
        found[index]


def test_assigned_fields_are_used_and_checked(found):
    found.tracker_id = np.array([None, 4, None])
    assert found[1].tracker_id.tolist() == [4]
    found.confidence = np.array([np.nan, 1, 1])
    with pytest.raises(ValueError, match="NaN"):
        found.with_nms()
    found.confidence = np.ones(5)
    with pytest.raises(ValueError, match="confidence"):
        found[0]


def test_equality_is_by_value(found):
    assert found == pickle.loads(pickle.dumps(found))
    assert found == dataclasses.replace(found, xyxy=XYXY.astype(np.int32))
    for change in ({"tracker_id": None}, {"confidence": [1, 1, 1]}, {"data": {}}):
        assert found != dataclasses.replace(found, **change)
    assert found != "text"


def test_class_names_count_only_where_both_have_them():
    plain, a, b = (
        bw.Detections(XYXY[:1], [0], data=data)
        for data in ({}, {"class_name": ["a"]}, {"class_name": ["b"]})
    )
    assert plain == a
    assert a != b


def test_every_position():
    box = bw.Detections([[10, 20, 30, 60]])
    points = {p.name: box.get_anchor_coordinates(p)[0].tolist() for p in bw.Position}
    assert points == {
        **{"TOP_LEFT": [10, 20], "TOP_CENTER": [20, 20], "TOP_RIGHT": [30, 20]},
        **{"CENTER_LEFT": [10, 40], "CENTER": [20, 40], "CENTER_RIGHT": [30, 40]},
        **{"BOTTOM_LEFT": [10, 60], "BOTTOM_CENTER": [20, 60], "BOTTOM_RIGHT": [30, 60]},
    }
    with pytest.raises(ValueError):
        box.get_anchor_coordinates("CENTER")


def test_clip_move_and_scale_leave_the_original(found):
    assert found.clip((60, 15)).xyxy[2].tolist() == [50, 15, 60, 15]
    assert found.move(1, -2).xyxy[0].tolist() == [1, -2, 11, 18]
    assert found.scale(2, 0.5).xyxy[0].tolist() == [0, 0, 20, 10]
    assert found.xyxy[0].tolist() == [0, 0, 10, 20]


def test_nms_is_per_class_unless_told(found):
    assert found.with_nms() == found
    assert found.with_nms(class_agnostic=True) == found[[0, 2]]


@pytest.mark.parametrize("absent", ["confidence", "class_id"])
@pytest.mark.parametrize("kind", [AssertionError, ValueError])
def test_nms_names_the_missing_field(found, absent, kind):
    with pytest.raises(kind, match=absent):
        dataclasses.replace(found, **{absent: None}).with_nms()


@pytest.mark.parametrize("nothing", [bw.Detections.empty(), bw.Detections([])])
def test_no_detections_work_everywhere(nothing, found):
    assert nothing.with_nms().with_soft_nms().clip((5, 5)).move(1, 1).scale(2).area.shape == (0,)
    assert nothing.get_anchor_coordinates(bw.Position.CENTER).shape == (0, 2)
    assert list(nothing) == nothing.to_bounding_boxes() == []
    assert bw.Detections.merge([nothing, found, nothing]) == found
    assert bw.Detections.merge([]) == bw.Detections.empty()


def test_merge_never_drops_a_column(found):
    assert bw.Detections.merge([found[0], found[1:]]) == found
    for change in ({"confidence": None}, {"data": {}}, {"data": {"note": [1, 2, 3]}}):
        with pytest.raises(ValueError, match="cannot merge"):
            bw.Detections.merge([found, dataclasses.replace(found, **change)])


def test_a_long_repr_is_cut():
    lines = repr(bw.Detections(np.zeros((1000, 4)))).splitlines()
    assert (lines[0], len(lines), lines[-1].split()[0]) == ("Detections: 1000 boxes", 13, "999")


@given(st.lists(scenes(st.integers(0, 30)), max_size=5), thresholds, st.booleans())
def test_a_batch_is_its_frames(frames, threshold, agnostic):
    frames = [bw.Detections(xyxy, classes, scores) for xyxy, scores, classes in frames]
    batch = bw.DetectionsBatch.from_frames(frames)
    assert list(batch) == frames
    assert list(batch[::-1]) == frames[::-1]
    assert pickle.loads(pickle.dumps(batch)) == batch
    expected = [frame.with_nms(threshold, agnostic) for frame in frames]
    assert list(batch.with_nms(threshold, agnostic)) == expected


@pytest.mark.parametrize("offsets", [[], [1, 3], [0, 2], [0, 4, 3], [[0, 3]]])
def test_bad_offsets_are_refused(found, offsets):
    with pytest.raises(ValueError):
        bw.DetectionsBatch(found, offsets)

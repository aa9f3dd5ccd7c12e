import pytest
from projects import TINY_CFG, lines_for, one_image, write

import boxwright as bw


def dataset_of(tmp_path, boxes, size_wh=(64, 64)):
    return bw.load_dataset(one_image(tmp_path, lines_for(boxes, size_wh), size_wh=size_wh))


def counts(analysis):
    return [tuple(entry.values()) for entry in analysis.as_json()["strides"]]


def test_pcb_reference_values(pcb, data):
    assert counts(bw.analyze_grid(pcb, (416, 416))) == [(8, 0, 0), (16, 105, 1), (32, 3056, 17)]
    with_cfg = bw.analyze_grid(pcb, cfg=data / "cfg/yolov4-tiny.cfg")
    assert counts(with_cfg) == [(16, 105, 1), (32, 3056, 17)]
    assert with_cfg.as_json()["unassigned_boxes"] == 35


def test_the_recommended_size_is_the_smallest_without_loss(pcb):
    best = bw.analyze_grid(pcb, (416, 416), strides=[16]).recommendation.size_wh[0]
    lost = [counts(bw.analyze_grid(pcb, (n, n), strides=[16]))[0][1:] for n in (best - 32, best)]
    assert lost[0] != lost[1] == (0, 0)


def test_a_side_equal_to_the_stride_is_not_under_it(tmp_path):
    dataset = dataset_of(tmp_path, [(0, 30, 30, 8, 8)], (70, 70))
    assert counts(bw.analyze_grid(dataset, (70, 70), strides=[8])) == [(8, 0, 0)]


def test_letterboxing_keeps_the_shape(tmp_path):
    dataset = dataset_of(tmp_path, [(0, 100, 10, 40, 20)], (400, 100))
    boxed = bw.analyze_grid(dataset, (200, 200), letterbox=True).boxes
    assert (boxed.centres.tolist(), boxed.sizes.tolist()) == ([[50, 80]], [[20, 10]])
    assert bw.analyze_grid(dataset, (200, 200)).boxes.sizes.tolist() == [[20, 40]]


@pytest.mark.parametrize(("extra", "unassigned"), [("", 1), ("iou_thresh=0.1", 0)])
def test_heads_follow_darknet(tmp_path, extra, unassigned):
    same_slot = [(0, 10, 10, 8, 8), (1, 13, 13, 9, 9)]
    others = [(0, 12, 12, 16, 16), (0, 40, 40, 40, 40), (0, 50, 5, 0.5, 9)]
    cfg = write(tmp_path, {"n.cfg": TINY_CFG + extra}) / "n.cfg"
    result = bw.analyze_grid(dataset_of(tmp_path, same_slot + others), cfg=cfg).as_json()
    assert result["strides"][0]["cell_collisions"] == 2
    assert (result["anchor_collisions"], result["dropped_boxes"]) == (1, 1)
    assert result["unassigned_boxes"] == unassigned
    assert result["recommendation"]["beyond_help"] == 1


def test_small_defects_in_a_large_frame_get_tiles(tmp_path):
    dataset = dataset_of(tmp_path, [(0, 500, 500, 10, 30)], (4000, 3000))
    advice = bw.analyze_grid(dataset, (416, 416)).recommendation
    assert (advice.size_wh, advice.tile_wh) == ((416, 416), (520, 520))
    assert "48 per image" in advice.reason

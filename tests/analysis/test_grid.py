import re

import numpy as np
import pytest
from projects import TINY_CFG, image_bytes, lines_for, one_image, write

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
    assert "--tile 520x520 --overlap 64" in advice.reason
    assert "63 inferences per frame" in advice.reason


def labels_with_letters(tmp_path):
    """1080p frames with a label of 130 pixels, whose middle letter is close to its centre."""
    rng, frame, files = np.random.default_rng(0), image_bytes((1920, 1080)), {}
    for number in range(12):
        x, y = rng.uniform(100, 1800), rng.uniform(100, 980)
        letters = [(1, x + step + rng.uniform(4, 7), y, 25, 28) for step in (-40, 0, 35)]
        files[f"c/{number}.txt"] = lines_for([(0, x, y, 130, 60), *letters], (1920, 1080))
        files[f"c/{number}.png"] = frame
    return write(tmp_path / "labels", files)


def test_tile_advice_counts_cut_boxes_and_inferences_on_the_real_grid(tmp_path):
    dataset = bw.load_dataset(labels_with_letters(tmp_path))
    advice = bw.analyze_grid(dataset, (416, 416), strides=[16, 32]).recommendation
    assert min(advice.tile_wh) > 130

    windows = []

    def note_the_window(tile):
        windows.append([*tile[0, 0], *(tile[-1, -1] + 1)])
        return bw.Detections.empty()

    own_coordinates = np.indices((1080, 1920))[::-1].transpose(1, 2, 0)
    bw.detect_tiled(own_coordinates, note_the_window, advice.tile_wh, advice.overlap)
    inside = bw.box_iou(dataset.batch.detections.xyxy, windows, over="smaller") > 0.9999
    figures = advice.as_json()
    assert figures["inferences_per_frame"] == len(windows)
    assert figures["cut_boxes"] == (~inside.any(axis=1)).sum()


def test_a_long_scratch_is_counted_as_cut_and_does_not_cost_the_small_pit(tmp_path):
    boxes = [(0, 2000, 900, 3000, 40), (0, 2000, 1900, 3000, 40), (1, 500, 500, 10, 10)]
    advice = bw.analyze_grid(dataset_of(tmp_path, boxes, (4000, 3000)), (416, 416)).recommendation
    assert (advice.tile_wh, advice.lost_boxes) == ((520, 520), 0)
    assert "cut 2 that no tile holds whole" in advice.reason


def test_tiles_are_not_advised_to_save_one_box_by_cutting_two(tmp_path):
    boxes = [(0, 1500, 1500, 2900, 2900), (1, 1504, 1504, 2900, 2900)]
    advice = bw.analyze_grid(dataset_of(tmp_path, boxes, (4000, 3000)), (416, 416)).recommendation
    assert advice.tile_wh is None


def test_grid_and_report_give_the_same_counts(cli, tmp_path):
    project = labels_with_letters(tmp_path)
    tiny_and_stacked = [(1, 50, 50, 2, 2), (1, 500, 500, 30, 30), (1, 500, 500, 30, 30)]
    write(project, {"c/0.txt": lines_for(tiny_and_stacked, (1920, 1080))})
    network = ("--size", "416", "--strides", "16,32", "--json")
    grid, report = cli("grid", project, *network).json, cli("report", project, *network).json
    assert grid["recommendation"] == report["grid"]["recommendation"]
    found = {finding["kind"]: finding["count"] for finding in report["findings"]}
    thin, crowded = grid["strides"][0]["boxes_under_stride"], grid["strides"][0]["cell_collisions"]
    assert (found["under-stride"], found["shared-cell"]) == (thin, crowded)
    assert f"{thin} boxes are thinner" in grid["recommendation"]["reason"]
    assert f"{crowded} boxes are crowded" in grid["recommendation"]["reason"]


def test_the_reports_advice_is_followed_with_the_flags_that_it_names(cli, tmp_path):
    boxes = [(0, 300, 200, 10, 30), (0, 1500, 700, 90, 40)]
    project = one_image(tmp_path, lines_for(boxes, (2400, 900)), size_wh=(2400, 900))
    findings = cli("report", project, "--json").json["findings"]
    (action,) = [finding["action"] for finding in findings if finding["kind"] == "under-stride"]
    flags = re.search(r"--tile \S+ --overlap \S+", action)[0].split()
    notes = cli("convert", project, "tiles", "--to", "ultralytics", *flags, "--json").json["notes"]
    assert not any("whole in no tile" in note for note in notes)
    after = cli("grid", "tiles", "--size", "416", "--json").json
    assert after["strides"][0]["boxes_under_stride"] == 0

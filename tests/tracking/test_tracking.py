import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from matplotlib.path import Path as Outline
from models import spot_image, write_spot_finder
from mot_scores import scores
from projects import write
from strategies import seeds

import boxwright as bw


def test_accuracy_is_at_least_the_better_peers(cli, data, tmp_path):
    results = []
    for name in ("TUD-Campus", "TUD-Stadtmitte"):
        assert cli("track", data / "mot" / name / "det.txt", "-o", name).code == 0
        results.append(scores(data / "mot" / name / "gt.txt", tmp_path / name / "tracks.txt"))
    hota, idf1 = np.mean(results, axis=0)
    assert hota >= (0.488 + 0.511) / 2
    assert idf1 >= (0.680 + 0.737) / 2


def conveyor(speed, pitch, scatter, seed=0):
    """1,000 identical 40-pixel parts through a 640-pixel frame. The belt stops dead at times."""
    rng = np.random.default_rng(seed)
    x = -100 - pitch * np.arange(1000) + rng.uniform(0, scatter, 1000)
    y = 100 + rng.uniform(0, scatter, 1000)
    for frame in range(10**6):
        step = speed * (frame % 400 < 360)
        x = x + step
        if x.min() > 640:
            return
        shown = np.flatnonzero((x > -36) & (x < 636))
        shown = shown[rng.random(len(shown)) > 0.1]
        xyxy = np.column_stack([x, y, x + 40, y + 40])[shown] + rng.normal(0, 1.5, (len(shown), 4))
        found = bw.Detections(xyxy, 0 * shown, rng.uniform(0.6, 1, len(shown))).clip((640, 480))
        yield found[found.area > 0], step


@pytest.mark.parametrize(
    ("speed", "pitch", "scatter", "belt"),
    [
        (10, 70, 0, None),
        (16, 80, 20, None),
        (60, 150, 30, "auto"),
        (50, 130, 0, "auto"),
        (90, 70, 0, "encoder"),
    ],
)
def test_a_thousand_parts_are_counted(speed, pitch, scatter, belt):
    tracker = bw.Tracker(belt="auto" if belt == "auto" else None)
    line = bw.LineZone((320, 0), (320, 480))
    for found, step in conveyor(speed, pitch, scatter):
        line.trigger(tracker.update(found, shift=(step, 0) if belt == "encoder" else None))
    assert abs(line.in_count - 1000) + line.out_count <= 2
    assert len(pickle.dumps(tracker)) < 20_000


def test_doubtful_detections_continue_tracks_but_start_none():
    tracker, boxes = bw.Tracker(), [[0, 0, 20, 20], [50, 0, 70, 20]]
    ids = [
        tracker.update(bw.Detections(boxes, None, s)).tracker_id.tolist()
        for s in ([0.9, 0.2], [0.2, 0.2])
    ]
    assert ids == [[1, -1], [1, -1]]
    assert len(tracker.update(bw.Detections.empty()).tracker_id) == 0
    assert tracker.update(bw.Detections(boxes)).tracker_id.tolist() == [1, 2]
    assert bw.Tracker().update(bw.Detections(boxes[:1])).tracker_id.tolist() == [1]


def counts(centres, line_x=100, end=200):
    line = bw.LineZone((line_x, 0), (line_x, end))
    for x in centres:
        line.trigger(bw.Detections([[x - 30, 80, x + 30, 120]], [3], None, [7]).clip((200, 200)))
    assert line.in_count_per_class[3] == line.in_count
    return line.in_count, line.out_count


def test_lines():
    assert counts([50, 80, *[98, 103] * 20, 150]) == (1, 0)
    assert counts([150, 90, 50]) == (0, 1)
    assert counts([50, 140, 50]) == (1, 1)
    assert counts([101, 99] * 20) == (0, 0)
    assert counts([50, 150], end=60) == (0, 0)
    assert counts(range(0, 210, 20), line_x=190) == counts(range(-5, 200, 20), line_x=10) == (1, 0)
    with pytest.raises(ValueError, match="Tracker"):
        bw.LineZone((0, 0), (1, 1)).trigger(bw.Detections([[0, 0, 1, 1]]))


@given(seeds)
def test_zones_agree_with_matplotlib(rng):
    corners, points = rng.uniform(0, 100, (7, 2)), rng.uniform(0, 100, (50, 2))
    zone = bw.PolygonZone(corners, bw.Position.TOP_LEFT)
    assert np.array_equal(
        zone.trigger(bw.Detections(np.hstack([points, points + 9]))),
        Outline(corners).contains_points(points),
    )


def test_zones_and_trails_are_drawn():
    image, trails = np.zeros((200, 200), np.uint8), bw.Trails()
    assert bw.draw_zones(image, [bw.LineZone((50, 0), (50, 200))])[10, 48:52, 0].tolist() == [
        0,
        255,
        255,
        0,
    ]
    for x in (20, 60):
        drawn = trails.draw(image, bw.Detections([[x, 90, x + 20, 110]], tracker_id=[1]))
    assert np.flatnonzero(drawn[100].any(axis=1))[[0, -1]].tolist() == [29, 70]


def test_the_command_with_a_model_and_from_its_saved_detections(cli, tmp_path):
    with bw.VideoWriter(tmp_path / "v.mp4") as video:
        for column in range(4):
            video.write(spot_image((column, 1)))
    model = write_spot_finder(tmp_path)
    options = ("--line", "32,0,32,64", "--zone", "0,0,20,0,20,64,0,64", "--belt", "16,0", "--json")
    totals = cli("track", "v.mp4", "--model", model, "-o", "a", *options).json
    assert (totals["tracks"], totals["lines"][0]["in_per_class"], totals["zones"][0]["tracks"]) == (
        1,
        {"spot": 1},
        1,
    )
    assert json.loads((tmp_path / "a/crossings.jsonl").read_text())["frame"] == 2
    assert len(list(bw.read_frames(tmp_path / "a/tracks.mp4"))) == 4
    assert (tmp_path / "a/tracks.txt").read_text().startswith("1,1,1.00,17.00,16.00,16.00,")
    assert cli("track", "a/tracks.jsonl", "-o", "b", *options).json == totals
    assert (
        cli("track", "v.mp4", "--detections", "a/tracks.txt", "-o", "c", *options).json["lines"][0][
            "in"
        ]
        == 1
    )


def test_bad_mot_text(cli, tmp_path):
    write(tmp_path, {"det.txt": "frame;id;x;y;w;h\n1;-1;1,5;2;3;4\n\n0;-1;1;2;3;4"})
    assert "det.txt:4: has a negative size, or a frame" in cli("track", "det.txt").err

import numpy as np
import pytest
from scipy import ndimage

import boxwright as bw


def coordinates(height, width):
    """An image whose pixels are their own x and y, so that a detector can tell where it is."""
    return np.dstack(
        np.meshgrid(np.arange(width, dtype=np.int16), np.arange(height, dtype=np.int16))
    )


def perfect(truth):
    def detect(tile):
        x, y = tile[0, 0].tolist()
        seen = truth.move(-x, -y).clip(tile.shape[1::-1])
        return seen[seen.area > 0]

    return detect


def by_pixels(tile):
    masks = bw.CompactMask.from_label_map(ndimage.label(tile, np.ones((3, 3)))[0])
    return bw.Detections(masks.xyxy, np.zeros(len(masks), int), mask=masks)


@pytest.mark.parametrize(
    ("tile", "overlap", "shift"), [(640, 64, 0), (640, 64, 211), (416, 32, 97), (512, 0, 300)]
)
def test_mosaics_of_boards_give_one_box_per_defect(pcb, tile, overlap, shift):
    boards, image, right = pcb[pcb.batch.counts > 0], coordinates(3200 + shift, 3200 + shift), 0
    for first in range(0, 500, 25):
        truth = bw.Detections.merge(
            boards[first + i].detections.move(shift + i % 5 * 640, shift + i // 5 * 640)
            for i in range(25)
        )
        truth.confidence = np.full(len(truth), 0.9)
        found = bw.detect_tiled(image, perfect(truth), tile, overlap)
        same = (bw.box_iou(truth.xyxy, found.xyxy) > 0.95) & (
            truth.class_id[:, None] == found.class_id
        )
        right += (same.sum(axis=1) == 1).sum() - (~same.any(axis=0)).sum()
    assert right >= 0.995 * 3140


@pytest.mark.parametrize("with_masks", [False, True])
@pytest.mark.parametrize("slope", [0, 0.1, 1, -0.7, 3])
def test_a_long_scratch_is_one_box(slope, with_masks):
    y, x = np.indices((900, 900))
    image = (np.abs(y - 440 - slope * (x - 450)) < 2 + abs(slope)) & (
        np.hypot(x - 450, y - 440) < 300
    )

    def detector(tile):
        return by_pixels(tile) if with_masks else bw.Detections(by_pixels(tile).xyxy)

    found = bw.detect_tiled(image, detector, 256, 32)
    assert found.xyxy.tolist() == by_pixels(image).xyxy.tolist()
    assert not with_masks or found.mask == image[None]


def test_a_bent_scratch_that_a_seam_cuts_twice():
    image = np.zeros((200, 400), bool)
    image[50:150, 100:300] = True
    image[53:147, 103:300] = False
    assert bw.detect_tiled(image, by_pixels, (224, 200), 32).xyxy.tolist() == [[100, 50, 300, 150]]


def test_neighbours_that_were_seen_whole_stay_apart():
    boxes = [
        [590, 10, 610, 30],
        [592, 12, 612, 32],
        [610, 10, 630, 30],
        [100, 100, 900, 400],
        [600, 200, 620, 220],
        [625, 500, 660, 520],
        [630, 505, 665, 525],
    ]
    found = bw.detect_tiled(coordinates(640, 1216), perfect(bw.Detections(boxes)))
    assert sorted(found.xyxy.tolist()) == sorted(boxes)


def test_small_and_empty_frames_and_bad_options():
    assert len(bw.detect_tiled(np.zeros((5, 2000)), lambda _: bw.Detections.empty())) == 0
    with pytest.raises(ValueError, match="overlap"):
        bw.detect_tiled(np.zeros((9, 9)), by_pixels, 64, 64)
    with pytest.raises(TypeError, match="must return Detections"):
        bw.detect_tiled(np.zeros((9, 9)), lambda _: None)


def test_the_overlap_may_differ_across_and_down():
    corners = []

    def note_corner(tile):
        corners.append(divmod(int(tile[0, 0]), 1000))
        return bw.Detections.empty()

    bw.detect_tiled(np.arange(500_000).reshape(500, 1000), note_corner, (420, 236), (105, 59))
    assert corners == [(y, x) for y in (0, 177, 264) for x in (0, 315, 580)]


@pytest.mark.parametrize("overlap", [(105, 200), (1, 2, 3), "wide", None])
def test_an_overlap_that_cannot_be_is_refused_by_name(overlap):
    with pytest.raises(bw.BoxwrightError, match="overlap"):
        bw.detect_tiled(np.zeros((9, 9)), lambda tile: bw.Detections.empty(), (420, 236), overlap)

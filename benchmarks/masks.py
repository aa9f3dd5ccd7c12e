"""`CompactMask` beside supervision, pycocotools, rlemasklib and hotcoco."""

import itertools
import json

import hotcoco
import numpy as np
import pycocotools.mask
import rlemasklib
import supervision as sv

import boxwright as bw
from benchmarks.resources import peak_megabytes
from benchmarks.timing import compare, note

FRAMES = {"200 at 1080p": (200, (1080, 1920)), "500 at 4K": (500, (2160, 3840))}


def blob(rng, size):
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    radii = rng.uniform(8, 40) * rng.uniform(0.8, 1.2, 24)
    return rng.uniform(0, size) + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def scratch(rng, size):
    along = np.linspace(-0.5, 0.5, 12)
    line = (along + 1j * rng.normal(0, 0.1) * along**2) * rng.uniform(0.1, 0.4) * size[0]
    ring = np.concatenate([line, line[::-1] + 1j * rng.uniform(2, 6)])
    ring *= np.exp(1j * rng.uniform(0, np.pi))
    return rng.uniform(0, size) + np.column_stack([ring.real, ring.imag])


def scene(outline, count, shape, seed=0):
    """Every fourth mask is a near copy of the one before it, as from a detector."""
    rng, rings = np.random.default_rng(seed), []
    for i in range(count):
        rings.append(rings[-1] + rng.normal(0, 0.5, 2) if i % 4 == 3 else outline(rng, shape[::-1]))
    masks = bw.CompactMask.from_polygons(rings, shape)
    return bw.Detections(masks.xyxy, np.zeros(count, int), rng.random(count), mask=masks)


def rows():
    for (frame, (count, shape)), outline in itertools.product(FRAMES.items(), (blob, scratch)):
        found, name = scene(outline, count, shape), f"{frame}, {outline.__name__}"
        yield _from_dense(name, found.mask)
        yield _iou(name, found.mask, scene(outline, count, shape, seed=1).mask)
        yield _nms(name, found)
        yield _drawing(name, found)
    for outline in (blob, scratch):
        used = peak_megabytes(_coco_job, outline)
        case = f"COCO, NMS, `==`, union, COCO: 500 at 4K, {outline.__name__}"
        yield note(case, str(used), "50 MB", used <= 50)


def _from_dense(name, masks):
    arguments = dense, xyxy, _ = masks.to_dense().copy(), masks.bbox_xyxy, masks.image_shape
    assert sv.CompactMask.from_dense(*arguments).to_coco_rle() == masks.to_coco_rle()
    assert bw.CompactMask.from_dense(*arguments) == masks
    [m[y1 : y2 + 1, x1 : x2 + 1] for m, (x1, y1, x2, y2) in zip(dense, xyxy, strict=True)]
    return compare(
        f"from_dense: {name}",
        lambda: bw.CompactMask.from_dense(*arguments),
        {"supervision": lambda: sv.CompactMask.from_dense(*arguments)},
        5,
    )


def _iou(name, a, b):
    p, q = ([{**r, "counts": r["counts"].encode()} for r in m.to_coco_rle()] for m in (a, b))
    objects = [[rlemasklib.RLEMask.from_dict(rle) for rle in side] for side in (p, q)]
    no_crowds = [0] * len(b)
    peers = {
        "pycocotools": lambda: pycocotools.mask.iou(p, q, no_crowds),
        "hotcoco": lambda: hotcoco.mask.iou(p, q, no_crowds),
        "rlemasklib": lambda: rlemasklib.RLEMask.iou_matrix(*objects),
    }
    for peer in peers.values():
        np.testing.assert_allclose(peer(), a.iou(b), atol=1e-12)
    return compare(f"IoU: {name}", lambda: a.iou(b), peers, 5)


def _nms(name, found):
    theirs = found.to_supervision()
    assert np.array_equal(theirs.with_nms(0.5).confidence, found.with_mask_nms(0.5).confidence)
    peers = {"supervision": lambda: theirs.with_nms(0.5)}
    return compare(f"NMS: {name}", lambda: found.with_mask_nms(0.5), peers, 20)


def _drawing(name, found):
    """Both draw in place. Where masks overlap, ours shows both, so those are not compared."""
    theirs, image = found.to_supervision(), np.full((*found.mask.image_shape, 3), 90, np.uint8)
    annotator = sv.MaskAnnotator(sv.Color(230, 57, 70), opacity=0.5)
    drawn = bw.draw_masks(image, found, 0.5, bgr=True).astype(int)
    close = np.abs(drawn - annotator.annotate(image.copy(), theirs)).max(axis=2) <= 1
    assert close[sum(mask.view(np.uint8) for mask in found.mask) < 2].all()
    peers = {"supervision": lambda: annotator.annotate(image, theirs)}
    return compare(f"draw: {name}", lambda: bw.draw_masks(image, found, 0.5, out=image), peers, 5)


def _coco_text(outline):
    found = scene(outline, *FRAMES["500 at 4K"])
    records = zip(found.mask.to_coco_rle(), found.confidence.tolist(), strict=True)
    return json.dumps([{"segmentation": rle, "score": s, "category_id": 1} for rle, s in records])


def _coco_job(outline):
    text = _coco_text(outline)

    def job():
        loaded = bw.Detections.from_coco_annotations(json.loads(text))
        kept = loaded.with_mask_nms(0.5)
        assert kept == loaded.with_mask_nms(0.5)
        return json.dumps(kept.mask.to_coco_rle() + kept.mask.union().to_coco_rle())

    return job

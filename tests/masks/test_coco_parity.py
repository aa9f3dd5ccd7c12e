import contextlib
import json
import platform
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco
from strategies import image_shapes, seeds, stack_pairs, stacks

import boxwright as bw
from boxwright import CompactMask

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def encoded(dense):
    return [coco.encode(np.asfortranarray(mask, np.uint8)) for mask in dense]


def texts(rles):
    return [rle["counts"].decode() for rle in rles]


def ours(masks):
    return [rle["counts"] for rle in masks.to_coco_rle()]


@given(stacks())
def test_rle_is_byte_equal_both_ways(dense):
    masks, shape = CompactMask.from_dense(dense), dense.shape[1:]
    assert ours(masks) == texts(encoded(dense))
    for rles in (encoded(dense), masks.to_coco_rle(), masks.to_coco_rle(compressed=False)):
        assert CompactMask.from_coco_rle(rles, image_shape=shape) == masks
    xyxy = [[2, 1, 9, 30]] * len(dense)
    cropped = CompactMask.from_coco_rle(encoded(dense), xyxy, shape)
    assert cropped == CompactMask.from_dense(dense, xyxy, shape)
    assert CompactMask.from_coco_rle(encoded(dense), None, (7, 9), resize=True) == masks.resize(
        (7, 9)
    )


@pytest.mark.skipif(
    platform.machine() in ("aarch64", "arm64"),
    reason="pycocotools fuses multiply and add on Arm, and draws other pixels than on x86-64",
)
@settings(max_examples=500)
@given(image_shapes, seeds, st.sampled_from([0, 1, 9]), st.sampled_from([0, 0.3, 20]))
def test_polygons_are_pixel_equal(shape, rng, decimals, outside):
    parts = [
        (rng.uniform(-outside, 1 + outside, (rng.integers(3, 9), 2)) * shape[::-1])
        .round(decimals)
        .ravel()
        .tolist()
        for _ in range(rng.integers(1, 4))
    ]
    expected = coco.merge(coco.frPyObjects(parts, *shape))
    assert ours(CompactMask.from_polygons([parts], shape)) == texts([expected])


@given(stack_pairs(4))
def test_iou(pair):
    a, b = map(CompactMask.from_dense, pair)
    assert np.array_equal(a.iou(b), coco.iou(*map(encoded, pair), [0] * 4))


def test_real_annotations_and_results(data):
    truth = json.loads((data / "coco/instances_val2014_100.json").read_text())
    results = json.loads((data / "coco/instances_val2014_fakesegm100_results.json").read_text())
    by_image = defaultdict(list)
    for record in truth["annotations"] + results:
        by_image[record["image_id"]].append({**record, "score": 1})
    for image in truth["images"]:
        records, shape = by_image[image["id"]], (image["height"], image["width"])
        expected = []
        for segmentation in (record["segmentation"] for record in records):
            if isinstance(segmentation, list):
                expected.append(coco.merge(coco.frPyObjects(segmentation, *shape)))
            elif isinstance(segmentation["counts"], list):
                expected.append(coco.frPyObjects(segmentation, *shape))
            else:
                expected.append({**segmentation, "counts": segmentation["counts"].encode()})
        masks = bw.Detections.from_coco_annotations(records, shape).mask
        if records:
            assert ours(masks) == texts(expected)
            assert np.array_equal(masks.iou(masks), coco.iou(expected, expected, [0] * len(masks)))


@settings(max_examples=500)
@given(st.text("0123456789:;<=>?@AOPQX_`no", max_size=12) | st.text(max_size=6), st.integers(1, 4))
def test_fuzzed_strings_are_sound_or_refused(text, side):
    with contextlib.suppress(bw.BoxwrightError):
        masks = CompactMask.from_coco_rle([{"size": [side, side], "counts": text}])
        assert np.array_equal(masks[0], coco.decode({"size": [side, side], "counts": text}))

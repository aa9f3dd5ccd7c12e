import base64
import io
import json

import numpy as np
import pytest
from PIL import Image
from projects import BOX, LINE, coco_json, image_bytes, kinds, labelme_json, shape, write

import boxwright as bw

DIAMOND = [[50, 20], [70, 40], [50, 60], [30, 40]]
RING = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


def one_file(root, *shapes, **changes):
    return write(root, {"a.png": None, "a.json": labelme_json(*shapes, **changes)})


def as_base64(pixels):
    png = io.BytesIO()
    Image.fromarray(pixels).save(png, "PNG")
    return base64.b64encode(png.getvalue()).decode()


@pytest.mark.parametrize(
    ("kind", "points", "box", "area"),
    [
        ("rectangle", [[40, 24], [60, 56]], BOX, None),
        ("rectangle", [[60, 24], [40, 56]], BOX, None),
        ("rectangle", [[40, 24], [60, 24], [60, 56], [40, 56]], BOX, None),
        ("polygon", DIAMOND, [30, 20, 70, 60], 800),
        (None, DIAMOND, [30, 20, 70, 60], 800),
        ("rotation", DIAMOND, [30, 20, 70, 60], 800),
        ("oriented_rectangle", DIAMOND, [30, 20, 70, 60], 800),
        ("circle", [[50, 40], [56, 48]], [40, 30, 60, 50], 314),
        ("line", [[10, 40], [90, 40]], [10, 35, 90, 45], 800),
        ("line", [[10, 1], [90, 1]], [10, 0, 90, 6], 480),
        ("linestrip", [[10, 40], [50, 40], [50, 70]], [10, 35, 55, 70], 675),
        ("point", [[50, 40]], [45, 35, 55, 45], 79),
    ],
)
def test_each_shape_has_its_box_and_area(tmp_path, kind, points, box, area):
    dataset = bw.load_dataset(one_file(tmp_path, shape(kind, points)))
    found = dataset[0].detections
    assert (dataset.format, dataset.class_names, dataset.problems) == ("labelme", ["scratch"], [])
    np.testing.assert_allclose(found.xyxy, [box])
    assert found.mask is None if area is None else found.mask.area == pytest.approx([area], 0.05)


def test_a_turned_rectangle_keeps_its_four_corners(tmp_path):
    dataset = bw.load_dataset(one_file(tmp_path, shape("rotation", DIAMOND, direction=0.785)))
    assert dataset.segmentations[0][0].reshape(4, 2).tolist() == DIAMOND


def test_a_mask_shape_starts_at_its_first_point(tmp_path):
    ring = shape("mask", [[10, 20], [12, 22]], mask=as_base64(RING))
    found = bw.load_dataset(one_file(tmp_path, ring))[0].detections
    assert found.xyxy.tolist() == [[10, 20, 13, 23]]
    assert found.mask.crop(0).tolist() == RING.astype(bool).tolist()


def test_shapes_with_one_label_and_group_are_one_object(tmp_path):
    shapes = [
        shape("rectangle", [[0, 0], [10, 10]], group_id=0),
        shape("mask", [[50, 50], [52, 52]], group_id=0, mask=as_base64(RING)),
        shape("rectangle", [[70, 0], [80, 10]], group_id=0, label="pit"),
        shape("point", [[75, 5]], group_id=0, label="tip"),
    ]
    found = bw.load_dataset(one_file(tmp_path, *shapes))[0].detections
    assert found.xyxy.tolist() == [[0, 0, 53, 53], [70, 0, 80, 10]]
    assert found.mask.area.tolist() == [108, 100]


def test_no_shapes_is_good_and_no_file_is_unlabelled(tmp_path):
    dataset = bw.load_dataset(write(one_file(tmp_path), {"b.png": None}))
    assert [(s.path.name, s.labelled) for s in dataset] == [("a.png", True), ("b.png", False)]


def test_a_clip_without_any_file_is_unlabelled(tmp_path):
    write(tmp_path, {"new/b.png": None, "masks/a.png": None})
    one_file(tmp_path / "done", shape())
    assert kinds(bw.load_dataset(tmp_path)) == ["unlabelled-image", "unlisted-images"]


@pytest.mark.parametrize(("flag", "labelled"), [("cracked", False), ("OK", True)])
def test_a_flag_without_shapes_may_be_a_defect(tmp_path, flag, labelled):
    assert bw.load_dataset(one_file(tmp_path, flags={flag: True}))[0].labelled == labelled


@pytest.mark.parametrize(
    "content",
    [
        "",
        labelme_json(shape())[:60],
        '{"imagePath": "a.png"}',
        labelme_json(shape("hexagon")),
        labelme_json(shape(label="")),
        labelme_json(shape(points=[[1, 2], [3, None]])),
        labelme_json(shape("polygon")),
        labelme_json(shape("mask", mask="AAAA")),
        labelme_json(shape("mask")),
        labelme_json(7),
        labelme_json(imageWidth="wide"),
    ],
)
def test_an_unsound_file_is_never_a_good_part(tmp_path, content):
    write(tmp_path, {"a.png": None, "a.json": content, "b.png": None, "b.json": labelme_json()})
    with pytest.raises(bw.BoxwrightError, match=r"a\.json"):
        bw.load_dataset(tmp_path)
    labelled = {s.path.name: s.labelled for s in bw.load_dataset(tmp_path, strict=False)}
    assert labelled == {"a.png": False, "b.png": True}


@pytest.mark.parametrize(
    ("image", "written"),
    [
        ("json/a.png", "stale.png"),
        ("images/a.png", "C:\\old\\a.png"),
        ("camera/shot.png", "..\\camera\\shot.png"),
    ],
)
def test_the_image_is_found(tmp_path, image, written):
    write(tmp_path, {image: None, "json/a.json": labelme_json(shape(), imagePath=written)})
    dataset = bw.load_dataset(tmp_path)
    assert ([sample.path for sample in dataset], dataset.problems) == ([tmp_path / image], [])


@pytest.mark.parametrize("to", ["clips", "darknet", "labelme"])
def test_an_embedded_image_is_read_and_can_be_written_out(tmp_path, to):
    embedded = base64.b64encode(image_bytes()).decode()
    write(tmp_path, {"in/a.json": labelme_json(shape(), imageData=embedded, imageWidth=None)})
    dataset = bw.load_dataset(tmp_path / "in/a.json")
    assert (dataset[0].read_image().shape, kinds(dataset)) == ((80, 100, 3), ["embedded-image"])
    bw.export_dataset(dataset, tmp_path / "out", to)
    assert bw.load_dataset(tmp_path / "out")[0].path.read_bytes() == image_bytes()


def test_labels_txt_gives_the_ids(tmp_path):
    write(tmp_path, {"labels.txt": "__ignore__\n_background_\npit\nscratch\n"})
    dataset = bw.load_dataset(one_file(tmp_path, shape(), shape(label="__ignore__")))
    assert (dataset.class_names, dataset.class_id.tolist()) == (["pit", "scratch"], [1])


def test_corrections_beside_yolo_labels_are_reported_and_can_be_chosen(cli, tmp_path):
    write(one_file(tmp_path / "p", shape(), shape(points=[[0, 0], [9, 9]])), {"a.txt": LINE})
    assert "--format labelme" in cli("check", "p").out
    assert cli("check", "p", "--format", "labelme", "--json").json["boxes"] == 2


def test_clips_splits_ids_and_unlabelled_images_come_back(cli, tmp_path):
    files = {
        "train/one/images/a.png": None,
        "train/one/labels/a.txt": "1 0.5 0.5 0.2 0.4",
        "val/two/images/a.png": None,
        "val/two/labels/a.txt": "",
        "val/two/images/new.png": None,
        "classes.names": "scratch\npit\n",
    }
    before = bw.load_dataset(write(tmp_path / "in", files))
    assert cli("convert", "in", "out", "--to", "labelme").code == 0
    after = bw.load_dataset(tmp_path / "out")
    assert after.class_names == before.class_names
    for old, new in zip(before, after, strict=True):
        assert (new.clip, new.split, new.labelled) == (old.clip, old.split, old.labelled)
        assert new.detections.class_id.tolist() == old.detections.class_id.tolist()
        np.testing.assert_allclose(new.detections.xyxy, old.detections.xyxy)


def test_masks_come_back_pixel_for_pixel(tmp_path):
    dense = np.zeros((2, 80, 100), bool)
    dense[0, 10:13, 20:23] = RING
    dense[1, 30:40, 5:9] = dense[1, 40:44, 9:30] = dense[1, 70, 90] = True
    masks = bw.CompactMask.from_dense(dense)
    annotations = [{"segmentation": rle, "bbox": None} for rle in masks.to_coco_rle()]
    write(tmp_path, {"in/a.png": None, "in/coco.json": coco_json(annotations)})
    bw.export_dataset(tmp_path / "in", tmp_path / "out", "labelme")
    shapes = json.loads((tmp_path / "out/a.json").read_text())["shapes"]
    assert {record["shape_type"] for record in shapes} == {"mask", "polygon"}
    found = bw.load_dataset(tmp_path / "out")[0].detections
    np.testing.assert_array_equal(found.mask.to_dense(), dense)
    np.testing.assert_array_equal(found.xyxy, masks.xyxy)


def test_real_coco_polygons_and_crowds_come_back(data, tmp_path):
    truth = next(
        path
        for path in sorted((data / "coco").glob("*.json"))
        if "images" in json.loads(path.read_text())
    )
    for sample in bw.load_dataset(truth)[:12]:
        write(tmp_path / "images", {sample.path.name: sample.size_wh})
    before = bw.load_dataset(truth, images=tmp_path / "images")[:12]
    bw.export_dataset(before, tmp_path / "out", "labelme")
    after = {sample.path.name: sample.detections for sample in bw.load_dataset(tmp_path / "out")}
    for sample in before:
        found = after[sample.path.name]
        assert found.class_id.tolist() == sample.detections.class_id.tolist()
        np.testing.assert_array_equal(found.mask.area, sample.detections.mask.area)

import numpy as np
import pytest
from projects import BOX, coco_json, cvat_xml, kinds, voc_xml, write

import boxwright as bw

CORNERS = 'xtl="40" ytl="24" xbr="60" ybr="56"'
VIDEO = "<original_size><width>100</width><height>80</height></original_size>"


def image(shapes="", name="a.png", more=""):
    return f'<image id="0" name="{name}" width="100" height="80" {more}>{shapes}</image>'


def one_image(root, shapes):
    return write(root, {"images/a.png": None, "annotations.xml": cvat_xml(image(shapes))})


def track(*frames, track_id=0):
    boxes = "".join(f'<box frame="{frame}" outside="{out}" {CORNERS}/>' for frame, out in frames)
    return f'<track id="{track_id}" label="pit">{boxes}</track>'


@pytest.mark.parametrize(
    ("shape", "box", "area"),
    [
        (f"box {CORNERS}", BOX, None),
        ('box xtl="20" ytl="35" xbr="80" ybr="45" rotation="90.00"', [45, 10, 55, 70], 600),
        ('polygon points="10,10;50,10;50,30"', [10, 10, 50, 30], 400),
        ('polyline points="10,40;90,40"', [10, 35, 90, 45], 800),
        ('points points="10,10;50,30"', [5, 5, 55, 35], 157),
        ('ellipse cx="50" cy="40" rx="20" ry="10"', [30, 30, 70, 50], 628),
        ('ellipse cx="50" cy="40" rx="20" ry="10" rotation="90"', [40, 20, 60, 60], 628),
        ('mask rle="0, 6" left="10" top="20" width="3" height="2"', [10, 20, 13, 22], 6),
    ],
)
def test_each_shape_has_its_box_and_area(tmp_path, shape, box, area):
    dataset = bw.load_dataset(one_image(tmp_path, f'<{shape} label="pit"/>'))
    found = dataset[0].detections
    assert (dataset.format, dataset.class_id.tolist(), dataset.problems) == ("cvat", [1], [])
    np.testing.assert_allclose(found.xyxy, [box])
    assert found.mask is None if area is None else found.mask.area == pytest.approx([area], 0.05)


def test_a_mask_runs_row_by_row(tmp_path):
    mask = '<mask label="pit" rle="1, 3, 2" left="10" top="20" width="3" height="2"/>'
    found = bw.load_dataset(one_image(tmp_path, mask))[0].detections
    assert found.mask.crop(0).astype(int).tolist() == [[0, 1, 1], [1, 0, 0]]


def test_rotation_is_clockwise(tmp_path):
    box = '<box label="pit" xtl="20" ytl="38" xbr="80" ybr="42" rotation="45"/>'
    mask = bw.load_dataset(one_image(tmp_path, box))[0].detections.mask[0]
    assert (mask[55, 65], mask[25, 65]) == (True, False)


@pytest.mark.parametrize("layout", ["coco", "voc"])
def test_rotation_counts_in_cvats_other_exports(tmp_path, layout):
    attribute = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute>"
    files = {
        "coco": {"a.json": coco_json([{"bbox": [20, 35, 60, 10], "attributes": {"rotation": 90}}])},
        "voc": {"a.xml": voc_xml([20, 35, 80, 45]).replace("</o", f"{attribute}</attributes></o")},
    }
    dataset = bw.load_dataset(write(tmp_path, {"a.png": None} | files[layout]))
    assert dataset[0].detections.xyxy.tolist() == [[45, 10, 55, 70]]
    assert dataset.segmentations[0][0].tolist() == [55, 10, 55, 70, 45, 70, 45, 10]


def test_grouped_polygons_are_one_object_and_grouped_boxes_are_not(tmp_path):
    shapes = ['polygon points="0,0;9,0;9,9"', 'polygon points="20,0;29,0;29,9"', f"box {CORNERS}"]
    project = one_image(tmp_path, "".join(f'<{s} label="pit" group_id="1"/>' for s in shapes))
    assert bw.load_dataset(project)[0].detections.xyxy.tolist() == [[0, 0, 29, 9], BOX]


@pytest.mark.parametrize(("shapes", "labelled"), [("", True), ('<tag label="pit"/>', False)])
def test_an_image_without_shapes_is_good_unless_it_is_tagged(tmp_path, shapes, labelled):
    assert bw.load_dataset(one_image(tmp_path, shapes))[0].labelled == labelled


@pytest.mark.parametrize(
    "shape",
    [
        f'box label="dent" {CORNERS}',
        'box label="pit" xtl="1"',
        'blob label="pit"',
        'mask label="pit" rle="1, 99" left="0" top="0" width="3" height="2"',
        'polygon label="pit" points="1,2;3"',
    ],
)
def test_an_unsound_shape_is_never_a_good_part(tmp_path, shape):
    dataset = bw.load_dataset(one_image(tmp_path, f"<{shape}/>"), strict=False)
    assert (dataset[0].labelled, [p.severity for p in dataset.problems]) == (False, ["error"])


def test_a_project_has_a_folder_and_a_split_for_each_subset(tmp_path):
    body = image(more='subset="Train"') + image(more='subset="Validation"')
    files = {"images/Train/a.png": None, "images/Validation/a.png": None}
    dataset = bw.load_dataset(write(tmp_path, files | {"annotations.xml": cvat_xml(body)}))
    assert [(s.path.parent.name, s.split) for s in dataset] == [
        ("Train", "train"),
        ("Validation", "val"),
    ]


def test_tracks_lie_on_every_frame_of_the_task(tmp_path):
    task = f"<size>4</size><start_frame>10</start_frame><frame_filter>step=5</frame_filter>{VIDEO}"
    files = {f"images/frame_{frame:06}.PNG": None for frame in (10, 15, 20, 25)}
    files["annotations.xml"] = cvat_xml(track((10, 0), (15, 0), (20, 1), track_id=7), task)
    dataset = bw.load_dataset(write(tmp_path, files))
    assert (dataset.batch.counts.tolist(), dataset.problems) == ([1, 1, 0, 0], [])
    assert dataset.images.labelled.all()
    assert dataset.batch.detections.tracker_id.tolist() == [7, 7]


def test_frames_between_keyframes_are_not_good_parts(tmp_path):
    write(tmp_path, {"a.xml": cvat_xml(track((0, 0), (2, 0), (3, 1)), f"<size>4</size>{VIDEO}")})
    dataset = bw.load_dataset(tmp_path / "a.xml")
    assert dataset.images.labelled.tolist() == [True, False, True, True]
    assert kinds(dataset) == ["missing-image", "track-gap"]


def test_entities_are_refused(tmp_path):
    write(tmp_path, {"a.xml": '<!DOCTYPE x [<!ENTITY a "b">]>' + cvat_xml(image())})
    with pytest.raises(bw.BoxwrightError, match="entities"):
        bw.load_dataset(tmp_path)

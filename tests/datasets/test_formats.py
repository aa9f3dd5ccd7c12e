import contextlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import BOX, LINE, coco_json, kinds, voc_xml, write

import boxwright as bw

YOLO = {"images/train/a.png": None, "labels/train/a.txt": LINE}
BESIDE = {"obj/a.png": None, "obj/a.txt": LINE, "obj.names": "scratch"}
LAYOUTS = {
    "data.yaml": YOLO | {"data.yaml": "train: images/train\nval: images/train\nnames: [scratch]"},
    "moved yaml": YOLO | {"p.yml": "path: C:\\old\ntrain: [images\\train]\nnames:\n\t0: scratch"},
    "yaml with a list": YOLO
    | {"data.yaml": "train: l.txt\nnames: [scratch]", "l.txt": "./images/train/a.png"},
    "roboflow": {
        "train/images/a.png": None,
        "train/labels/a.txt": LINE,
        "data.yaml": "train: ../train/images\nnc: 1\nnames: ['scratch']",
    },
    ".data": BESIDE
    | {
        "obj.data": "classes= 1\ntrain = data/train.txt\nnames = data/obj.names",
        "train.txt": "data/obj/a.png\n\n",
    },
    "moved list": BESIDE | {"train.txt": "C:\\darknet\\data\\obj\\a.png\r\n"},
    "coco": {"train2017/a.png": None, "annotations/instances_train2017.json": coco_json()},
    "roboflow coco": {"train/a.png": None, "train/_annotations.coco.json": coco_json()},
    "voc": {
        "JPEGImages/a.png": None,
        "Annotations/a.xml": voc_xml(),
        "ImageSets/Main/train.txt": "a",
    },
    "voc side by side": {"train/a.png": None, "train/a.xml": voc_xml(size=(0, 0))},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_box(tmp_path, layout):
    dataset = bw.load_dataset(write(tmp_path / "set", LAYOUTS[layout]))
    (sample,) = dataset
    np.testing.assert_allclose(sample.detections.xyxy, [BOX])
    assert sample.detections.data["class_name"].tolist() == ["scratch"]
    assert (sample.split, sample.read_image().shape, dataset.problems) == (
        "train",
        (80, 100, 3),
        [],
    )


@pytest.mark.parametrize(
    ("name", "images", "boxes"),
    [
        ("dirty-marks", 71, 95),
        ("bccd", 364, 4888),
        ("coco", 100, 839),
        ("pcb-model/truth.json", 1000, 3140),
    ],
)
def test_real_counts(data, name, images, boxes):
    dataset = bw.load_dataset(data / name)
    assert (len(dataset), len(dataset.class_id)) == (images, boxes)
    assert kinds(dataset).count("zero-size") == 2 * (name == "bccd")


def load_yaml(tmp_path, text):
    return bw.load_dataset(write(tmp_path, YOLO | {"data.yaml": f"train: images/train\n{text}"}))


def test_names_that_yaml_would_convert_stay_as_typed(tmp_path):
    names = ["no", "on", "007", "1.10", "null", "2024-01-02"]
    assert load_yaml(tmp_path, f"names: [{', '.join(names)}]").class_names == names


def test_yaml_is_never_acted_on(tmp_path):
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))
    marker = tmp_path / "ran"
    text = f"{bomb}names: [a]\ndownload: touch {marker}\n"
    text += f"x: !!python/object/apply:os.mkdir ['{marker}']"
    assert load_yaml(tmp_path, text).class_names == ["a"]
    assert not marker.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nc: 2\nnames: [a]", "data.yaml:2: says nc: 2"),
        ("names: [a]\nnames: [b]", "data.yaml:3: has names twice"),
        ("names: {0: a, 0: b}", "two names"),
        ("names: [a", "not valid YAML"),
        ("names: [[a]]", "where text belongs"),
        ("x: " + "[" * 5000, "more than 32 levels"),
        ("#" * 1_000_001, "limit of 1 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_yaml(tmp_path, text, message):
    with pytest.raises(bw.BoxwrightError, match=message):
        load_yaml(tmp_path, text)


def test_polygon_lines_become_masks(tmp_path):
    label = f"0 0.1 0.125 0.2 0.125 0.2 0.25 0.1 0.25\n{LINE}\n0 0 0 1 0 1 1"
    found = bw.load_dataset(write(tmp_path, YOLO | {"labels/train/a.txt": label}))[0].detections
    np.testing.assert_allclose(found.xyxy, [[10, 10, 20, 20], BOX, [0, 0, 100, 80]])
    assert found.mask_area.tolist() == [100, 640, 4000]


def load_coco(tmp_path, text, **options):
    return bw.load_dataset(write(tmp_path, {"a.png": None, "c.json": text}) / "c.json", **options)


def test_sparse_ids_masks_and_crowds(tmp_path):
    (rle,) = bw.CompactMask.from_boxes([BOX], (80, 100)).to_coco_rle(compressed=False)
    annotations = [
        {"category_id": 90, "segmentation": rle, "iscrowd": 1},
        {"image_id": "1", "segmentation": [[10, 10, 20, 10, 20, 20, 10, 20]]},
    ]
    dataset = load_coco(tmp_path, coco_json(annotations, [(90, "z"), (1, "a")]))
    found = dataset[0].detections
    assert (dataset.classes, found.class_id.tolist()) == ({1: "a", 90: "z"}, [90, 1])
    assert (found.mask_area.tolist(), found.data["iscrowd"].tolist()) == ([640, 100], [True, False])


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"image_id": 5}, "unknown-image"),
        ({"category_id": 5}, "bad-class"),
        ({"bbox": [1, 2, 3]}, "bad-record"),
        ({"bbox": [1, 2, 3, float("nan")]}, "bad-record"),
        ({"bbox": [1, 2, -3, 4]}, "bad-size"),
        ({"segmentation": {"size": [80, 100], "counts": "1"}}, "bad-mask"),
        ({"segmentation": [[1, 2, 3]]}, "bad-mask"),
    ],
)
def test_a_bad_annotation_is_named_and_the_rest_load(tmp_path, change, kind):
    text = coco_json([{}, change])
    with pytest.raises(ValueError, match=r"c.json: record 2 \(id 1\)"):
        load_coco(tmp_path, text)
    dataset = load_coco(tmp_path, text, strict=False)
    assert (kinds(dataset), len(dataset.class_id)) == ([kind], 1)
    assert dataset[0].labelled == (kind == "unknown-image")


def test_a_stated_size_that_is_wrong_is_reported(tmp_path):
    dataset = load_coco(tmp_path, coco_json(image={"width": 200}))
    assert (kinds(dataset), dataset[0].size_wh) == (["size-mismatch"], (100, 80))


@pytest.mark.parametrize(
    ("text", "message"),
    [("[" * 100_000, "nested"), ('{"a":\n,}', "c.json:2")],
    ids=["deep", "broken"],
)
def test_bad_json(tmp_path, text, message):
    with pytest.raises(bw.BoxwrightError, match=message):
        load_coco(tmp_path, text)


JUNK = st.sampled_from(
    [None, True, -1, 0, 1.5, 1e300, 10**30, "", "x", [], [[]], [None], {}, {"a": 1}]
)


@settings(max_examples=400)
@given(
    st.dictionaries(
        st.sampled_from("image_id category_id bbox segmentation area score iscrowd".split()), JUNK
    ),
    st.dictionaries(st.sampled_from("id file_name width height".split()), JUNK, max_size=1),
    st.just((1, "a")) | st.tuples(JUNK, JUNK),
)
def test_fuzzed_coco_loads_or_raises_our_error(tmp_path, annotation, image, category):
    with contextlib.suppress(bw.BoxwrightError):
        dataset = load_coco(tmp_path, coco_json([annotation], [category], image), strict=False)
        assert sum(len(sample.detections) for sample in dataset) + len(dataset.problems) > 0


def load_voc(tmp_path, text, **options):
    return bw.load_dataset(write(tmp_path, {"a.png": None, "a.xml": text}), **options)


def test_voc_is_unshifted_unless_told(tmp_path):
    assert load_voc(tmp_path, voc_xml([0, 0, 100, 80]))[0].detections.xyxy.tolist() == [
        [0, 0, 100, 80]
    ]
    shifted = load_voc(tmp_path, voc_xml([1, 1, 100, 80]), one_based=True)
    assert shifted[0].detections.xyxy.tolist() == [[0, 0, 100, 80]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE annotation [<!ENTITY e SYSTEM "a.png">]>' + voc_xml(name="&e;"), "entities"),
        ("<annotation>" + "<a>" * 5000, "more than 32 levels"),
        (voc_xml([1, 2, "x", 4]), "a.xml:4: xmax is 'x'"),
        (voc_xml([9, 2, 3, 4]), "a.xml:4: the box is -6 wide"),
        (voc_xml()[:-20], "not valid XML"),
        (
            voc_xml().replace("<object>", "<o><object>").replace("</object>", "</object></o>"),
            "directly inside",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_bad_voc_is_never_a_good_part(tmp_path, text, message):
    with pytest.raises(bw.BoxwrightError, match=message):
        load_voc(tmp_path, text)
    assert not load_voc(tmp_path, text, strict=False)[0].labelled


def two_clips(tmp_path):
    files = {f"{clip}/images/p.png": None for clip in "ab"} | {
        f"{clip}/labels/p.txt": LINE for clip in "ab"
    }
    return bw.load_dataset(write(tmp_path / "truth", files | {"c.names": "scratch\npit"}))


def darknet_result(filename):
    place = {"center_x": 0.5, "center_y": 0.5, "width": 0.2, "height": 0.4}
    found = {"class_id": 0, "name": "pit", "confidence": 0.8, "relative_coordinates": place}
    return json.dumps([{"frame_id": 1, "filename": "@", "objects": [found]}]).replace("@", filename)


def test_predictions_are_matched_by_clip_and_file(tmp_path):
    truth = two_clips(tmp_path)
    write(
        tmp_path,
        {
            "run/b/p.txt": "1 .5 .5 .2 .4 0.8",
            "result.json": darknet_result("C:\\truth\\b\\images\\p.png"),
        },
    )
    for source, covered in (("run", [True, True]), ("result.json", [False, True])):
        found = bw.load_predictions(tmp_path / source, truth)
        assert [sample.labelled for sample in found] == covered
        assert [len(sample.detections) for sample in found] == [0, 1]
        np.testing.assert_allclose(found[1].detections.xyxy, [BOX])
        assert (found.class_id.tolist(), found[1].detections.confidence.tolist()) == ([1], [0.8])
    assert bw.load_dataset(tmp_path / "result.json")[0].size_wh == (100, 80)


@pytest.mark.parametrize("files", [["p.txt"], ["a/p.txt", "c/p.txt"], ["a/q.txt"]])
def test_predictions_that_match_no_single_image_are_errors(tmp_path, files):
    write(tmp_path / "run", dict.fromkeys(files, f"{LINE} 0.8"))
    with pytest.raises(ValueError, match=f"{files[-1]}: matches no image"):
        bw.load_predictions(tmp_path / "run", two_clips(tmp_path))


def test_coco_results(data, pcb):
    found = bw.load_predictions(
        data / "pcb-model/results.json", bw.load_dataset(data / "pcb-model/truth.json")
    )
    assert (len(found), len(found.class_id), found.clips) == (1000, 12078, pcb.clips)
    with pytest.raises(ValueError, match="COCO file that the ids come from"):
        bw.load_predictions(data / "pcb-model/results.json", pcb)
    masks = bw.load_dataset(data / "coco/instances_val2014_fakesegm100_results.json")
    assert masks[0].detections.mask_area.all()


def test_concatenate_rename_and_drop(tmp_path):
    first = two_clips(tmp_path)
    other = load_coco(
        tmp_path / "coco",
        coco_json([{"iscrowd": 1}, {"category_id": 7}], [(1, "pit"), (7, "dent")]),
    )
    both = bw.Dataset.concatenate([first, other])
    assert (both.class_names, both.class_id.tolist()) == (["scratch", "pit", "dent"], [0, 0, 1, 2])
    assert both.batch.detections.data["iscrowd"].tolist() == [False, False, True, False]
    merged = both.rename_classes({"dent": "pit", 0: "mark"})
    assert (merged.classes, merged.class_id.tolist()) == ({0: "mark", 1: "pit"}, [0, 0, 1, 1])
    dropped = both.drop_classes("scratch")
    assert (dropped.classes, dropped.batch.counts.tolist()) == ({1: "pit", 2: "dent"}, [0, 0, 2])

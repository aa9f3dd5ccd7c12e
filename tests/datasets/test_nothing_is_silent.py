"""Projects that could load to a wrong answer, or be refused though they are sound."""

import shutil

import pytest
from projects import LINE, coco_json, kinds, one_image, voc_xml, write

import boxwright as bw

CLIP = {"c/images/a.png": None, "c/labels/a.txt": LINE}
YAML = "train: c/images\nnames: [scratch, pit]\n"
TWICE = coco_json().replace('"images": [', '"images": [{"id": 2, "file_name": "a.png"}, ')


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (CLIP | {"c/masks/a.png": None}, ["stray-images"]),
        (CLIP | {"args.yaml": "val: true", "test.txt": "a note"}, []),
        (CLIP | {"c/labels/valve_7.txt": LINE}, ["orphan-label"]),
        (CLIP | {"c/labels/a.txt": "# to do"}, ["only-a-note"]),
        (CLIP | {"c/labels/a.txt": f"{LINE} {LINE}"}, ["bad-line"]),
        (CLIP | {"c/labels/a.txt": f"scratch 0.5 0.5\n{LINE}"}, ["bad-line"]),
        (CLIP | {"c/labels/a.txt": f"{LINE}\n{LINE}0 .3 .3 .1 .1"}, ["odd-polygon"]),
        (CLIP | {"c/labels/a.txt": f"{LINE} 0.87 -1"}, []),
        (CLIP | {"c/xml/a.xml": voc_xml()}, ["two-formats"]),
        (CLIP | {"train.txt": "c/images/a.png", "d/images/b.png": None}, ["unlisted-images"]),
        (
            CLIP | {"data.yaml": YAML + "val: valid/images", "images/b.png": None},
            ["missing-split", "unlisted-images"],
        ),
        ({"a.png": None, "c.json": TWICE}, ["two-labels"]),
        (
            {"a.png": None, "c.json": coco_json([{"bbox": [0.4, 0.3, 0.2, 0.4]}])},
            ["normalised-coordinates"],
        ),
        ({"images/scratch/a.png": None, "annotations/a.xml": voc_xml()}, []),
    ],
)
def test_what_is_said(tmp_path, files, expected):
    assert kinds(bw.load_dataset(write(tmp_path, files), strict=False)) == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data.yaml": YAML + "kpt_shape: [2, 2]"}, "keypoints"),
        ({"data.yaml": YAML, "classes.txt": "pit\nscratch"}, "calls class 0"),
    ],
)
def test_what_is_refused(tmp_path, files, message):
    with pytest.raises(ValueError, match=message):
        bw.load_dataset(write(tmp_path, CLIP | files))


def test_an_empty_text_file_does_not_hide_a_voc_defect(tmp_path):
    assert (
        len(
            bw.load_dataset(
                write(tmp_path, {"a.png": None, "a.xml": voc_xml(), "a.txt": ""})
            ).class_id
        )
        == 1
    )


def test_a_copied_dataset_reads_its_own_files(tmp_path):
    bw.export_dataset(bw.load_dataset(one_image(tmp_path)), tmp_path / "first", "darknet")
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    assert bw.load_dataset(tmp_path / "copy")[0].path == tmp_path / "copy/obj/a.png"
    for name in ("v1", "v2"):
        write(tmp_path / name, CLIP | {"data.yaml": f"path: {tmp_path / 'v1'}\n{YAML}"})
    assert bw.load_dataset(tmp_path / "v2")[0].path.is_relative_to(tmp_path / "v2")


def test_given_names_follow_cocos_categories_in_order(tmp_path):
    write(tmp_path, {"a.png": None, "c.json": coco_json(categories=[(1, "x"), (2, "y")])})
    assert bw.load_dataset(tmp_path, names=["scratch", "pit"]).classes == {1: "scratch", 2: "pit"}


def test_a_coco_file_per_folder_keeps_the_clips(tmp_path):
    for clip in "ab":
        write(tmp_path / clip, {"a.png": None, "annotations.json": coco_json()})
    assert bw.load_dataset(tmp_path).clips == ["a", "b"]


def test_force_spares_what_was_not_loaded(cli, tmp_path):
    project = write(tmp_path / "p", CLIP | {"train.txt": "c/images/a.png", "d/images/b.png": None})
    assert cli("convert", project, project / "d", "--to", "coco", "--force").code == 2
    write(tmp_path, {"site/index.html": "mine"})
    assert cli("check", project, "-o", "site").code == 2


def test_predictions(tmp_path):
    truth = bw.load_dataset(write(tmp_path / "truth", CLIP))
    with pytest.raises(ValueError, match="matches no image"):
        bw.load_predictions(write(tmp_path / "p", {"other/labels/a.txt": f"{LINE} .9"}), truth)
    (tmp_path / "run/labels").mkdir(parents=True)
    assert kinds(bw.load_predictions(tmp_path / "run", truth)) == ["absent-clip"]
    write(tmp_path / "run", {"a.jpg": None, "labels/a.txt": "5 .5 .5 .1 .1 .9"})
    assert bw.load_predictions(tmp_path / "run", truth).class_id.tolist() == [5]

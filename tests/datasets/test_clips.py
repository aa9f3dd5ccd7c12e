import numpy as np
import pytest
from projects import BOX, LINE, kinds, one_image, write

import boxwright as bw


def test_pcb(pcb):
    assert (len(pcb), len(pcb.clips), pcb.problems) == (1000, 11, [])
    assert np.bincount(pcb.class_id).tolist() == [659, 478, 586, 483, 464, 470]
    assert (pcb.batch.counts == 0).sum() == 500
    assert pcb[1].read_image().shape[:2] == pcb[1].size_wh == (640, 640)


@pytest.mark.parametrize(
    ("image", "label", "given", "clip"),
    [
        ("c/images/a.png", "c/labels/a.txt", ".", "c"),
        ("c/Images/a.PNG", "c/Labels/A.TXT", ".", "c"),
        ("day/c/images/a.png", "day/c/labels/a.txt", ".", "day/c"),
        ("c/images/a.png", "c/labels/a.txt", "c", "c"),
        ("c/images/a.png", "c/labels/a.txt", "c/images", "c"),
        ("images/c/a.png", "labels/c/a.txt", ".", "c"),
        ("c/images/a.png", "c/images/a.txt", ".", "c"),
        ("c/a.png", "c/labels/a.txt", ".", "c"),
        ("c/a.1.png", "c/a.1.txt", ".", "c"),
        ("c/images/a.png", "c/labels/a.png.txt", ".", "c"),
        ("c/images/e\u0301.png", "c/labels/\xe9.txt", ".", "c"),
    ],
)
def test_layouts(tmp_path, image, label, given, clip):
    write(tmp_path, {image: None, label: LINE, "obj.names": "scratch"})
    dataset = bw.load_dataset(tmp_path / given)
    (sample,) = dataset
    np.testing.assert_allclose(sample.detections.xyxy, [BOX])
    assert (sample.clip, sample.path, sample.labelled) == (clip, tmp_path / image, True)
    assert (dataset.class_names, dataset.problems) == (["scratch"], [])


def test_equal_stems_and_different_sizes(tmp_path):
    files = {"a/images/p.jpg": None, "b/images/p.jpg": (200, 40)}
    write(tmp_path, files | {"a/labels/p.txt": LINE, "b/labels/p.txt": LINE})
    dataset = bw.load_dataset(tmp_path)
    np.testing.assert_allclose(dataset.batch.detections.xyxy, [BOX, [80, 12, 120, 28]])
    assert dataset.class_names == ["class_0"]


def test_litter_is_ignored_and_names_are_found_among_labels(tmp_path):
    litter = {"c/labels/._a.txt": b"\xff", "c/images/._a.png": b"", "c/images/Thumbs.db": b""}
    files = {"c/images/a.png": None, "c/labels/a.txt": LINE, "c/labels/classes.txt": "dent"}
    dataset = bw.load_dataset(write(tmp_path, files | litter))
    assert (len(dataset), dataset.class_names, dataset.problems) == (1, ["dent"], [])


def test_good_unlabelled_and_orphan_are_told_apart(tmp_path):
    files = {"c/images/good.png": None, "c/labels/good.txt": "", "c/images/new.png": None}
    dataset = bw.load_dataset(write(tmp_path, files | {"c/labels/gone.txt": LINE}))
    assert [sample.labelled for sample in dataset] == [True, False]
    assert kinds(dataset) == ["orphan-label", "unlabelled-image"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"c/images/a.png": None, "c/lables/a.txt": LINE}, "lables: holds the labels"),
        ({"c/imgs/a.png": None, "c/labels/a.txt": LINE}, "labels: holds the labels"),
        ({"c/images/a.png": None}, "no label files"),
        ({"notes.txt": ""}, "holds no images.*images/part_001.jpg"),
        ({"images/a.png": None, "images/a.txt": LINE, "labels/a.txt": ""}, "two label files"),
        ({"a.png": b"", "a.txt": LINE}, "a.png: cannot be decoded"),
        ({"a.png": None, "a.txt": "", "a.names": "x", "b.names": "y"}, "calls class 0"),
        ({"a.png": None, "a.txt": "", "a.names": "größe".encode("cp1252")}, "a.names: .*UTF-8"),
        ({"d/" * 20 + "a.png": None}, "16 folders deep"),
    ],
)
def test_errors(tmp_path, files, message):
    with pytest.raises(bw.BoxwrightError, match=message):
        bw.load_dataset(write(tmp_path, files))


def test_a_circle_of_links_ends(tmp_path):
    project = one_image(tmp_path)
    (project / "clip" / "again").symlink_to(project)
    assert len(bw.load_dataset(project)) == 1


@pytest.mark.parametrize(("used", "name"), [(1, "b"), (3, "c")])
def test_an_empty_line_among_the_names_is_read_as_the_ids_demand(tmp_path, used, name):
    dataset = bw.load_dataset(one_image(tmp_path, f"{used} .5 .5 .1 .1", "a\n\nb\nc"))
    assert (dataset.class_names[used], kinds(dataset)) == (name, ["names"])


def test_an_empty_line_that_allows_two_readings_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="classes.names:2: .*two ways"):
        bw.load_dataset(one_image(tmp_path, "2 .5 .5 .1 .1", "a\n\nb\nc"))


def test_filter(pcb):
    shorts = pcb.filter(clips="group00041", classes="short")
    assert set(shorts.class_id) == {1}
    assert shorts.clips == ["group00041"]
    assert shorts.batch.counts.min() > 0
    with pytest.raises(ValueError, match="Did you mean 'short'"):
        pcb.filter(classes=["shrot"])

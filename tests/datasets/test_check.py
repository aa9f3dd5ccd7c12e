import pytest
from projects import LINE, one_image, texture, write

import boxwright as bw


def found(project, **options):
    problems = bw.check_dataset(bw.load_dataset(project, strict=False), **options)
    return [(problem.kind, problem.line) for problem in problems]


def test_pcb_is_quiet(pcb):
    assert bw.check_dataset(pcb, trainer="ultralytics", deep=True) == []


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("0 .5 .5 .02 .02", [("tiny-box", 1)]),
        ("0 .5 .5 .01 .9", []),
        (f"{LINE}\n1 .501 .5 .2 .4", [("class-conflict", 2)]),
        (f"{LINE}\n0 .501 .5 .2 .4", [("duplicate-box", 2)]),
        (f"{LINE}\n{LINE}", [("duplicate-box", 2)]),
        (f"{LINE}\n1 .5 .5 .1 .1", []),
        (f"{LINE} 0.87", [("confidence-column", 1)]),
        (
            "".join(f"{i // 30} {i / 32 + 0.02} .5 .02 .2\n" for i in range(31)),
            [("rare-class", 31)],
        ),
    ],
)
def test_suspect_labels(tmp_path, label, expected):
    assert found(one_image(tmp_path, label, names="")) == expected


def test_an_odd_size_counts_within_its_clip(tmp_path):
    sizes = {**{f"a/{i}": (100, 80) for i in range(9)}, "a/odd": (80, 100), "b/other": (64, 64)}
    files = {f"{name}.png": size for name, size in sizes.items()} | {
        f"{name}.txt": LINE for name in sizes
    }
    (problem,) = bw.check_dataset(bw.load_dataset(write(tmp_path, files)))
    assert (problem.kind, problem.file) == ("odd-size", str(tmp_path / "a/odd.png"))


@pytest.mark.parametrize(
    ("label", "darknet", "ultralytics"),
    [
        (f"{LINE}\r\n\r\n", None, None),
        (f"\ufeff{LINE}", 1, None),
        (f"{LINE}\n# note", 2, 2),
        ("0.0 .5 .5 .2 .4", 1, None),
        ("0 0,5 0,5 0,2 0,4", 1, 1),
        (f"{LINE} 0.9", 1, 1),
        (f"{LINE}\n0 .1 .1 .3 .1 .3 .3", 2, 2),
        ("0 .5 .5 1.02 .4", None, 1),
    ],
)
def test_what_each_trainer_misreads(tmp_path, label, darknet, ultralytics):
    write(tmp_path, {"c/a.png": None, "c/a.txt": label})
    for trainer, line in (("darknet", darknet), ("ultralytics", ultralytics)):
        lines = [at for kind, at in found(tmp_path, trainer=trainer) if kind.startswith(trainer)]
        assert lines == [line] * (line is not None)


def test_darknet_cannot_train_on_clips(tmp_path):
    assert found(one_image(tmp_path, names="scratch"), trainer="darknet") == [
        ("darknet-layout", None)
    ]


def test_deep_finds_cut_files_and_the_same_picture_elsewhere(tmp_path):
    pictures = {
        "a/1.png": texture(1),
        "a/2.png": texture(2),
        "a/still.png": texture(2),
        "b/copy.png": texture(1),
        "c/resaved.jpg": texture(2, (256, 192), "JPEG", quality=60),
        "c/cut.jpg": texture(3, kind="JPEG")[:900],
        "c/other.png": texture(4),
    }
    write(tmp_path, pictures | {name[:-3] + "txt": LINE for name in pictures})
    dataset = bw.load_dataset(tmp_path)
    assert bw.check_dataset(dataset) == []
    assert [(dataset.name_of(p.file), p.kind) for p in bw.check_dataset(dataset, deep=True)] == [
        ("c/cut.jpg", "unreadable-image"),
        ("b/copy.png", "duplicate-image"),
        ("c/resaved.jpg", "near-duplicate-image"),
    ]


def test_the_command_lists_all_in_one_pass_with_pictures(cli, browse, tmp_path):
    project = one_image(tmp_path, f"0 50 40 20 32\n{LINE}\n{LINE}\n7 .5 .5 .1 .1")
    ran = cli("check", project, "--json", "-o", "out")
    assert (ran.code, ran.json["images"], ran.json["boxes"]) == (1, 1, 2)
    assert [(p["line"], p["severity"]) for p in ran.json["problems"]] == [
        (1, "error"),
        (4, "error"),
        (3, "warning"),
    ]
    page = browse(tmp_path / "out/index.html")
    assert (
        page.locator(".finding .close-ups img").count()
        == page.locator("#problems tbody tr").count()
        == 3
    )
    assert "a.txt:3: duplicate of the box on line 2" in cli("check", project).out
    assert cli("check", one_image(tmp_path, f"{LINE}\n{LINE}")).code == 0

"""What the manual promises of a recipe as `tune` writes it. `sentences.toml` has the words."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import tomlkit
from models import spot_image, write_spot_finder
from PIL import Image, ImageFilter
from projects import write

import boxwright as bw
from boxwright.media.png import encode_png


@pytest.fixture(scope="module")
def inspector(tuned, plates):
    with bw.Inspector(tuned / "line/plates.toml", plates.model) as opened:
        yield opened


def edit(recipe, change):
    document = tomlkit.parse(recipe.read_text())
    change(document)
    recipe.write_text(tomlkit.dumps(document))


def test_a_good_part_passes_and_a_bad_one_fails(inspector, plates):
    good, bad = inspector.inspect(plates.good), inspector.inspect(plates.bad)
    assert (good.verdict, good.passed, bad.verdict, bad.passed) == ("PASS", True, "FAIL", False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document: document.pop("image"), "no image limits"),
        (lambda document: document["model"].pop("sha256"), "names no model"),
    ],
    ids=["limits", "model"],
)
def test_a_recipe_without_its_guards_is_refused(recipe, change, message):
    edit(recipe, change)
    with pytest.raises(bw.BoxwrightError, match=message):
        bw.Inspector(recipe, "plates.onnx")


def test_another_model_is_refused(recipe):
    network = onnx.load("plates.onnx")
    network.doc_string = "Trained again."
    onnx.save(network, "plates.onnx")
    with pytest.raises(bw.BoxwrightError, match="is not the model that"):
        bw.Inspector(recipe, "plates.onnx")


def test_a_recipe_that_passes_a_bad_reference_part_is_refused(recipe, plates):
    region = {"mode": "inspect", "box": [0, 0, 64, 64]}
    edit(recipe, lambda document: document.update(regions=[region]))
    with pytest.raises(bw.BoxwrightError, match="passes .*plates-reference-parts"):
        bw.Inspector(recipe, plates.model)


def test_a_recipe_without_its_reference_parts_is_refused(recipe, plates):
    shutil.rmtree("plates-reference-parts")
    with pytest.raises(bw.BoxwrightError, match="cannot be read"):
        bw.Inspector(recipe, plates.model)


def test_a_recipe_with_a_changed_reference_part_is_refused(recipe, plates):
    for image in Path("plates-reference-parts").rglob("*.jpg"):
        image.write_bytes(encode_png(plates.bad[:64, :64]))
    with pytest.raises(bw.BoxwrightError, match="has been changed"):
        bw.Inspector(recipe, plates.model)


def test_any_function_can_be_the_detector(recipe, plates):
    def detect(image):
        found = plates.model(image)
        names = {"class_name": found.data["class_name"]}
        return bw.Detections(found.xyxy, found.class_id, found.confidence, data=names)

    with bw.Inspector(recipe, detect) as inspector:
        verdicts = [inspector.inspect(image).verdict for image in (plates.good, plates.bad)]
    assert verdicts == ["PASS", "FAIL"]


def test_a_function_that_finds_nothing_is_refused(recipe):
    with pytest.raises(bw.BoxwrightError, match="passes .*plates-reference-parts"):
        bw.Inspector(recipe, lambda image: bw.Detections.empty())


def test_a_waived_guard_is_on_record(recipe, plates):
    recipe.write_text('unguarded = ["repeats"]\n' + recipe.read_text())
    with bw.Inspector(recipe, plates.model) as inspector:
        assert inspector.inspect(plates.good).as_json()["unguarded"] == ["repeats"]


def clipped(values):
    return np.clip(values, 0, 255).astype(np.uint8)


def with_a_quarter_covered(image):
    height, width = image.shape[:2]
    covered = image.copy()
    covered[height // 4 : -height // 4, width // 4 : -width // 4] = 60
    return covered


def without_the_part(image):
    """The belt beside the plate, repeated over the whole view."""
    return np.pad(image[:8], ((0, len(image) - 8), (0, 0), (0, 0)), "symmetric")


UNFIT = {
    "dark": lambda image: image // 3,
    "overexposed": lambda image: clipped(image * 2.0),
    "blurred": lambda image: np.asarray(Image.fromarray(image).filter(ImageFilter.GaussianBlur(3))),
    "noisy": lambda image: clipped(np.random.default_rng(0).normal(image, 25)),
    "empty": without_the_part,
    "covered": with_a_quarter_covered,
}


# Each of these spoils a good part, so that a guard which let it through would give a PASS.
@pytest.mark.parametrize("fault", UNFIT)
def test_an_image_outside_the_limits_is_an_error(inspector, plates, fault):
    result = inspector.inspect(UNFIT[fault](plates.good))
    assert (result.verdict, result.passed) == ("ERROR", False)
    assert result.cause in ("unfit_image", "part_not_found")


def test_an_image_of_another_size_is_an_error(inspector, plates):
    assert inspector.inspect(plates.good[:-16]).cause == "wrong_image_size"


def test_a_file_that_is_cut_short_is_an_error(inspector, tuned, tmp_path):
    good = next(sample for sample in bw.load_dataset(tuned / "clips") if sample.is_good)
    (tmp_path / "cut.jpg").write_bytes(good.path.read_bytes()[:-2000])
    assert inspector.inspect(tmp_path / "cut.jpg").cause == "unreadable_image"


def test_a_part_that_lacks_a_view_is_an_error(recipe, plates):
    edit(recipe, lambda document: document.update(parts={"images": 2}))
    edit(recipe, lambda document: document.pop("reference_parts"))  # Those have one image each.
    with bw.Inspector(recipe, plates.model) as inspector:
        assert inspector.inspect(plates.good).cause == "wrong_image_count"


def test_a_detector_that_raises_or_gives_nonsense_is_an_error(recipe, plates):
    answers = [plates.model]
    with bw.Inspector(recipe, lambda image: answers[-1](image)) as inspector:
        answers.append(lambda image: 1 / 0)
        assert inspector.inspect(plates.good).cause == "detector_failed"
        answers.append(lambda image: None)
        assert inspector.inspect(plates.good).verdict == "ERROR"


def test_frames_that_are_shrunk_far_need_a_bad_reference_part(recipe, plates):
    """`teach` has no bad part here, which `tune` would always have."""
    Path("large").mkdir()
    large = plates.good[:, ::4].repeat(4, axis=0)
    for number in range(10):
        Image.fromarray(np.roll(large, number, axis=1)).save(f"large/{number}.bmp")
    Path("large.toml").write_text("version = 1\nthreshold = 0.5\n")
    bw.teach("large", "large.toml", model="plates.onnx")
    with pytest.raises(bw.BoxwrightError, match="shrunk"):
        bw.Inspector("large.toml", "plates.onnx")


def test_a_broken_label_is_named_with_its_file_and_line(cli, tuned):
    shutil.copytree(tuned / "clips", "clips")
    assert cli("check", "clips").code == 0
    Path("clips/line1_new_tool/labels/part_001.txt").write_text("0 0.5 0.5 0.1 0.1\n0 0.5 0.5\n")
    ran = cli("check", "clips")
    assert (ran.code, "part_001.txt:2" in ran.out + ran.err) == (1, True)


def test_the_threshold_is_chosen_by_escapes_and_false_rejects(tuned):
    """Each good part has a false alarm at 0.3, and each bad part is found at 0.6."""
    dataset = bw.load_dataset(tuned / "clips")
    found = [
        bw.Detections([[400, 300, 420, 320]], [0], [0.3])
        if sample.is_good
        else bw.Detections(sample.detections.xyxy[:1], sample.detections.class_id[:1], [0.6])
        for sample in dataset
    ]
    choice = bw.tune(dataset, found, max_escape=0.5)
    assert 0.3 < choice.threshold <= 0.6
    assert (choice.escapes, choice.false_rejects) == (0, 0)


def test_the_combiner_joins_the_fragments_of_one_defect(cli, tmp_path):
    write(tmp_path, {"in/scratch.png": encode_png(spot_image((0, 1), (1, 1), (3, 3)))})
    cli("detect", "in", "--model", write_spot_finder(tmp_path), "--combine", 4, "-o", "run")
    (sample,) = bw.load_dataset("run/detections.jsonl")
    assert sorted(sample.detections.xyxy.round().tolist()) == [[0, 16, 32, 32], [48, 48, 64, 64]]

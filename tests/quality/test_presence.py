"""Teaching learns that the part is there and wholly in view."""

import itertools
import tomllib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageDraw
from scenes import save_images

import boxwright as bw
from boxwright.analysis.disturbances import cover, noise, shadow, smear
from boxwright.quality.presence import Thumbnail

COPPER = (190, 150, 110)
RECIPE = 'version = 1\nunguarded = ["model", "repeats"]\nthreshold = 0.5\n'


def plate(seed=100, *, shift=None, angle=0, mark=None, shape="rectangle"):
    """A copper plate with two holes on a dark belt. `mark` is the box of a white defect."""
    picture = Image.new("RGB", (320, 240), (40, 40, 40))
    pen = ImageDraw.Draw(picture)
    getattr(pen, shape)((70, 60, 250, 180), COPPER)
    pen.ellipse((85, 75, 105, 95), (40, 40, 40))
    pen.rectangle((200, 140, 235, 160), (40, 40, 40))
    if mark:
        pen.rectangle(mark, (255, 255, 255))
    shift = shift or tuple(np.random.default_rng(seed).integers(-8, 9, 2).tolist())
    moved = picture.rotate(angle, Image.Resampling.BILINEAR, translate=shift, fillcolor=(40,) * 3)
    return noise(np.asarray(moved), 1, seed=seed)


def board(seed):
    """Black tracks on white, which run out of the view. No two are alike."""
    rng = np.random.default_rng(seed)
    pixels = np.full((240, 240), 255, np.uint8)
    for x, y in rng.integers(0, 230, (5, 2)):
        pixels[y : y + 10, : x + 40] = pixels[:, x : x + 10] = 0
    return pixels


def find_marks(image):
    rows, columns = np.nonzero(np.atleast_3d(image)[..., 1] > 230)
    if not len(rows):
        return bw.Detections.empty()
    box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    return bw.Detections([box], [0], [0.9], data={"class_name": ["mark"]})


def find_nothing(image):
    return bw.Detections.empty()


def taught(folder, images, more=""):
    recipe = folder / "recipe.toml"
    recipe.write_text(RECIPE + more)
    named = {f"{number}.png": image for number, image in enumerate(images)}
    return recipe, bw.teach(save_images(folder / "images", named), recipe)


def inspect(recipe, image, detector=find_nothing):
    with bw.Inspector(recipe, detector) as inspector:
        return inspector.inspect(image)


@pytest.fixture(scope="module")
def plates(tmp_path_factory):
    return taught(tmp_path_factory.mktemp("plates"), map(plate, range(30)))[0]


@pytest.fixture(scope="module")
def boards(tmp_path_factory):
    return taught(tmp_path_factory.mktemp("boards"), map(board, range(40)))


def test_other_plates_pass(plates):
    with bw.Inspector(plates, find_nothing) as inspector:
        assert all(inspector.inspect(plate(seed)) for seed in range(100, 140))


@pytest.mark.parametrize("spoil", [cover, shadow, smear])
@pytest.mark.parametrize("at", [(160, 120), (90, 170), (20, 20)])
def test_a_fault_on_a_tenth_of_the_view_is_an_error(plates, spoil, at):
    result = inspect(plates, spoil(plate(), 0.1, at=at))
    assert (result.verdict, result.cause) == ("ERROR", "part_not_found")


@pytest.mark.parametrize("shift", [(90, 0), (0, -70), (160, 0), (400, 0)])
def test_a_part_that_leaves_the_view_is_an_error(plates, shift):
    assert inspect(plates, plate(shift=shift)).verdict == "ERROR"


def test_another_object_is_an_error(plates):
    assert inspect(plates, plate(shape="ellipse")).cause == "part_not_found"


@pytest.mark.parametrize("channels", [[2, 1, 0], [1, 1, 1], 1], ids=["BGR", "grey RGB", "grey"])
def test_wrong_colours_are_an_error_even_with_a_defect(plates, channels):
    image = np.ascontiguousarray(plate(mark=(150, 100, 156, 106))[..., channels])
    assert inspect(plates, image, find_marks).cause == "unfit_image"


def test_where_some_nearly_grey_parts_have_no_colour_left_none_is_refused_for_that(tmp_path):
    def steel(seed):
        grey = np.repeat(plate(seed)[..., 1:2], 3, axis=2)
        return grey if seed % 30 == 0 else grey + np.uint8([1, 0, 0])

    recipe, teaching = taught(tmp_path, map(steel, range(30)))
    assert inspect(recipe, steel(60))
    assert "a grey image" in teaching.blind_to


def test_a_large_defect_fails_if_it_is_found_and_never_passes(plates):
    bad = plate(mark=(120, 80, 200, 160))
    assert inspect(plates, bad, find_marks).verdict == "FAIL"
    assert inspect(plates, bad).verdict == "ERROR"


def test_a_speck_is_left_to_the_detector(plates):
    assert inspect(plates, plate(mark=(150, 100, 158, 108))).passed


def test_half_of_the_view_hidden_is_an_error_even_with_a_defect(plates):
    image = plate(mark=(210, 100, 216, 106))
    image[:, :160] = 100
    assert inspect(plates, image, find_marks).verdict == "ERROR"


def test_what_lies_in_an_ignored_region_does_not_count(tmp_path):
    region = '[[regions]]\nmode = "ignore"\nbox = [105, 65, 215, 175]\n'
    recipe, _ = taught(tmp_path, map(plate, range(20)), region)
    labelled = plate()
    labelled[85:155, 125:195] //= 2
    assert inspect(recipe, labelled).passed
    assert not inspect(recipe, shadow(plate(), 0.1, at=(40, 120)))


def test_the_measures_are_on_record(plates):
    measures = inspect(plates, shadow(plate(), 0.1)).images[0].measures
    assert measures["darker"] == pytest.approx(10, abs=3)


def test_a_covered_image_among_the_taught_ones_is_named_and_widens_nothing(tmp_path):
    covered = plate()
    covered[:120, :160] = 100
    recipe, teaching = taught(tmp_path, [*map(plate, range(20)), covered])
    assert [outlier.name for outlier in teaching.outliers] == ["20.png"]
    assert not inspect(recipe, shadow(plate(), 0.05))


def test_teaching_again_keeps_the_map_unless_forced(tmp_path):
    recipe, _ = taught(tmp_path, map(plate, range(20)))
    wandering = {f"far{n}.png": plate(n, shift=(8 * n - 28, 1)) for n in range(8)}
    save_images(tmp_path / "images", wandering)
    assert "presence" in bw.teach(tmp_path / "images", recipe).kept
    assert not inspect(recipe, plate(shift=(-28, 1)))
    bw.teach(tmp_path / "images", recipe, force=True)
    assert inspect(recipe, plate(shift=(-28, 1))).passed


def test_with_a_fixture_the_cells_follow_the_part(tmp_path):
    Image.fromarray(plate(shift=(0, 1))).save(tmp_path / "good.png")
    fixture = '[fixture]\nreference = "good.png"\nbox = [62, 52, 258, 188]\n'
    recipe, _ = taught(tmp_path, [plate(n, angle=30 * n) for n in range(12)], fixture)
    turned = plate(angle=77)
    assert inspect(recipe, turned).passed
    result = inspect(recipe, shadow(turned, 0.05))
    assert result.images[0].pose is not None
    assert "of the view is darker" in result.error


def test_where_every_part_differs_other_parts_pass(boards):
    with bw.Inspector(boards[0], find_nothing) as inspector:
        assert all(inspector.inspect(board(seed)) for seed in range(100, 130))


def test_where_every_part_differs_a_block_in_its_place_is_an_error(boards):
    block = np.full((240, 240), 255, np.uint8)
    block[60:180, 60:180] = 0
    assert "Nothing reaches the image's border" in inspect(boards[0], block).error


def test_where_every_part_differs_a_black_cover_is_an_error(boards):
    covered = board(100)
    covered[:, : covered.shape[1] // 2] = 0
    assert "dark_patch" in inspect(boards[0], covered).error
    assert "a black cover on half of the view" in boards[1].refuses


def test_the_dark_patch_is_the_largest_rectangle():
    image = np.full((400, 400), 200, np.uint8)
    image[:40] = image[100:300, 100:200] = 20
    assert Thumbnail.of(image, (20, 20)).dark_patch() == pytest.approx(12.5, abs=1.5)


def test_where_every_part_differs_a_shadow_is_an_error(boards):
    assert not inspect(boards[0], shadow(board(100), 0.1))


def test_the_recipe_and_the_output_say_what_is_not_seen(boards):
    recipe, teaching = boards
    blind_to = tomllib.loads(recipe.read_text())["image"]["blind_to"]
    assert "another object that fills the view" in blind_to
    assert "a cover on half of the view that is bright" in blind_to
    assert not any(fault.startswith("a cover") for fault in teaching.refuses)
    assert all(fault in teaching.sentences[-1] for fault in blind_to)


def test_plates_have_no_blind_spot_among_the_faults_tried(plates):
    assert "blind_to" not in tomllib.loads(plates.read_text())["image"]


@pytest.mark.parametrize("damage", [lambda text: text[:-40], lambda text: "é" + text, str.lower])
def test_a_damaged_map_is_refused(plates, tmp_path, damage):
    text = plates.read_text()
    cells = tomllib.loads(text)["image"]["presence"]["cells"]
    (tmp_path / "r.toml").write_text(text.replace(cells, damage(cells)), "utf-8")
    with pytest.raises(bw.BoxwrightError, match="cells is damaged"):
        bw.Recipe.load(tmp_path / "r.toml")


@given(arrays(bool, st.tuples(st.integers(1, 6), st.integers(1, 9))))
def test_the_dark_patch_equals_a_search_of_all_rectangles(is_dark):
    grey = np.where(is_dark, 0, 200).repeat(3, 0).repeat(3, 1).astype(np.uint8)
    grey[0, 0], is_dark[0, 0] = 200, False
    spans = [list(itertools.combinations(range(side + 1), 2)) for side in is_dark.shape]
    windows = (
        is_dark[slice(*rows), slice(*columns)] for rows, columns in itertools.product(*spans)
    )
    largest = max((window.size for window in windows if window.all()), default=0)
    found = Thumbnail(grey[None], 0, np.eye(2, 3)).dark_patch()
    assert found == round(100 * largest / is_dark.size, 2)

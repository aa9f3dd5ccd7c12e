import dataclasses
import hashlib
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from lines import find_spots, png, verdicts, write_recipe
from models import spot_image, write_fixed_model, write_spot_finder
from PIL import Image
from projects import write

import boxwright as bw
from boxwright.records import picture_writer

GOOD, BAD = spot_image(), spot_image((1, 1))


@pytest.fixture
def inspector(tmp_path):
    with bw.Inspector(write_recipe(tmp_path), find_spots, tmp_path / "o") as opened:
        yield opened


def test_only_a_pass_is_true(inspector):
    results = [inspector.inspect(image) for image in (GOOD, BAD, None)]
    assert [(result.verdict, bool(result)) for result in results] == [
        ("PASS", True),
        ("FAIL", False),
        ("ERROR", False),
    ]


def test_the_result_is_the_record(inspector, tmp_path):
    result = inspector.inspect(BAD, part="SN-1042", tags={"lot": "A7"})
    assert verdicts(tmp_path) == [result.as_json()]
    assert bw.PartResult.from_json(verdicts(tmp_path)[0]) == result


def test_the_result_cannot_be_changed(inspector):
    result = inspector.inspect(BAD, tags={"lot": "A7"})
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.verdict = "PASS"
    with pytest.raises(TypeError):
        result.tags["lot"] = "B"


def test_each_stage_is_timed(inspector):
    timings = dict(inspector.inspect(GOOD).timings_ms)
    total = timings.pop("total")
    assert timings.keys() >= {"read", "detect", "measure", "judge"}
    assert total == pytest.approx(sum(timings.values()), abs=0.01)


def test_an_array_is_hashed_by_its_pixels_and_a_file_by_its_bytes(inspector, tmp_path):
    write(tmp_path, {"a.png": png()})
    array, file = inspector.inspect([GOOD.T, tmp_path / "a.png"]).images
    assert array.sha256 == hashlib.sha256(GOOD.tobytes()).hexdigest()
    assert (file.file, file.sha256) == ("a.png", hashlib.sha256(png()).hexdigest())


def test_a_pil_image_is_taken(inspector):
    assert inspector.inspect(Image.fromarray(BAD)).verdict == "FAIL"


def test_bgr_frames_reach_the_detector_as_rgb(inspector):
    red_in_bgr = np.dstack([GOOD, GOOD, BAD])
    assert inspector.inspect(red_in_bgr, bgr=True).verdict == "FAIL"


def test_a_defect_in_any_view_fails_the_part(inspector):
    result = inspector.inspect({"top": GOOD, "side": BAD})
    assert [defect.image for defect in result.defects] == ["side"]


@pytest.mark.parametrize("views", [[], GOOD, [GOOD] * 3])
def test_another_number_of_views_than_the_recipes_is_an_error(tmp_path, views):
    inspector = bw.Inspector(write_recipe(tmp_path, "[parts]\nimages = 2"), find_spots)
    assert inspector.inspect(views).cause == "wrong_image_count"


def test_no_views_are_an_error(inspector):
    assert inspector.inspect([]).cause == "wrong_image_count"


@pytest.mark.parametrize(
    "image",
    [
        None,
        "missing.png",
        b"text",
        np.empty((0, 0)),
        np.zeros((2, 4, 4, 3)),
        np.full((4, 4), np.nan),
    ],
)
def test_what_is_no_image_is_an_error(inspector, image):
    assert inspector.inspect(image).cause == "unreadable_image"


def found(box, score=0.9, **columns):
    return bw.Detections([box], [0], None if score is None else [score], **columns)


def spoilt_later():
    detections = found([1, 1, 9, 9])
    detections.confidence = np.array([np.nan])
    return detections


@pytest.mark.parametrize(
    "nonsense",
    [
        None,
        [],
        {"boxes": []},
        spoilt_later(),
        found([1, 1, 9, 9], score=None),
        found([1, 1, 9, 9], score=-3.0),
        found([1, 1, 9, 9], score=93),
        found([30, 30, 9, 9]),
        found([300, 300, 400, 400]),
        found([0.1, 0.1, 0.6, 0.6]),
        found([1, 1, 9, 9], mask=np.ones((1, 16, 16), bool)),
    ],
)
def test_a_detector_that_returns_nonsense_gives_an_error(tmp_path, nonsense):
    result = bw.Inspector(write_recipe(tmp_path), lambda image: nonsense).inspect(GOOD)
    assert (result.verdict, result.cause) == ("ERROR", "bad_detections")


def test_a_detector_that_raises_gives_an_error(tmp_path):
    result = bw.Inspector(write_recipe(tmp_path), lambda image: 1 / 0).inspect(GOOD)
    assert (result.cause, result.error) == ("detector_failed", "division by zero")


def test_a_class_that_the_recipe_overlooks_gives_an_error(tmp_path):
    inspector = bw.Inspector(write_recipe(tmp_path, "[classes.pit]"), find_spots)
    assert "no table [classes.spot]" in inspector.inspect(BAD).error


def test_a_callable_is_run_on_the_recipes_tiles(tmp_path):
    shapes = []

    def detect(image):
        shapes.append(image.shape)
        return find_spots(image)

    recipe = write_recipe(tmp_path, "[model]\ntile = 32\noverlap = 0")
    (defect,) = bw.Inspector(recipe, detect).inspect(spot_image((3, 3))).defects
    assert (shapes, defect.xyxy) == ([(32, 32)] * 4, (52, 52, 60, 60))


def test_a_model_file_gives_its_hash(tmp_path):
    model = write_spot_finder(tmp_path)
    result = bw.Inspector(write_recipe(tmp_path), model=model).inspect(BAD)
    assert (result.verdict, result.model_sha256) == ("FAIL", bw.load_model(model).sha256)


def test_a_loaded_models_own_confidence_hides_nothing(tmp_path):
    names = {"names": "{0: 'crack'}", "stride": "32"}
    file = write_fixed_model(tmp_path / "m.onnx", {"output0": [[9, 9, 8, 8, 1, 0.2]]}, names)
    model = bw.load_model(file, confidence=0.25)
    assert (
        bw.Inspector(write_recipe(tmp_path, threshold=0.1), model).inspect(GOOD).verdict == "FAIL"
    )
    assert model.confidence == 0.25


def test_nothing_is_written_without_an_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with bw.Inspector(write_recipe(tmp_path), find_spots) as inspector:
        assert inspector.inspect(BAD).images[0].picture is None
    assert [file.name for file in tmp_path.iterdir()] == ["r.toml"]


def test_tags_of_a_call_go_over_the_inspectors(tmp_path):
    inspector = bw.Inspector(write_recipe(tmp_path), find_spots, tags={"lot": "A", "shift": 2})
    assert inspector.inspect(GOOD, tags={"lot": "B"}).tags == {"lot": "B", "shift": 2}


@pytest.mark.parametrize("tags", [{"lot": object()}, {"heat": float("nan")}, {1: "a"}, "lot"])
def test_a_tag_that_no_record_could_hold_is_refused(inspector, tags):
    with pytest.raises(ValueError, match="tag"):
        inspector.inspect(GOOD, tags=tags)


def test_a_callback_finds_the_record_on_disk(tmp_path):
    seen = []

    def note(result):
        seen.append((result.id, verdicts(tmp_path)[-1]["id"]))

    with bw.Inspector(write_recipe(tmp_path), find_spots, tmp_path / "o", on_result=note) as line:
        result = line.inspect(GOOD)
    assert seen == [(result.id, result.id)]


def test_a_failing_callback_stops_neither_the_verdict_nor_the_next_callback(tmp_path, caplog):
    seen = []
    callbacks = [lambda result: 1 / 0, seen.append]
    result = bw.Inspector(write_recipe(tmp_path), find_spots, on_result=callbacks).inspect(GOOD)
    assert (seen, "A callback failed" in caplog.text) == ([result], True)


def test_threads_get_their_own_verdicts_and_one_record_each(tmp_path):
    def inspect(number):
        return line.inspect(BAD if number % 3 == 0 else GOOD, part=number)

    model = write_spot_finder(tmp_path)
    with (
        bw.Inspector(write_recipe(tmp_path), model, tmp_path / "o") as line,
        ThreadPoolExecutor(8) as pool,
    ):
        results = list(pool.map(inspect, range(90)))
    assert [result.verdict for result in results] == ["FAIL", "PASS", "PASS"] * 30
    assert sorted(record["id"] for record in verdicts(tmp_path)) == sorted({r.id for r in results})


def test_a_callable_gets_one_image_at_a_time(tmp_path):
    busy = threading.Lock()

    def detect(image):
        assert busy.acquire(blocking=False)
        time.sleep(0.002)
        busy.release()
        return bw.Detections.empty()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(bw.Inspector(write_recipe(tmp_path), detect).inspect, [GOOD] * 20))


def test_the_verdict_does_not_wait_for_its_picture_which_shows_the_frame_as_it_was(
    inspector, tmp_path, monkeypatch
):
    may_draw, draw = threading.Event(), picture_writer.encoded_picture
    monkeypatch.setattr(
        picture_writer, "encoded_picture", lambda *given: may_draw.wait(30) and draw(*given)
    )
    buffer = BAD.copy()
    picture = tmp_path / "o" / inspector.inspect(buffer).images[0].picture
    assert not picture.exists()
    buffer[:] = 255
    may_draw.set()
    inspector.close()
    assert bw.read_image(picture)[-1, -1].max() < 20


def test_a_program_that_never_closes_loses_no_picture(tmp_path):
    write(tmp_path, {"bad.png": png((1, 1))})
    write_recipe(tmp_path)
    write_spot_finder(tmp_path)
    program = "import boxwright as bw\n"
    program += "line = bw.Inspector('r.toml', 'spots.cfg', 'o'); line.inspect('bad.png')"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert (tmp_path / "o" / verdicts(tmp_path)[0]["images"][0]["picture"]).exists()


def test_a_parts_name_cannot_place_its_picture(inspector, tmp_path):
    picture = inspector.inspect(BAD, part="../../x").images[0].picture
    assert (tmp_path / "o" / picture).resolve().parent == tmp_path / "o/failed"


def test_a_closed_inspector_gives_no_verdict(inspector):
    inspector.close()
    with pytest.raises(ValueError, match="closed"):
        inspector.inspect(GOOD)


@pytest.mark.parametrize("key", ["min_frames = 5", "patience = 9", "belt = [4, 0]"])
def test_keys_for_tracking_are_refused_without_it(tmp_path, key):
    with pytest.raises(ValueError, match="would be ignored without track_class"):
        bw.Inspector(write_recipe(tmp_path, f"[parts]\n{key}"), find_spots)

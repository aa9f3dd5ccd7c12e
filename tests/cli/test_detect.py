import json

import av
import numpy as np
import pytest
from models import spot_image, write_spot_finder
from PIL import Image

import boxwright as bw


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def model(tmp_path):
    return write_spot_finder(tmp_path)


@pytest.fixture
def folder(tmp_path):
    for name, cells in {"a/1": [(0, 0), (1, 0)], "a/2": [], "b/1": [(3, 3)]}.items():
        (path := tmp_path / "in" / f"{name}.png").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(spot_image(*cells)).save(path)
        path.with_suffix(".txt").touch()
    return tmp_path / "in"


@pytest.fixture
def video(tmp_path):
    with bw.VideoWriter(tmp_path / "line.mp4", 10) as writer:
        for frame in range(40):
            writer.write(spot_image((frame % 4, 1))[:63])
    return tmp_path / "line.mp4"


def test_every_output_reads_back_to_the_same_boxes(cli, tmp_path, model, folder):
    ran = cli(
        "detect",
        folder,
        "--model",
        model,
        "-o",
        "o",
        "--combine",
        "0",
        "--draw",
        "--labels",
        "--coco",
        "--json",
    )
    assert (ran.code, ran.json["frames"], ran.json["classes"]) == (
        0,
        3,
        [{"name": "spot", "detections": 2}],
    )
    truth = bw.load_dataset(folder, names=["spot"])
    for output in ("o", "o/results.json", "o/model-labelled"):
        found = bw.load_predictions(tmp_path / output, truth)
        assert (found.batch.counts.tolist(), found.images.labelled.all()) == ([1, 0, 1], True)
        assert found.batch.detections.xyxy.tolist() == [[0, 0, 32, 16], [48, 48, 64, 64]]
    assert "model-labelled" in (tmp_path / "o/model-labelled/MODEL-LABELLED.md").read_text()
    assert len(list(tmp_path.glob("o/pictures/*/*.jpg"))) == 3


def test_an_unreadable_frame_is_an_error_record_and_the_rest_go_on(cli, tmp_path, model, folder):
    (folder / "a/2.png").write_bytes(b"junk")
    assert cli("detect", folder, "--model", model, "-o", "o", "--labels").code == 1
    assert [
        r["detections"] and len(r["detections"]) for r in records(tmp_path / "o/detections.jsonl")
    ] == [2, None, 1]
    assert not (tmp_path / "o/model-labelled/a/labels/2.txt").exists()


def test_tiles_and_confidence_per_class(cli, tmp_path, model):
    Image.fromarray(np.tile(spot_image((1, 1)), (2, 3))).save(tmp_path / "big.png")
    command = (
        "detect",
        "big.png",
        "--model",
        model,
        "--tile",
        "64",
        "--overlap",
        "0",
        "--force",
        "--json",
    )
    assert cli(*command).json["detections"] == 6
    assert cli(*command, "--confidence", "spot=0,999").json["detections"] == 0


@pytest.mark.parametrize("kept_share", [0, 0.37, 1])
@pytest.mark.parametrize("kind", ["folder", "video"])
def test_resume_loses_and_doubles_nothing(cli, tmp_path, model, request, kind, kept_share):
    command = ("detect", request.getfixturevalue(kind), "--model", model, "-o", "o")
    cli(*command)
    whole = (file := tmp_path / "o/detections.jsonl").read_bytes()
    file.write_bytes(whole[: int(len(whole) * kept_share)])
    assert cli(*command).code == 2
    assert cli(*command, "--resume").code == 0
    assert file.read_bytes() == whole
    assert "another confidence" in cli(*command, "--resume", "--confidence", "0.5").err


def test_resume_notices_a_changed_folder(cli, model, folder):
    cli("detect", folder, "--model", model)
    (folder / "a/1.png").rename(folder / "a/0.png")
    assert "source has changed" in cli("detect", folder, "--model", model, "--resume").err


def test_video_in_and_h264_out(cli, tmp_path, model, video):
    assert cli("detect", video, "--model", model, "-o", "o", "--draw").code == 0
    saved = records(tmp_path / "o/detections.jsonl")
    assert [(r["time"], r["detections"][0]["xyxy"][0]) for r in saved] == [
        (i / 10, i % 4 * 16) for i in range(40)
    ]
    with av.open(tmp_path / "o/detections.mp4") as container:
        stream = container.streams.video[0]
        assert (stream.codec.name, stream.pix_fmt, stream.frames, stream.average_rate) == (
            "h264",
            "yuv420p",
            40,
            10,
        )


def test_a_cut_video_ends_in_an_error(video):
    video.write_bytes(video.read_bytes()[:-200])
    frames = list(bw.read_frames(video))
    assert frames[0].image.shape == (64, 64, 3)
    assert any(frame.error for frame in frames)


def test_a_playlist_under_a_videos_name_is_not_followed(tmp_path, video):
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile line.mp4\n")
    with pytest.raises(ValueError, match="cannot be read as a video"):
        bw.read_frames(tmp_path / "list.mp4")


@pytest.mark.parametrize("suffix", [".avi", ".mkv"])
def test_other_containers_tell_whole_from_cut(tmp_path, suffix):
    with av.open(path := tmp_path / f"v{suffix}", "w") as container:
        stream = container.add_stream("mjpeg", 25, width=64, height=64, pix_fmt="yuvj420p")
        for _ in range(100):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(spot_image((1, 1)), "gray")))
    assert not any(frame.error for frame in bw.read_frames(path))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    assert list(bw.read_frames(path))[-1].error


@pytest.mark.parametrize("drawn", ["o/pictures", "o/pictures/a", "o/pictures/a/1.jpg"])
def test_drawn_pictures_never_become_training_data(cli, tmp_path, model, folder, drawn):
    cli("detect", folder, "--model", model, "-o", "o", "--draw")
    ran = cli("detect", drawn, "--model", model, "-o", "again", "--labels")
    assert (ran.code, "pictures that Boxwright drew on" in ran.err) == (2, True)
    assert not (tmp_path / "again").exists()


def test_a_drawn_video_never_becomes_training_data(cli, model, video):
    cli("detect", video, "--model", model, "-o", "o", "--draw")
    ran = cli("detect", "o/detections.mp4", "--model", model, "-o", "again", "--labels")
    assert (ran.code, "a video that Boxwright drew on" in ran.err) == (2, True)


def test_a_video_that_changes_size_is_drawn_at_its_first_size(cli, tmp_path, model):
    with av.open(tmp_path / "two.avi", "w") as container:
        stream = container.add_stream("mjpeg", 10, width=64, height=64, pix_fmt="yuvj420p")
        for number, size in enumerate([(64, 64), (64, 64), (128, 64), (128, 64)]):
            Image.fromarray(spot_image((1, 1))).convert("RGB").resize(size).save(tmp_path / "f.jpg")
            packet = av.Packet((tmp_path / "f.jpg").read_bytes())
            packet.stream = stream
            packet.pts = packet.dts = number
            container.mux(packet)
    assert cli("detect", "two.avi", "--model", model, "-o", "o", "--draw").code == 0
    assert records(tmp_path / "o/detections.jsonl")[-1]["size"] == [128, 64]
    shapes = [frame.image.shape for frame in bw.read_frames(tmp_path / "o/detections.mp4")]
    assert shapes == [(64, 64, 3)] * 4

"""Real files in every container, written by FFmpeg, then cut and overwritten."""

from fractions import Fraction

import av
import numpy as np
import pytest

import boxwright as bw
from boxwright.media.video import decode_video, video_facts

FRAMES = 40
# The suffix, container, video codec, sound codec and container options of each kind of file.
KINDS = {
    "mkv": (".mkv", "matroska", "libx264", None, {}),
    "mkv with sound": (".mkv", "matroska", "libx264", "mp2", {}),
    "live mkv": (".mkv", "matroska", "mpeg4", None, {"live": "1"}),
    "lossless mkv": (".mkv", "matroska", "ffv1", None, {}),
    "webm": (".webm", "webm", "libvpx", None, {}),
    "mp4": (".mp4", "mp4", "libx264", "aac", {"movflags": "+faststart"}),
    "fragmented mp4": (".mp4", "mp4", "libx264", None, {"movflags": "frag_keyframe+empty_moov"}),
    "avi": (".avi", "avi", "mpeg4", "mp2", {}),
    "motion jpeg": (".avi", "avi", "mjpeg", None, {}),
    "wmv": (".wmv", "asf", "wmv2", "wmav2", {}),
    "ts": (".ts", "mpegts", "libx264", "mp2", {}),
    "m2ts": (".ts", "mpegts", "mpeg2video", None, {"mpegts_m2ts_mode": "1"}),
    "mpg": (".mpg", "mpeg", "mpeg2video", "mp2", {}),
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def moving_scene():
    """A texture that drifts under a little noise, so that frames depend on each other."""
    random = np.random.default_rng(0)
    texture = random.integers(0, 220, (16, 40, 3), np.uint8).repeat(4, axis=0).repeat(4, axis=1)
    for index in range(FRAMES):
        yield texture[:, index : index + 96] + random.integers(0, 30, (64, 96, 3), np.uint8)


def write_video(folder, kind, images, times=range(FRAMES), title="belt"):
    suffix, container_name, codec, sound_codec, options = KINDS[kind]
    path = folder / f"video{suffix}"
    with av.open(str(path), "w", container_name, container_options=options) as container:
        container.metadata["title"] = title
        stream = container.add_stream(codec, 25, width=96, height=64, bit_rate=600_000)
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.codec_context.gop_size = 8
        stream.codec_context.thread_count = 1
        if codec in ("mpeg2video", "libx264"):
            stream.codec_context.max_b_frames = 2
        sound = sound_codec and container.add_stream(sound_codec, 32000, bit_rate=64000)
        for index, (time, image) in enumerate(zip(times, images, strict=True)):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 25)
            container.mux(stream.encode(frame))
            if sound:  # It lasts twice as long as the pictures.
                hum = av.AudioFrame.from_ndarray(np.ones((1, 5120), np.int16), "s16", "stereo")
                hum.pts, hum.sample_rate = index * 2560, 32000
                container.mux(sound.encode(hum))
        container.mux(stream.encode())
        if sound:
            container.mux(sound.encode())
    return path


def read(path):
    """The frames that were given as sound, and the errors."""
    found = [pixels for _, pixels in decode_video(path)]
    errors = [item for item in found if isinstance(item, str)]
    return [item for item in found if not isinstance(item, str)], errors


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return {
        kind: write_video(tmp_path_factory.mktemp("video"), kind, moving_scene()) for kind in KINDS
    }


def read_damaged(whole, folder, damage):
    """As `read`, having checked that no frame is given that the whole file does not have."""
    path = folder / whole.name
    path.write_bytes(damage(whole.read_bytes()))
    true_frames = {frame.tobytes() for frame in read(whole)[0]}
    frames, errors = read(path)
    assert sum(frame.tobytes() not in true_frames for frame in frames) == 0
    return frames, errors


def zeroed(content, share, length):
    start = int(len(content) * share)
    return content[:start] + bytes(length) + content[start + length :]


@every_kind
def test_a_whole_video_gives_every_frame_in_order(videos, kind):
    frames, errors = read(videos[kind])
    assert (len(frames), errors) == (FRAMES, [])
    for frame, image in zip(frames, moving_scene(), strict=True):
        assert np.abs(frame.mean(axis=2) - image.mean(axis=2)).mean() < 12


@every_kind
def test_a_plain_scene_is_not_taken_for_a_hole(tmp_path, kind):
    frames, errors = read(write_video(tmp_path, kind, np.zeros((FRAMES, 64, 96, 3), np.uint8)))
    assert (len(frames), errors) == (FRAMES, [])


@pytest.mark.parametrize("kind", ["mkv with sound", "webm", "mp4", "avi", "wmv", "ts"])
def test_frames_that_the_camera_never_took_are_no_damage(tmp_path, kind):
    times = [*range(20), *range(50, 70)]
    frames, errors = read(write_video(tmp_path, kind, moving_scene(), times))
    assert (len(frames), errors) == (FRAMES, [])


@every_kind
@pytest.mark.parametrize("share", [0.5, 0.8])
def test_a_cut_video_has_an_error_for_what_is_missing(videos, tmp_path, kind, share):
    frames, errors = read_damaged(
        videos[kind], tmp_path, lambda content: content[: int(len(content) * share)]
    )
    assert errors
    assert len(frames) > FRAMES / 4


@every_kind
@pytest.mark.parametrize("length", [2048, 12000])
def test_a_zeroed_middle_is_an_error_and_the_start_is_read(videos, tmp_path, kind, length):
    frames, errors = read_damaged(
        videos[kind], tmp_path, lambda content: zeroed(content, 0.4, length)
    )
    assert errors
    assert len(frames) > FRAMES / 4


@pytest.mark.parametrize("kind", ["mkv", "mp4", "avi", "wmv", "ts", "mpg"])
def test_frames_are_trusted_again_from_the_next_key_frame(videos, tmp_path, kind):
    frames, _ = read_damaged(videos[kind], tmp_path, lambda content: zeroed(content, 0.3, 4096))
    assert np.array_equal(frames[-1], read(videos[kind])[0][-1])


@every_kind
def test_a_middle_that_was_left_out_is_an_error(videos, tmp_path, kind):
    _, errors = read_damaged(videos[kind], tmp_path, lambda data: data[:20480] + data[40960:])
    assert errors


@every_kind
def test_a_file_that_was_sized_but_only_half_written_is_an_error(videos, tmp_path, kind):
    _, errors = read_damaged(
        videos[kind], tmp_path, lambda data: data[: len(data) // 2].ljust(len(data), b"\0")
    )
    assert errors


@pytest.mark.parametrize("kind", ["mkv", "avi", "mp4"])
def test_a_title_in_latin_1_does_no_harm(tmp_path, kind):
    path = write_video(tmp_path, kind, moving_scene(), title="Pr?fung")
    path.write_bytes(path.read_bytes().replace(b"Pr?fung", "Prüfung".encode("latin-1")))
    assert [frame.error for frame in bw.read_frames(path)] == [None] * FRAMES


def write_one_frame(path, frame, codec="ffv1", tracks=1, **settings):
    with av.open(str(path), "w") as container:
        streams = [
            container.add_stream(codec, 25, width=frame.width, height=frame.height)
            for _ in range(tracks)
        ]
        for stream in streams:
            stream.pix_fmt = frame.format.name
            for name, value in settings.items():
                setattr(stream.codec_context, name, value)
        for stream in streams:
            container.mux(stream.encode(frame))
            container.mux(stream.encode())
    return path


def frame_of(values, pixel_format):
    """A frame with the same values in each plane."""
    frame = av.VideoFrame(values.shape[1], values.shape[0], pixel_format)
    for plane in frame.planes:
        plane.update(values.tobytes())
    return frame


@pytest.mark.parametrize(
    ("pixel_format", "bits"),
    [("gray10le", 10), ("gray12le", 12), ("gray16le", 16), ("gbrp12le", 12), ("gbrp16le", 16)],
)
def test_deep_video_keeps_its_values(tmp_path, pixel_format, bits):
    values = np.linspace(0, 2**bits - 1, 64 * 64).astype("<u2").reshape(64, 64)
    (pixels,), _ = read(write_one_frame(tmp_path / "a.mkv", frame_of(values, pixel_format)))
    assert pixels.dtype == np.uint16
    assert (np.atleast_3d(pixels) == values[:, :, None]).all()


def test_colours_follow_the_stated_matrix(tmp_path):
    frame = av.VideoFrame(64, 64, "yuv444p")
    for plane, value in zip(frame.planes, (63, 102, 240), strict=True):  # Pure red in BT.709.
        plane.update(bytes([value]) * plane.buffer_size)
    path = write_one_frame(tmp_path / "a.mp4", frame, "libx264", colorspace=1, color_range=1)
    (pixels,), _ = read(path)
    assert pixels[32, 32].tolist() == pytest.approx([255, 0, 0], abs=3)


def test_a_second_camera_in_the_file_is_not_passed_over(tmp_path):
    frame = frame_of(np.zeros((64, 64), np.uint8), "gray")
    with pytest.raises(bw.BoxwrightError, match="several video tracks"):
        video_facts(write_one_frame(tmp_path / "a.mkv", frame, tracks=2))


@every_kind
def test_no_broken_header_raises_an_error_that_is_not_ours(videos, tmp_path, kind):
    random = np.random.default_rng(0)
    path = tmp_path / videos[kind].name
    for _ in range(5):
        content = np.fromfile(videos[kind], np.uint8)[:15000]
        content[random.integers(0, 800, 4)] = random.integers(0, 256, 4)
        content.tofile(path)
        try:
            frames, errors = read(path)
        except bw.BoxwrightError:
            continue
        assert frames or errors


def test_the_real_videos_are_whole(data):
    found = [item for _, item in decode_video(data / "video" / "bottle-detection.mp4", skip=1180)]
    assert [type(item) for item in found] == [np.ndarray] * 9


def test_a_change_of_size_names_a_cure_that_exists(tmp_path):
    with bw.VideoWriter(tmp_path / "a.mp4") as video:
        video.write(np.zeros((16, 16), np.uint8))
        with pytest.raises(bw.BoxwrightError, match="resize the frames, or run without drawing"):
            video.write(np.zeros((32, 16), np.uint8))

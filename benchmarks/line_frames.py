"""A line for benchmarks: 5 MP frames made from the real boards, a taught recipe and a station."""

import itertools
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

import boxwright as bw
from benchmarks.resources import DATA
from boxwright.threads import CORES

MODEL = DATA / "pcb-model/pcb.onnx"
THRESHOLD = 0.8227
KINDS = ("grey", "bayer", "colour")
SIZE_WH = (2448, 2048)

_GOOD_BOARDS, _BAD_BOARDS = 18, 6
_NOISE = 2.0
_PADDING = 114
_DARKEST, _BRIGHTEST = 14, 238
_LAMP = (1.0, 0.97, 0.9)
# Scores are at least this far from the threshold, so that no rounding can change a verdict.
_MARGIN = 0.05

_SETTINGS = """\
version = 1
output = "{output}"
[[jobs]]
number = 1
recipe = "recipe.toml"
model = '{model}'
[http]
port = 0
"""


class PlainScript:
    """What a user would write with OpenCV and ONNX Runtime: no guards and no records."""

    def __init__(self, kind, threads=0):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(MODEL, options)
        self._kind, (self._input,) = kind, self.session.get_inputs()

    def feed(self, frame):
        if self._kind == "bayer":
            frame = cv2.cvtColor(frame, cv2.COLOR_BayerRGGB2RGB)
        side = self._input.shape[3]
        height = round(frame.shape[0] * side / frame.shape[1])
        small = cv2.resize(frame, (side, height))
        grey = small if small.ndim == 2 else cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
        top = (side - height) // 2
        padded = np.pad(grey, ((top, side - height - top), (0, 0)), constant_values=_PADDING)
        return {self._input.name: padded[None, None].astype(np.float32) / 255}

    def best_score(self, frame):
        table = self.session.run(None, self.feed(frame))[0][0]
        likely = table[table[:, 4] >= THRESHOLD - _MARGIN]
        return float((likely[:, 4:5] * likely[:, 5:]).max(initial=0))

    def verdict(self, frame, reject_file):
        if self.best_score(frame) < THRESHOLD:
            return "PASS"
        assert cv2.imwrite(str(reject_file), frame)
        return "FAIL"


def network_alone(kind, frame, threads):
    """Return a function that runs the network on this frame, which has been prepared."""
    script = PlainScript(kind, threads)
    feed = script.feed(frame)
    script.session.run(None, feed)
    return lambda *_: len(script.session.run(None, feed))


def network_rate(kind, frame, runs):
    """Runs a second, in the quicker of two ways: all cores on one frame, or a frame for each."""
    rates = []
    for threads, at_once in ((1, CORES), (CORES, 1)):
        run = network_alone(kind, frame, threads)
        with ThreadPoolExecutor(at_once) as pool:
            started = time.perf_counter()
            list(pool.map(run, range(runs)))
            rates.append(runs / (time.perf_counter() - started))
    return max(rates)


class HeldFrameCamera(bw.Camera):
    """Gives buffers that are in memory already, so no exposure or transfer is in the figures.

    The station copies each. A count in its first pixels keeps it from repeating an earlier one.
    """

    def __init__(self, frames):
        self._frames, self._count = iter(frames), itertools.count(1)

    def capture(self, timeout):
        frame = next(self._frames)
        frame.reshape(-1)[:4] = np.frombuffer(next(self._count).to_bytes(4), np.uint8)
        return frame


class BoardLine:
    """Frames of one kind, with the recipe that `teach` makes of them. `folder` keeps both."""

    def __init__(self, kind, folder):
        self.kind, self.folder = kind, Path(folder) / kind
        if not (self.folder / "taught.json").exists():
            self._teach()
        taught = json.loads((self.folder / "taught.json").read_text())
        self._frames = {
            verdict: [bw.read_image(self.folder / name).copy() for name in names]
            for verdict, names in taught.items()
        }

    @property
    def good_frame(self):
        return self._frames["PASS"][0]

    def parts(self, bad_every):
        """Yield each part's frame and its verdict, without end."""
        frames = {verdict: itertools.cycle(each) for verdict, each in self._frames.items()}
        for number in itertools.count(1):
            verdict = "PASS" if number % bad_every else "FAIL"
            yield next(frames[verdict]), verdict

    @contextmanager
    def station(self, output, bad_every):
        """Run a station with default guards and default keeping on these parts."""
        settings = self.folder / "station.toml"
        settings.write_text(_SETTINGS.format(output=Path(output).as_posix(), model=MODEL))
        camera = HeldFrameCamera(frame for frame, _ in self.parts(bad_every))
        with bw.Station(settings, cameras=[camera]) as station:
            yield station

    def _teach(self):
        recipe = self.folder / "recipe.toml"
        files = {
            "PASS": self._write_frames("ok", "*_temp.jpg", _GOOD_BOARDS),
            "FAIL": self._write_frames("ng", "*_test.jpg", _BAD_BOARDS),
        }
        raw = '[model]\nbayer = "RGGB"\n' if self.kind == "bayer" else ""
        recipe.write_text(f"version = 1\nthreshold = {THRESHOLD}\n{raw}")
        bw.teach(self.folder / "frames", recipe, MODEL)
        taught = {verdict: [] for verdict in files}
        with bw.Inspector(recipe, MODEL) as inspector:
            for verdict, names in files.items():
                for name in names:
                    result = inspector.inspect(self.folder / name)
                    assert not result.unguarded
                    if result.verdict != "ERROR":  # `teach` leaves out a board unlike the rest.
                        assert result.verdict == verdict, (name, result)
                        taught[verdict].append(name)
        assert all(len(taught[verdict]) > len(files[verdict]) / 2 for verdict in files)
        (self.folder / "taught.json").write_text(json.dumps(taught))

    def _write_frames(self, label, pattern, count):
        """Choose boards on which the plain script is sure, and right."""
        (self.folder / "frames" / label).mkdir(parents=True, exist_ok=True)
        boards, script = sorted((DATA / "pcb").rglob(pattern)), PlainScript(self.kind, threads=1)
        random.Random(0).shuffle(boards)
        names = []
        for seed, board in enumerate(boards):
            frame = _photographed(board, self.kind, seed)
            over = script.best_score(frame) - THRESHOLD
            if (over if label == "ng" else -over) > _MARGIN:
                names.append(f"frames/{label}/{board.stem}.bmp")
                stored = frame if frame.ndim == 2 else frame[:, :, ::-1]
                assert cv2.imwrite(str(self.folder / names[-1]), stored)
            if len(names) == count:
                return names
        raise AssertionError(f"too few boards are clearly {label}")


def _photographed(board, kind, seed):
    """Enlarge a board, and give it a lamp's colour, a sensor's noise and any Bayer filter."""
    grey = cv2.imread(str(board), cv2.IMREAD_GRAYSCALE).astype(np.float32)
    light = cv2.resize(_DARKEST + grey * ((_BRIGHTEST - _DARKEST) / 255), SIZE_WH)
    if kind == "colour":
        light = light[:, :, None] * np.float32(_LAMP)
    elif kind == "bayer":
        red, green, blue = _LAMP
        filters = np.float32([[red, green], [green, blue]])
        light *= np.tile(filters, (SIZE_WH[1] // 2, SIZE_WH[0] // 2))
    noise = np.empty(light.size, np.float32)
    cv2.setRNGSeed(seed)
    cv2.randn(noise, 0.5, _NOISE)
    return (light + noise.reshape(light.shape)).clip(0, 255).astype(np.uint8)

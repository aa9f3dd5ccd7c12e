"""A network opened in ONNX Runtime."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import BoxwrightError, FileError, InputError, NotFoundError
from boxwright.extras import require
from boxwright.models.darknet_model import darknet_files, darknet_to_onnx
from boxwright.models.graph import GraphFacts, read_graph_facts

_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"
_SIZE_INPUT = "orig_target_sizes"
_MASK_INPUT = "pixel_mask"
_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(int64)": np.int64,
    "tensor(int32)": np.int32,
    "tensor(bool)": np.bool_,
}


class Origin(NamedTuple):
    """All that it takes to open a session. Paths are absolute."""

    file: Path
    weights: Path | None
    names: tuple[str, ...] | None
    size_wh: tuple[int, int] | None
    provider: str


class _Input(NamedTuple):
    """One of a model's inputs. A side that the model leaves open is None."""

    name: str
    shape: tuple[int | None, ...]
    dtype: Any


class Session:
    """It is pickled as its origin, and then opened once in each process.

    Attributes:
        files: all the files that the model is made of.
        sha256: the hash of those files, one after another.
        image_shape: of the input that takes the image, with None for a side that is left open.
    """

    def __init__(self, origin: Origin, threads: int) -> None:
        self._origin = origin
        if origin.file.suffix.lower() == ".onnx":
            self._runtime = _started(origin.file, str(origin.file), origin.provider, threads)
            self.graph = read_graph_facts(origin.file)
            self.files = [origin.file, *self.graph.data_files]
        else:
            self.files = list(darknet_files(origin.file, origin.weights))
            model = darknet_to_onnx(*self.files, names=origin.names, size_wh=origin.size_wh)
            self._runtime = _started(origin.file, model, origin.provider, threads)
            self.graph = GraphFacts()
        self.sha256 = _digest(self.files)
        self.metadata: dict[str, str] = self._runtime.get_modelmeta().custom_metadata_map
        self.output_names = [entry.name for entry in self._runtime.get_outputs()]
        self._image, self._other_inputs = _inputs_of(origin.file, self._runtime)
        self.image_shape = self._image.shape

    def output_shapes(self, input_shape: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
        """Find the outputs' shapes for one image. If the file leaves any open, run it once."""
        shapes = {}
        for entry in self._runtime.get_outputs():
            if not entry.type.startswith("tensor("):
                cause = f"has the output {entry.name}, which is a {entry.type}"
                raise FileError(self._origin.file, cause, "Export it with arrays as outputs")
            shape = list(entry.shape)
            if len(shape) >= 3 and not isinstance(shape[0], int):
                shape[0] = 1  # The batch.
            shapes[entry.name] = tuple(shape)
        if all(shape and None not in _fixed_sides(shape) for shape in shapes.values()):
            return shapes
        try:
            outputs = self.run(np.zeros(input_shape, np.float32))
        except BoxwrightError as error:
            cause = f"cannot run on an input of {input_shape[3]}x{input_shape[2]} ({error})"
            cure = "Give the size that it was trained at with --size, or export it again"
            raise FileError(self._origin.file, cause, cure) from error
        return {name: output.shape for name, output in zip(shapes, outputs, strict=True)}

    def run(self, planes: Array) -> list[Array]:
        """Compute the outputs for one prepared image."""
        height, width = planes.shape[2:]
        feed = {self._image.name: planes.astype(self._image.dtype, copy=False)}
        for name, shape, dtype in self._other_inputs:
            if name == _SIZE_INPUT:
                feed[name] = np.array([[width, height]], dtype)
            else:
                feed[name] = np.ones((1, shape[1] or height, shape[2] or width), dtype)
        try:
            return self._runtime.run(None, feed)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise BoxwrightError(f"the model failed: {error}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self._origin, self.sha256)


@lru_cache(maxsize=2)
def _reopened(origin: Origin, sha256: str) -> Session:
    """With one thread, since workers run side by side."""
    if not origin.file.is_file():
        raise NotFoundError(f"{origin.file} is not on this worker: put it on shared storage")
    session = Session(origin, threads=1)
    if session.sha256 != sha256:
        raise FileError(origin.file, "differs on a worker", "Give every machine the same model")
    return session


def _fixed_sides(shape: Any) -> tuple[int | None, ...]:
    return tuple(side if isinstance(side, int) else None for side in shape)


def _inputs_of(file: Path, runtime: Any) -> tuple[_Input, list[_Input]]:
    """Find the input that takes the image, and the others. Raise for one that cannot be fed."""
    entries = runtime.get_inputs()
    inputs = [_Input(e.name, _fixed_sides(e.shape), _TYPES.get(e.type)) for e in entries]
    images = [entry for entry in inputs if _takes_an_image(entry)]
    others = [entry for entry in inputs if _takes_a_size_or_mask(entry)]
    if len(images) != 1 or len(others) != len(inputs) - 1:
        listed = ", ".join(f"{entry.name} {entry.shape} as {entry.type}" for entry in entries)
        cure = "Export it for one input of floats, of shape (1, channels, height, width)"
        raise FileError(file, f"takes input of shape {listed}", cure)
    return images[0], others


def _takes_an_image(entry: _Input) -> bool:
    if len(entry.shape) != 4 or entry.dtype not in (np.float16, np.float32, np.float64):
        return False
    return entry.shape[0] in (None, 1) and entry.shape[1] in (None, 1, 3)


def _takes_a_size_or_mask(entry: _Input) -> bool:
    axes = {_SIZE_INPUT: 2, _MASK_INPUT: 3}
    return entry.dtype is not None and axes.get(entry.name) == len(entry.shape)


def _onnx_runtime() -> Any:
    """Import ONNX Runtime with its telemetry off, unless the user has chosen otherwise."""
    is_off = os.environ.setdefault(_NO_TELEMETRY, "1") == "1"
    runtime = require("onnxruntime", "detect")
    if is_off:
        runtime.disable_telemetry_events()  # It may have been imported before the line above.
    return runtime


def _started(file: Path, model: str | bytes, provider: str, threads: int) -> Any:
    runtime = _onnx_runtime()
    # Azure's provider calls remote endpoints; it is no place to run a detector.
    available = {
        name.lower().removesuffix("executionprovider"): name
        for name in runtime.get_available_providers()
        if "Azure" not in name
    }
    wanted = available.get(provider.lower().removesuffix("executionprovider"))
    if wanted is None:
        raise InputError(
            f"this ONNX Runtime has no provider {provider!r}. It has: {', '.join(available)}"
        )
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    try:
        session = runtime.InferenceSession(model, options, providers=[wanted])
    except Exception as error:  # ONNX Runtime's errors share no base class.
        cure = "Export it again, and keep any .data file beside it"
        raise FileError(file, f"cannot be loaded ({str(error).strip()[:300]})", cure) from error
    if wanted not in session.get_providers():
        raise InputError(f"the provider {provider!r} did not start: check its drivers, or use cpu")
    return session


def _digest(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()

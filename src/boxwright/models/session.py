"""A network opened in ONNX Runtime."""

import hashlib
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import BoxwrightError, FileError, InputError, NotFoundError
from boxwright.models.darknet_model import darknet_files, darknet_to_onnx
from boxwright.models.fixed_batch import BATCH_CURE, MAX_BATCH_SIZE, FixedBatch, Outputs
from boxwright.models.graph import GraphFacts, read_graph_facts
from boxwright.models.runtime import start_runtime
from boxwright.threads import CORES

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
        batch: set if the file fixes a batch size over 1.
        cores: how many one run uses. It is None for a provider other than the CPU.
    """

    def __init__(self, origin: Origin, threads: int) -> None:
        self._origin = origin
        if origin.file.suffix.lower() == ".onnx":
            self._runtime = start_runtime(origin.file, str(origin.file), origin.provider, threads)
            self.graph = read_graph_facts(origin.file)
            self.files = [origin.file, *self.graph.data_files]
        else:
            self.files = list(darknet_files(origin.file, origin.weights))
            model = darknet_to_onnx(*self.files, names=origin.names, size_wh=origin.size_wh)
            self._runtime = start_runtime(origin.file, model, origin.provider, threads)
            self.graph = GraphFacts()
        is_on_cpu = self._runtime.get_providers()[0] == "CPUExecutionProvider"
        self.cores = (threads or CORES) if is_on_cpu else None
        self.sha256 = _digest(self.files)
        self.metadata: dict[str, str] = self._runtime.get_modelmeta().custom_metadata_map
        self.output_names = [entry.name for entry in self._runtime.get_outputs()]
        self._image, self._other_inputs = _inputs_of(origin.file, self._runtime)
        self.image_shape = self._image.shape
        self.batch = _fixed_batch(origin.file, self.image_shape[0] or 1, self._runtime)
        self._keeps_images_apart: bool | None = None
        self._twin: Session | None = None
        self._can_be_reopened = True
        self._opening = threading.Lock()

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
        is_stated = all(shape and None not in _fixed_sides(shape) for shape in shapes.values())
        if is_stated and self.batch is None:
            return shapes
        try:
            outputs = self.run(np.zeros(input_shape, np.float32))
        except InputError as error:  # It ran, but its batch cannot be taken apart.
            raise InputError(f"{self._origin.file}: {error}") from None
        except BoxwrightError as error:
            cause = f"cannot run on an input of {input_shape[3]}x{input_shape[2]} ({error})"
            cure = "Give the size that it was trained at with --size, or export it again"
            raise FileError(self._origin.file, cause, cure) from error
        return {name: output.shape for name, output in zip(shapes, outputs, strict=True)}

    def run(self, planes: Array) -> Outputs:
        """Compute the outputs for one prepared image."""
        return self.run_together([planes])[0]

    def run_together(self, images: Sequence[Array]) -> list[Outputs]:
        """Compute the outputs for each of at most `images_per_run` prepared images of one size."""
        if self.batch is None:
            return [self._outputs(planes) for planes in images]
        return self.batch.split(self._outputs(self.batch.filled(images)), len(images))

    def images_per_run(self, input_shape: tuple[int, ...]) -> int:
        """Count the different images that may share a batch. The first call tries the model."""
        if self.batch is None:
            return 1
        if self._keeps_images_apart is None:
            try:
                is_apart = self.batch.keeps_images_apart(self.run_together, input_shape)
            except BoxwrightError:
                is_apart = False
            self._keeps_images_apart = is_apart
        return self.batch.size if self._keeps_images_apart else 1

    def on_one_core(self) -> "Session":
        """Give the same model with one thread, for runs side by side. The first call opens it.

        If its files are no longer those that were loaded, this session has to serve instead.
        """
        if self.cores in (None, 1):
            return self
        with self._opening:
            if self._twin is None and self._can_be_reopened:
                with suppress(BoxwrightError, OSError):
                    twin = Session(self._origin, threads=1)
                    twin._keeps_images_apart = self._keeps_images_apart
                    self._twin = twin if twin.sha256 == self.sha256 else None
                self._can_be_reopened = False
        return self._twin or self

    def _outputs(self, planes: Array) -> Outputs:
        count, _, height, width = planes.shape
        feed = {self._image.name: planes.astype(self._image.dtype, copy=False)}
        for name, shape, dtype in self._other_inputs:
            if name == _SIZE_INPUT:
                feed[name] = np.array([[width, height]] * count, dtype)
            else:
                feed[name] = np.ones((count, shape[1] or height, shape[2] or width), dtype)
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


def _fixed_batch(file: Path, size: int, runtime: Any) -> FixedBatch | None:
    if size > MAX_BATCH_SIZE:
        raise FileError(file, f"takes {size:,} images at once, over {MAX_BATCH_SIZE}", BATCH_CURE)
    if size == 1:
        return None
    return FixedBatch.of(size, [entry.shape for entry in runtime.get_outputs()])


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
    return entry.shape[0] != 0 and entry.shape[1] in (None, 1, 3)


def _takes_a_size_or_mask(entry: _Input) -> bool:
    axes = {_SIZE_INPUT: 2, _MASK_INPUT: 3}
    return entry.dtype is not None and axes.get(entry.name) == len(entry.shape)


def _digest(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()

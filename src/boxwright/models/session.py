"""A model's files, read once, and the ONNX Runtime session that runs them."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from boxwright.arrays import Array
from boxwright.darknet.cfg import MAX_CFG_BYTES
from boxwright.errors import BoxwrightError, FileError, InputError, NotFoundError
from boxwright.models.darknet_model import darknet_contents_to_onnx, darknet_files, darknet_to_onnx
from boxwright.models.graph import LARGEST_MODEL, TELLING_OPERATORS, Graph, GraphFacts
from boxwright.models.providers import Provider, start_runtime
from boxwright.storage.hashed_zip import HashedZip
from boxwright.threads import CORES

_EXPORT_AGAIN = "Export it again, and keep any .data file beside it"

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

# Each run in flight holds an image and the network's working memory.
_MOST_AT_ONCE = 32
# Sharing one run among the cores gets about this much out of them.
_LEAST_USE_OF_CORES = 0.75

MAX_BATCH_SIZE = 32
BATCH_CURE = "Export it with a batch size of 1"

# YOLOv7 lists the boxes of all images together: the image's number, corners, class and score.
_LIST_COLUMNS = 7
_TRIAL_BLOCK = 16
# A device may round a little differently from slot to slot.
_SLACK = 0.01
_COPIES_DIFFER = (
    "the model gave different results for copies of one image, so a slot of its batch can miss "
    f"defects. {BATCH_CURE}"
)

Outputs = list[Array]


class Origin(NamedTuple):
    """All that it takes to open a session. Paths are absolute."""

    file: Path
    weights: Path | None
    names: tuple[str, ...] | None
    size_wh: tuple[int, int] | None
    provider: str
    inside: HashedZip | None = None


class ModelContent:
    """A model as one ONNX message in memory, so that no later change to its files can reach it.

    Attributes:
        files: all the files that it was read from.
        sha256: the hash of those files, one after another, as they were read.
        onnx: the message, with all its weights.
    """

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        if origin.inside is not None:
            self._read_from_job(origin, origin.inside)
        elif origin.file.suffix.lower() == ".onnx":
            self._read_onnx(origin.file)
        else:
            self._translate_darknet(origin)

    @cached_property
    def graph(self) -> Graph:
        """The parsed graph. Parsing takes time, and most detectors can do without."""
        return Graph(self.origin.file, self.onnx)

    def graph_facts(self) -> GraphFacts:
        """Find how the graph drops boxes or coarsens scores."""
        is_telling = any(word in self.onnx for word in TELLING_OPERATORS)
        return GraphFacts.of(self.graph) if is_telling else GraphFacts()

    def _read_onnx(self, file: Path) -> None:
        _check_size([file])
        self.onnx = file.read_bytes()
        names = self.graph.data_file_names() if b"location" in self.onnx else []
        self.files = [file, *(_data_file(file, name) for name in names)]
        _check_size(self.files)
        self._embed(file, {name: (file.parent / name).read_bytes() for name in names})

    def _read_from_job(self, origin: Origin, job: HashedZip) -> None:
        """No file but the job is opened. `JobFile` has checked what its graphs hold and name."""
        file = origin.file
        if origin.weights is not None:
            self.files = [file, origin.weights]
            contents = {
                file: job.read(job.name_of(file), MAX_CFG_BYTES),
                origin.weights: job.read(job.name_of(origin.weights)),
            }
            self.sha256 = _digest(contents.values())
            self.onnx = darknet_contents_to_onnx(contents, origin.names or (), origin.size_wh)
            return
        self.onnx = job.read(job.name_of(file))
        names = self.graph.data_file_names() if b"location" in self.onnx else []
        beside = {name: file.parent / name for name in names}
        self.files = [file, *beside.values()]
        contents = {data: job.read(job.name_of(data)) for data in set(beside.values())}
        self._embed(file, {name: contents[data] for name, data in beside.items()})

    def _embed(self, file: Path, data_files: dict[str, bytes]) -> None:
        self.sha256 = _digest([self.onnx, *data_files.values()])
        if data_files:
            try:
                self.graph.embed(data_files)
            except ValueError as error:
                raise FileError(file, f"cannot be loaded ({error})", _EXPORT_AGAIN) from error
            self.onnx = self.graph.serialised()

    def _translate_darknet(self, origin: Origin) -> None:
        self.files = list(darknet_files(origin.file, origin.weights))
        self.sha256 = _digest(map(Path.read_bytes, self.files))
        self.onnx = darknet_to_onnx(*self.files, names=origin.names, size_wh=origin.size_wh)
        if _digest(map(Path.read_bytes, self.files)) != self.sha256:
            raise FileError(origin.file, "changed while it was read", "Load it again")


def _data_file(model: Path, name: str) -> Path:
    """A model may name no file outside its own folder."""
    file = model.parent / name
    if Path(name).anchor or ".." in Path(name).parts or not os.path.isfile(file):
        cause = f"cannot be loaded: its weights, {name!r}, are not beside it"
        raise FileError(model, cause, _EXPORT_AGAIN)
    return file


def _check_size(files: list[Path]) -> None:
    if sum(file.stat().st_size for file in files) > LARGEST_MODEL:
        raise FileError(files[0], "is over 2 GB, with its weights", "Use a smaller model")


def _digest(contents: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for content in contents:
        digest.update(content)
    return digest.hexdigest()


class _Input(NamedTuple):
    """One of a model's inputs. A side that the model leaves open is None."""

    name: str
    shape: tuple[int | None, ...]
    dtype: Any


class Session:
    """A network opened in ONNX Runtime. It is pickled as its origin, and opened once a process.

    Attributes:
        files: all the files that the model is made of.
        sha256: the hash of those files, one after another.
        image_shape: of the input that takes the image, with None for a side that is left open.
        batch: set if the file fixes a batch size over 1.
        cores: how many one run uses. It is None for a provider other than the CPU.
    """

    def __init__(self, content: ModelContent, threads: int) -> None:
        self.origin = origin = content.origin
        provider = Provider.parse(origin.provider)
        self._runtime = _start_runtime(origin.file, content.onnx, provider, threads)
        self._turn = threading.Lock() if provider.takes_one_run_at_a_time else nullcontext()
        self.files, self.sha256 = content.files, content.sha256
        self.cores = (threads or CORES) if provider.name == "cpu" else None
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
                raise FileError(self.origin.file, cause, "Export it with arrays as outputs")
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
            raise InputError(f"{self.origin.file}: {error}") from None
        except BoxwrightError as error:
            cause = f"cannot run on an input of {input_shape[3]}x{input_shape[2]} ({error})"
            cure = "Give the size that it was trained at with `size_wh`, or export it again"
            raise FileError(self.origin.file, cause, cure) from error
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
                    twin = Session(ModelContent(self.origin), threads=1)
                    twin._keeps_images_apart = self._keeps_images_apart
                    self._twin = twin if twin.sha256 == self.sha256 else None
                self._can_be_reopened = False
        return self._twin or self

    def runs_at_once(self, runs: int | None) -> int:
        """Choose how many of so many runs go side by side. It is 1 if cores would stand idle.

        A network gets more done on several images with a core each than on one with all cores.
        """
        workers = min(self.cores or 1, _MOST_AT_ONCE)
        if runs is None:
            return workers
        rounds = -(-runs // workers)
        return workers if runs >= _LEAST_USE_OF_CORES * rounds * workers else 1

    def by_name(self, outputs: Outputs) -> dict[str, Array]:
        """Name one image's outputs, and widen those of half precision."""
        return {
            name: output.astype(np.float32) if output.dtype == np.float16 else output
            for name, output in zip(self.output_names, outputs, strict=True)
        }

    def inner_shapes(
        self, graph: Graph, names: Sequence[str], input_shape: tuple[int, ...]
    ) -> list[tuple[int, ...]]:
        """Find the shapes of values inside the graph, by running a copy that gives them out."""
        copy = _start_runtime(self.origin.file, graph.serialised(names), Provider("cpu"), threads=1)
        planes = np.zeros((self.image_shape[0] or 1, *input_shape[1:]), np.float32)
        return [value.shape for value in copy.run(list(names), self._feed(planes))]

    def _outputs(self, planes: Array) -> Outputs:
        try:
            with self._turn:
                return self._runtime.run(None, self._feed(planes))
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise BoxwrightError(f"the model failed: {error}") from error

    def _feed(self, planes: Array) -> dict[str, Array]:
        count, _, height, width = planes.shape
        feed = {self._image.name: planes.astype(self._image.dtype, copy=False)}
        for name, shape, dtype in self._other_inputs:
            if name == _SIZE_INPUT:
                feed[name] = np.array([[width, height]] * count, dtype)
            else:
                feed[name] = np.ones((count, shape[1] or height, shape[2] or width), dtype)
        return feed

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self.origin, self.sha256)


@lru_cache(maxsize=16)  # Each view of a part may have a model of its own.
def _reopened(origin: Origin, sha256: str) -> Session:
    """With one thread, since workers run side by side."""
    file = origin.inside.path if origin.inside else origin.file
    if not file.is_file():
        raise NotFoundError(f"{file} is not on this worker: put it on shared storage")
    session = Session(ModelContent(origin), threads=1)
    if session.sha256 != sha256:
        raise FileError(origin.file, "differs on a worker", "Give every machine the same model")
    return session


def _fixed_sides(shape: Any) -> tuple[int | None, ...]:
    return tuple(side if isinstance(side, int) else None for side in shape)


def _fixed_batch(file: Path, size: int, runtime: Any) -> "FixedBatch | None":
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


@dataclass(frozen=True)
class FixedBatch:
    """How images go into a batch of `size`, and how each one's outputs come out of it.

    Spare slots are filled with copies of a real image, never with blanks. So whatever a network
    does across its batch, nothing but real pixels can reach a result. The copies must agree, which
    shows that no slot is blind.

    With `is_one_list`, the only output has a row for each box, which starts with its image's
    number. Otherwise the first axis of every output is the batch.
    """

    size: int
    is_one_list: bool

    @classmethod
    def of(cls, size: int, output_shapes: Sequence[Sequence[Any]]) -> Self:
        """Judge by the shapes that the file states, since a list can have `size` rows by chance."""
        sides = [side if isinstance(side, int) else None for side in output_shapes[0]]
        is_list = sides in ([None, _LIST_COLUMNS], [1, None, _LIST_COLUMNS])
        return cls(size, is_list and len(output_shapes) == 1)

    def filled(self, images: Sequence[Array]) -> Array:
        """Stack prepared images, and repeat the last one until the batch is full."""
        return np.concatenate([*images, *[images[-1]] * (self.size - len(images))])

    def split(self, outputs: Outputs, count: int) -> list[Outputs]:
        """Give the outputs of the first `count` slots, each as if it had been run alone."""
        if self.is_one_list:
            return [[rows] for rows in self._rows_by_slot(outputs[0], count)]
        for output in outputs:
            if output.shape[:1] != (self.size,):
                raise InputError(
                    f"the model takes {self.size} images at once, and its output of shape "
                    f"{output.shape} does not have a part for each. {BATCH_CURE}"
                )
            if not _are_alike(output[count - 1 :]):
                raise InputError(_COPIES_DIFFER)
        return [[output[slot : slot + 1] for output in outputs] for slot in range(count)]

    def _rows_by_slot(self, output: Array, count: int) -> list[Array]:
        table = output.reshape(-1, _LIST_COLUMNS)
        by_slot = [table[table[:, 0] == slot] for slot in range(self.size)]
        if sum(map(len, by_slot)) != len(table):
            raise InputError(
                f"the model's first column is not the number of one of its {self.size} images. "
                f"{BATCH_CURE}"
            )
        if len({len(rows) for rows in by_slot[count - 1 :]}) > 1:
            raise InputError(_COPIES_DIFFER)
        for rows in by_slot:
            rows[:, 0] = 0
        return [rows if output.ndim == 2 else rows[None] for rows in by_slot[:count]]

    def keeps_images_apart(
        self, run: Callable[[Sequence[Array]], list[Outputs]], input_shape: tuple[int, ...]
    ) -> bool:
        """Try whether an image's outputs are the same in every slot, and beside any others.

        Outputs that are alike for two different images, as when nothing is found, prove nothing.
        Nor does any trial show that the images do not compete for the rows of one list.
        """
        if self.is_one_list:
            return False
        images = [_trial_image(seed, input_shape) for seed in range(self.size)]
        together = run(images)
        moved_on = run([images[-1], *images[:-1]])
        for slot in range(self.size):
            in_place, moved = together[slot - 1], moved_on[slot]
            if not all(_equal(in_place, moved)) or any(_equal(in_place, together[slot])):
                return False
        darkest_and_brightest = 0, -1
        return all(all(_equal(run([images[i]])[0], together[i])) for i in darkest_and_brightest)


def _are_alike(copies: Array) -> bool:
    if (copies[1:] == copies[0]).all():  # This is the usual case, and much quicker to tell.
        return True
    return np.allclose(copies[1:], copies[0], rtol=_SLACK, atol=_SLACK, equal_nan=True)


def _equal(first: Outputs, second: Outputs) -> list[bool]:
    return [np.array_equal(a, b) for a, b in zip(first, second, strict=True)]


def _trial_image(seed: int, shape: tuple[int, ...]) -> Array:
    """Random blocks. Each image is brighter than the one before, so that a shared scale shows."""
    _, channels, height, width = shape
    blocks = (1, channels, height // _TRIAL_BLOCK + 1, width // _TRIAL_BLOCK + 1)
    values = np.random.default_rng(seed).random(blocks, np.float32) * (seed + 1) / (seed + 2)
    return values.repeat(_TRIAL_BLOCK, axis=2).repeat(_TRIAL_BLOCK, axis=3)[..., :height, :width]


def _start_runtime(file: Path, model: bytes, provider: Provider, threads: int) -> Any:
    """Open a model on one provider. `file` names it in errors."""
    try:
        return start_runtime(model, provider, threads)
    except BoxwrightError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no base class.
        reason = str(error).strip()[:300]
        if provider.name == "cpu":
            raise FileError(file, f"cannot be loaded ({reason})", _EXPORT_AGAIN) from error
        cure = "Check the provider's drivers and options, and whether the model loads on cpu"
        raise FileError(file, f"cannot be loaded on {provider.name} ({reason})", cure) from error

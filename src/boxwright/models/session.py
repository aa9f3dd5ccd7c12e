"""A network opened in ONNX Runtime."""

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import BoxwrightError, FileError, InputError, NotFoundError
from boxwright.extras import require
from boxwright.models.darknet_model import darknet_files, darknet_to_onnx


class Origin(NamedTuple):
    """All that it takes to open a session. Paths are absolute."""

    file: Path
    weights: Path | None
    names: tuple[str, ...] | None
    size_wh: tuple[int, int] | None
    provider: str


class Session:
    """It is pickled as its origin, and then opened once in each process."""

    def __init__(self, origin: Origin, threads: int) -> None:
        model: str | bytes
        if origin.file.suffix.lower() == ".onnx":
            files, model = [origin.file], str(origin.file)
        else:
            files = list(darknet_files(origin.file, origin.weights))
            model = darknet_to_onnx(*files, names=origin.names, size_wh=origin.size_wh)
        self._origin, self.sha256 = origin, _digest(files)
        self._runtime = _started(origin.file, model, origin.provider, threads)
        self._types = {entry.name: entry.type for entry in self._runtime.get_inputs()}
        self.metadata: dict[str, str] = self._runtime.get_modelmeta().custom_metadata_map
        self.input_shapes = [entry.shape for entry in self._runtime.get_inputs()]
        self.output_shapes = {entry.name: entry.shape for entry in self._runtime.get_outputs()}

    def run(self, planes: Array) -> list[Array]:
        """The outputs for one prepared image."""
        feed = {}
        for name, kind in self._types.items():
            if name == "orig_target_sizes":
                feed[name] = np.array([planes.shape[:1:-1]], np.int64)
            elif name == "pixel_mask":
                feed[name] = np.ones((1, *planes.shape[2:]), np.int64)
            else:
                feed[name] = planes.astype(np.float16) if "float16" in kind else planes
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


def _started(file: Path, model: str | bytes, provider: str, threads: int) -> Any:
    runtime = require("onnxruntime", "detect")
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
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    try:
        session = runtime.InferenceSession(model, options, providers=[wanted])
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise FileError(
            file, f"cannot be loaded ({str(error).strip()[:300]})", "Export it again"
        ) from error
    if wanted not in session.get_providers():
        raise InputError(f"the provider {provider!r} did not start: check its drivers, or use cpu")
    return session


def _digest(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()

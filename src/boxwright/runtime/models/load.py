"""`load_model`: from a Darknet or ONNX file to a `Model`."""

import hashlib
import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from boxwright.arrays import as_size
from boxwright.darknet.names import read_names
from boxwright.darknet.network import read_network
from boxwright.darknet.to_onnx import check_supported, to_onnx
from boxwright.darknet.weights import read_weights
from boxwright.errors import FileError, InputError, NotFoundError, did_you_mean
from boxwright.extras import require
from boxwright.files import StrPath
from boxwright.runtime.models.layouts import LAYOUTS, RESIZE_KEY, literal, names_in, recognise
from boxwright.runtime.models.model import DEFAULT_CONFIDENCE, Confidence, Model
from boxwright.runtime.models.prepare import Preparation

MAX_INPUT_SIDE = 16384

Names = StrPath | Sequence[str] | None


def load_model(
    path: StrPath,
    weights: StrPath | None = None,
    *,
    confidence: Confidence = DEFAULT_CONFIDENCE,
    iou: float | None = None,
    names: Names = None,
    layout: str | None = None,
    size_wh: tuple[int, int] | None = None,
    bits: int | None = None,
    provider: str = "cpu",
    threads: int = 0,
) -> Model:
    """A detector on ONNX Runtime. Needs the `detect` extra.

    Args:
        path: an `.onnx` file, or Darknet's `.cfg` or `.weights`, the other lying beside it.
        weights: the `.weights`, if they lie elsewhere or there are several.
        confidence: the least score kept: one number, or a dict by class name or id.
        iou: the NMS threshold. By default the family's own, and none for those that need no NMS.
        names: the class names or their file. By default the model's own, or a `.names` beside it.
        layout: how to read an ONNX file that does not say.
        size_wh: the input size, for a Darknet network or an ONNX file that leaves it open.
        bits: the depth of 16-bit frames, such as 12. Give it, so that dark frames stay dark.
        provider: ONNX Runtime's execution provider, such as `cuda`, `tensorrt` or `openvino`.
        threads: for the network; 0 leaves it to ONNX Runtime.
    """
    file = Path(path)
    if not file.is_file():
        raise NotFoundError(f"{path}: no such file")
    if layout is not None and layout not in LAYOUTS:
        raise InputError(f"there is no layout {layout!r}. {did_you_mean(layout, list(LAYOUTS))}")
    if not (iou is None or 0 <= iou <= 1) or not (bits is None or 1 <= bits <= 16):
        raise InputError("iou must be from 0 to 1, and bits from 1 to 16")
    size_wh = None if size_wh is None else as_size(size_wh, "size_wh")
    session, files = _opened(file, weights, names, size_wh, provider, threads)

    metadata = session.get_modelmeta().custom_metadata_map
    layout = layout or recognise(
        file, metadata, {out.name: out.shape for out in session.get_outputs()}
    )
    family, resize = LAYOUTS[layout], metadata.get(RESIZE_KEY, LAYOUTS[layout].resize)
    if resize not in ("stretch", "letterbox", "darknet-letterbox"):
        raise FileError(file, "is from a later Boxwright", "Upgrade Boxwright")
    channels, size_wh = _input_of(file, session, metadata, size_wh, follows_image=layout == "detr")
    class_names = (
        _given(names) or names_in(metadata) or _given(_beside(file, ".names", alone=False))
    )
    source = (
        os.path.abspath(file),
        weights and os.path.abspath(weights),
        tuple(class_names),
        size_wh,
        provider,
    )
    session = _Portable(session, _digest(files), source)
    return Model(
        layout,
        class_names,
        size_wh,
        session.sha256,
        confidence,
        family.iou if iou is None else iou,
        bits,
        session,
        Preparation(channels, resize, family.imagenet),
    )


class _Portable:
    """A session that is pickled as its files' paths, and loaded once in each process."""

    def __init__(self, session: Any, sha256: str, source: tuple[Any, ...]) -> None:
        self.sha256, self._source = sha256, source
        self.run, self.get_inputs, self.get_outputs = (
            session.run,
            session.get_inputs,
            session.get_outputs,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self.sha256, self._source)


@lru_cache(maxsize=2)
def _reopened(sha256: str, source: tuple[Any, ...]) -> _Portable:
    """With one thread, since workers run side by side."""
    path, weights, names, size_wh, provider = source
    if not os.path.isfile(path):
        raise NotFoundError(f"{path} is not on this worker: put the model on shared storage")
    session, files = _opened(Path(path), weights, names, size_wh, provider, threads=1)
    if _digest(files) != sha256:
        raise FileError(path, "differs on a worker", "Give every machine the same model")
    return _Portable(session, sha256, source)


def _opened(
    file: Path,
    weights: StrPath | None,
    names: Names,
    size_wh: tuple[int, int] | None,
    provider: str,
    threads: int,
) -> tuple[Any, list[Path]]:
    if file.suffix.lower() == ".onnx":
        return _session(file, str(file), provider, threads), [file]
    files = _darknet_files(file, weights)
    return _session(
        file, darknet_to_onnx(*files, names=names, size_wh=size_wh), provider, threads
    ), list(files)


def darknet_to_onnx(
    path: StrPath,
    weights: StrPath | None = None,
    *,
    names: Names = None,
    size_wh: tuple[int, int] | None = None,
) -> bytes:
    """A Darknet model as an ONNX file in YOLOv5's layout, with its names and way of resizing."""
    cfg, weights_file = _darknet_files(Path(path), weights)
    network = read_network(cfg, size_wh)
    check_supported(network)
    classes, names_file = network.heads[0].classes, _beside(cfg, ".names", alone=True)
    class_names = _given(names) or _given(names_file)
    if len(class_names) != classes:
        if names is not None or (names_file and names_file.stem == cfg.stem):
            raise FileError(
                cfg,
                f"has {classes} classes, and there are {len(class_names)} names",
                "Pass the right ones with --names",
            )
        class_names = [f"class_{i}" for i in range(classes)]
    metadata = {
        "stride": str(max(head.stride for head in network.heads)),
        "names": str(dict(enumerate(class_names))),
        RESIZE_KEY: "darknet-letterbox" if network.letterbox else "stretch",
    }
    return to_onnx(network, read_weights(weights_file, network), metadata)


def _darknet_files(file: Path, weights: StrPath | None) -> tuple[Path, Path]:
    suffix = file.suffix.lower()
    if suffix not in (".cfg", ".weights"):
        raise FileError(file, "is not a .cfg, .weights or .onnx file", "Export the model to ONNX")
    other = ".weights" if suffix == ".cfg" else ".cfg"
    found = Path(weights) if weights and suffix == ".cfg" else _beside(file, other, alone=True)
    if found is None:
        raise FileError(
            file,
            f"has no one {other} file beside it",
            "Pass the .cfg, and name the weights with --weights",
        )
    return (file, found) if suffix == ".cfg" else (found, file)


def _beside(file: Path, suffix: str, alone: bool) -> Path | None:
    """The file of the same stem, or if `alone` counts, the only one with that suffix."""
    others = [
        other
        for other in file.parent.iterdir()
        if other.suffix.lower() == suffix and other.name[0] != "."
    ]
    same = [other for other in others if other.stem == file.stem]
    return same[0] if same else others[0] if alone and len(others) == 1 else None


def _given(names: Names) -> list[str]:
    return (
        read_names(names) if isinstance(names, str | os.PathLike) else [str(n) for n in names or ()]
    )


def _session(file: Path, model: str | bytes, provider: str, threads: int) -> Any:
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


def _input_of(
    file: Path,
    session: Any,
    metadata: dict[str, str],
    size_wh: tuple[int, int] | None,
    follows_image: bool,
) -> tuple[int, tuple[int, int] | None]:
    """The input's channels and size."""
    shapes = [entry.shape for entry in session.get_inputs() if len(entry.shape) == 4] or [["?"] * 4]
    batch, channels, height, width = (side if isinstance(side, int) else None for side in shapes[0])
    if (
        len(shapes) > 1
        or batch not in (None, 1)
        or channels not in (None, 1, 3)
        or shapes[0] == ["?"] * 4
    ):
        raise FileError(
            file, f"takes input of shape {shapes[0]}", "Export it for (1, channels, height, width)"
        )
    if width and height:
        if size_wh not in (None, (width, height)):
            raise FileError(file, f"has its input fixed at {width}x{height}", "Leave out --size")
        size_wh = width, height
    elif size_wh is None and (stated := literal(metadata, "imgsz")):
        size_wh = as_size(stated, "the model's imgsz")[::-1]
    if size_wh is None and not follows_image:
        raise FileError(
            file, "leaves its input size open", "Give the size that it was trained at with --size"
        )
    if size_wh and max(size_wh) > MAX_INPUT_SIDE:
        raise InputError(f"the input size is over the limit of {MAX_INPUT_SIDE} pixels a side")
    return channels or (1 if metadata.get("channels") == "1" else 3), size_wh


def _digest(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()

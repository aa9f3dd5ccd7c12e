"""`load_model`: from a Darknet or ONNX file to a `Model`."""

from pathlib import Path
from typing import Any, get_args

from boxwright.arrays import as_input_size
from boxwright.errors import FileError, InputError, NotFoundError, did_you_mean
from boxwright.models.darknet_model import Names, file_beside, given_names
from boxwright.models.layouts import LAYOUTS, RESIZE_KEY, literal, names_in, recognise
from boxwright.models.model import DEFAULT_CONFIDENCE, Confidence, Model
from boxwright.models.prepare import Preparation, Resize
from boxwright.models.session import Origin, Session
from boxwright.storage.files import StrPath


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
    size_wh = None if size_wh is None else as_input_size(size_wh)
    origin = Origin(
        file.absolute(),
        Path(weights).absolute() if weights else None,
        None if names is None else tuple(given_names(names)),
        size_wh,
        provider,
    )
    session = Session(origin, threads)

    layout = layout or recognise(file, session.metadata, session.output_shapes)
    family = LAYOUTS[layout]
    resize: Any = session.metadata.get(RESIZE_KEY, family.resize)
    if resize not in get_args(Resize):
        raise FileError(file, "is from a later Boxwright", "Upgrade Boxwright")
    channels, size_wh = _input_of(file, session, size_wh)
    if size_wh is None and layout != "detr":  # Its input follows the image.
        cure = "Give the size that it was trained at: with --size, or as size in a recipe"
        raise FileError(file, "leaves its input size open", cure)
    class_names = (
        list(origin.names or ())
        or names_in(session.metadata)
        or given_names(file_beside(file, ".names", alone=False))
    )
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


def _input_of(
    file: Path, session: Session, asked: tuple[int, int] | None
) -> tuple[int, tuple[int, int] | None]:
    """The input's channels and size."""
    shapes = [shape for shape in session.input_shapes if len(shape) == 4]
    sides = [side if isinstance(side, int) else None for shape in shapes for side in shape]
    if len(shapes) != 1 or sides[0] not in (None, 1) or sides[1] not in (None, 1, 3):
        cause = f"takes input of shape {', '.join(map(str, session.input_shapes))}"
        raise FileError(file, cause, "Export it for (1, channels, height, width)")
    _, channels, height, width = sides
    size_wh = asked
    if width and height:
        size_wh = as_input_size((width, height))
        if asked not in (None, size_wh):
            cause = "has its input fixed at {}x{}, not {}x{}".format(*size_wh, *asked or ())
            raise FileError(file, cause, "Leave out --size. A recipe must be tuned for this model")
    elif asked is None and (stated := literal(session.metadata, "imgsz")):
        size_wh = as_input_size(stated, "the model's imgsz")[::-1]
    return channels or (1 if session.metadata.get("channels") == "1" else 3), size_wh

"""`Network`: an opened model file, with all that was settled about it at load."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np

from boxwright.arrays import Array, as_input_size
from boxwright.errors import BoxwrightWarning, FileError, InputError, NotFoundError
from boxwright.models.built_in_cut import built_in_cut
from boxwright.models.class_slots import HOW_TO_STATE_SLOTS, ClassSlots
from boxwright.models.darknet_model import Names, file_beside, given_names
from boxwright.models.fixed_batch import BATCH_CURE
from boxwright.models.graph import COARSEST_SCORE_STEP, QUANTISING_CURE
from boxwright.models.layouts import LAYOUTS, maps, yolo
from boxwright.models.layouts.detr import input_size_for
from boxwright.models.layouts.layout import Layout, Shapes
from boxwright.models.layouts.recognise import recognise
from boxwright.models.maps.graph_ends import GraphEnds
from boxwright.models.maps.opening import MapModel, check_is_no_classifier, check_settings_apply
from boxwright.models.maps.reader import MapReader
from boxwright.models.metadata import NMS_EXPONENT_KEY, RESIZE_KEY, literal, names_in
from boxwright.models.prepare import Preparation, Resize
from boxwright.models.session import Origin, Session
from boxwright.models.settings import INPUT_HANDLING, DetectorSettings
from boxwright.storage.files import StrPath

# A model whose size follows the image has its shapes checked at this size, which is quick.
_TRIAL_SIZE = (320, 320)


@dataclass(frozen=True)
class ModelFile:
    """Where a model is, and how it is opened. The fields are arguments of `load_model`."""

    path: StrPath
    weights: StrPath | None = None
    names: Names = None
    layout: str | None = None
    provider: str = "cpu"
    threads: int = 0


@dataclass(frozen=True)
class Network:
    """A session whose shapes have been found to fit its layout.

    Attributes:
        reason: why it has this layout.
        names_source: where its class names are from.
        stated: the names of the settings of `preparation` that the user gave.
        nms_exponent: if set, NMS also weighs the distance between centres, as Darknet does.
        map_reader: reads the outputs, if they are maps or scores.
        inner_size_wh: the size that such a model itself brings its input to, if it does.
    """

    session: Session
    layout_name: str
    reason: str
    shapes: Shapes
    size_wh: tuple[int, int] | None
    preparation: Preparation
    stated: tuple[str, ...]
    class_names: tuple[str, ...]
    names_source: str
    slots: ClassSlots
    built_in_cut: float | None
    nms_exponent: float | None
    map_reader: MapReader | None = None
    inner_size_wh: tuple[int, int] | None = None
    stated_background: tuple[str, ...] | None = None

    @classmethod
    def open(cls, file: ModelFile, settings: DetectorSettings) -> Self:
        """Open the file, and raise unless there is exactly one way to read it."""
        path = Path(file.path)
        if not path.is_file():
            raise NotFoundError(f"{file.path}: no such file")
        stated_layout = _stated_layout(file, settings)
        origin = Origin(
            path.absolute(),
            Path(file.weights).absolute() if file.weights else None,
            None if file.names is None else tuple(given_names(file.names)),
            None if settings.size is None else as_input_size(settings.size),
            file.provider,
        )
        session = Session(origin, file.threads)
        class_names, names_source = _class_names(file, origin, session)
        channels = session.image_shape[1] or (1 if session.metadata.get("channels") == "1" else 3)
        size_wh = _input_size(path, session, origin.size_wh)
        width, height = size_wh or _TRIAL_SIZE
        outputs = session.output_shapes((1, channels, height, width))
        shapes = Shapes(outputs, (width, height), len(class_names) or None)
        layout, reason, slots = recognise(
            path, session.metadata, shapes, stated_layout, settings.class_slots
        )
        check_settings_apply(path, layout, settings)
        if layout is yolo.YOLOV7_END_TO_END and stated_layout is None:
            check_is_no_classifier(path, session)
        ends = GraphEnds(path) if layout.name in maps.NAMES else None
        if ends and layout is maps.ANOMALIB:
            size_wh = size_wh or ends.resizes_to
        if size_wh is None and not layout.size_follows_image:
            cure = "Give the size that it was trained at: with --size, or as size in a recipe"
            raise FileError(path, "leaves its input size open", cure)
        _check_quantising(path, session)
        if layout is yolo.YOLOV7_END_TO_END and session.batch and not session.batch.is_one_list:
            cause = "has a fixed number of rows, for which the images of its batch compete"
            raise FileError(path, cause, BATCH_CURE)
        if slots.is_guess:
            message = (
                f"{path.name} has one class slot more than there are names. The last is taken as "
                f"background; if that is wrong, every name is shifted. {HOW_TO_STATE_SLOTS}."
            )
            warnings.warn(message, BoxwrightWarning, stacklevel=2)
        stated = settings.model_dump(include=set(INPUT_HANDLING), exclude_none=True)
        preparation = _preparation(path, session, layout, channels, stated)
        reader = None
        if ends and size_wh:
            model = MapModel(path, session, layout, ends)
            reader = model.reader(class_names, settings, preparation, size_wh)
            names_source = names_source if class_names else "default"
            class_names = list(reader.class_names)
        return cls(
            session,
            layout.name,
            reason,
            shapes,
            size_wh,
            preparation,
            tuple(stated),
            tuple(class_names),
            names_source,
            slots,
            built_in_cut(session.graph, session.metadata),
            _nms_exponent(path, session),
            reader,
            ends.resizes_to if ends else None,
            settings.background,
        )

    @property
    def layout(self) -> Layout:
        """The layout itself. Only its name is stored, so that a network can be pickled."""
        return LAYOUTS[self.layout_name]

    def input_size_for(self, image_shape: tuple[int, ...]) -> tuple[int, int]:
        """The input's width and height for an image of this shape."""
        return self.size_wh or input_size_for(image_shape)

    def outputs_for(self, planes: Array) -> dict[str, Array]:
        """Run the network on one prepared image, and give its outputs by name."""
        return self._by_name(self.session.run(planes))

    def outputs_for_each(self, images: Sequence[Array]) -> list[dict[str, Array]]:
        """Do the same for at most `images_per_run` prepared images."""
        return [self._by_name(outputs) for outputs in self.session.run_together(images)]

    def images_per_run(self) -> int:
        """Count the different images that go through at once. Only a fixed batch takes several."""
        if self.size_wh is None:
            return 1
        return self.session.images_per_run((1, self.preparation.channels, *self.size_wh[::-1]))

    def on_one_core(self) -> Self:
        """Give the same network with one thread, for runs side by side."""
        return replace(self, session=self.session.on_one_core())

    def _by_name(self, outputs: list[Array]) -> dict[str, Array]:
        return {
            name: output.astype(np.float32) if output.dtype == np.float16 else output
            for name, output in zip(self.session.output_names, outputs, strict=True)
        }


def _stated_layout(file: ModelFile, settings: DetectorSettings) -> str | None:
    if file.layout is None:
        return settings.layout
    layout = DetectorSettings.checked(layout=file.layout).layout
    if settings.layout not in (None, layout):
        raise InputError(
            f"--layout is {layout}, and the recipe has {settings.layout}. Leave one of them out"
        )
    return layout


def _class_names(file: ModelFile, origin: Origin, session: Session) -> tuple[list[str], str]:
    """The names, and where they are from."""
    if origin.names:
        is_file = isinstance(file.names, str | os.PathLike)
        return list(origin.names), str(file.names) if is_file else "the caller"
    if names := names_in(session.metadata):
        return names, "the model"
    beside = file_beside(origin.file, ".names", alone=False)
    return given_names(beside), beside.name if beside else "nowhere"


def _input_size(
    path: Path, session: Session, asked: tuple[int, int] | None
) -> tuple[int, int] | None:
    height, width = session.image_shape[2:]
    if width and height:
        if asked is not None and asked != (width, height):
            cause = f"has its input fixed at {width}x{height}, not {asked[0]}x{asked[1]}"
            raise FileError(path, cause, "Leave out --size. A recipe must be tuned for this model")
        return as_input_size((width, height))
    if asked is None and (stated := literal(session.metadata, "imgsz")):
        return as_input_size(stated, "the model's imgsz")[::-1]
    return asked


def _check_quantising(path: Path, session: Session) -> None:
    """Boxes of up to 640 in one byte come in steps of 2.5, and scores beside them all become 0."""
    step = session.graph.score_step
    if session.output_names[0] not in ("boxes", "pred_boxes", "dets", "logits", "labels"):
        step = max(step, session.graph.output_step)  # The first output holds the scores too.
    if step > COARSEST_SCORE_STEP:
        cause = (
            f"is quantised so that its scores, which run from 0 to 1, come in steps of {step:.3g}. "
            "It would miss defects"
        )
        raise FileError(path, cause, QUANTISING_CURE)


def _preparation(
    path: Path, session: Session, layout: Layout, channels: int, stated: dict[str, Any]
) -> Preparation:
    """What the user states comes first, then what the file says, and then the family's way."""
    resize: Any = session.metadata.get(RESIZE_KEY, layout.preparation.resize)
    if session.metadata.get("task") == "semantic":
        layout, resize = yolo.YOLOV8, yolo.YOLOV8.preparation.resize
    if resize not in get_args(Resize):
        raise FileError(path, "is from a later Boxwright", "Upgrade Boxwright")
    for key in ("mean", "deviation"):
        if channels == 1 and len(set(stated.get(key, ()))) > 1:
            raise FileError(path, "takes grey images", f"Give one number as the {key}")
    own = replace(layout.preparation, channels=channels, resize=resize)
    return replace(own, **stated)


def _nms_exponent(path: Path, session: Session) -> float | None:
    if NMS_EXPONENT_KEY not in session.metadata:
        return None
    exponent = literal(session.metadata, NMS_EXPONENT_KEY)
    if not isinstance(exponent, float) or not exponent > 0:
        raise FileError(path, f"has a damaged {NMS_EXPONENT_KEY}", "Export it again")
    return exponent

"""`load_model`: from a Darknet or ONNX file to a `Model`, if there is just one way to read it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from boxwright.arrays import Array, as_input_size
from boxwright.errors import FileError, InputError, NotFoundError
from boxwright.models.anomalib import AnomalyReader
from boxwright.models.box_reader import BoxReader
from boxwright.models.class_scores import LINEAR_LAYERS, LabelReader, ScoreReader
from boxwright.models.darknet_model import Names, file_beside, given_names
from boxwright.models.description import Recognition
from boxwright.models.detector import ModelFile
from boxwright.models.graph import (
    COARSEST_SCORE_STEP,
    NMS_EXPONENT_KEY,
    QUANTISING_CURE,
    RESIZE_KEY,
    Graph,
    GraphEnds,
    GraphFacts,
    literal,
    names_in,
)
from boxwright.models.layouts import maps, yolo
from boxwright.models.layouts.layout import Layout, Shapes
from boxwright.models.layouts.recognise import recognise
from boxwright.models.model import DEFAULT_CONFIDENCE, Confidence, Model, Reader
from boxwright.models.prepare import Preparation, Resize
from boxwright.models.session import BATCH_CURE, ModelContent, Origin, Session
from boxwright.models.settings import INPUT_HANDLING, MAP_READING, DetectorSettings
from boxwright.storage.files import StrPath

# A model whose size follows the image has its shapes checked at this size, which is quick.
_TRIAL_SIZE = (320, 320)
_MID_GREY = 128
_UNUSED_SETTINGS = {
    maps.ANOMALIB.name: ("iou", "class_slots", "activation", "background"),
    maps.SEGMENTATION.name: ("iou", "class_slots"),
    maps.CLASSIFIER.name: ("iou", "class_slots", "mask_level"),
}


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
    mean: float | Sequence[float] | None = None,
    deviation: float | Sequence[float] | None = None,
    channel_order: str | None = None,
    resize: str | None = None,
    antialias: bool | None = None,
    class_slots: str | None = None,
    activation: str | None = None,
    background: str | int | Sequence[str | int] | None = None,
    mask_level: float | None = None,
) -> Model:
    """Load a detector, to run on ONNX Runtime. Needs the `detect` extra.

    A file whose shapes do not fit its layout is refused. The arguments from `mean` on are for a
    model that differs from the rest of its family; None leaves each to the layout.

    Args:
        path: an `.onnx` file, or Darknet's `.cfg` or `.weights`, the other lying beside it.
        weights: the `.weights`, if they lie elsewhere or there are several.
        confidence: the least score kept: one number, or a dict by class name or id, with "*" for
            the other classes.
        iou: the NMS threshold. By default the family's own, and none for those that need no NMS.
        names: the class names or their file. By default the model's own, or a `.names` beside it.
        layout: how to read an ONNX file that does not say.
        size_wh: the input size, for a Darknet network or an ONNX file that leaves it open.
        bits: the depth of 16-bit frames, such as 12. Such frames are refused without it.
        provider: ONNX Runtime's execution provider, such as `cuda`, `tensorrt` or `openvino`, and
            any options: `tensorrt,device=1,half=true,cache=engines`. Other options go by the
            provider's own names. The CPU never stands in for it.
        threads: the cores to use, for one run or for tiles side by side. 0 means all of them.
        mean: subtracted from pixels that run from 0 to 1: one number, or one for each channel.
        deviation: what the pixels are then divided by. Use `1 / 255` for values up to 255.
        channel_order: `rgb` or `bgr`, as the network wants it. Images are still given as RGB.
        resize: `stretch`; `letterbox`, centred on grey 114; `darknet-letterbox`, centred on 0.5; or
            `corner-letterbox`, at the top left on grey 114.
        antialias: whether shrinking averages all pixels, as Pillow does, or samples as OpenCV does.
        class_slots: `all`, or `skip-first` or `skip-last` if that score column is not a class. A
            frame on which the skipped slot scores 0.5 or more is an error.
        activation: for a segmentation or a classifier: `softmax` or `sigmoid` if it gives logits,
            or `none` if it gives probabilities. It is not needed if the graph ends in a softmax,
            a sigmoid, an argmax or a single logit.
        background: their class or classes that mean a good part, by name or number, or `none`. It
            is not needed if the classes are independent, or one is called `background`, `bg`, `ok`,
            `good` or `normal`. The background takes no class id.
        mask_level: the score at which the regions of a map are outlined; by default 0.5.

    Returns:
        The model. Call it with an RGB or grey image to get `Detections` in that image's pixels, and
            pass `bgr=True` with OpenCV's frames. It also has `class_names`, `size_wh` and `sha256`.

    Notes:
        **Layouts.** A layout is recognised from metadata and output names, and must then fit the
        shapes. Unless the list says otherwise, the input is RGB from 0 to 1, and no NMS follows the
        model.

        - `yolov5` and `yolov8`: letterboxed, with NMS at 0.45 and 0.7.
        - `yolov8-obb`: like `yolov8`, but `iou` is a threshold on ProbIoU, as in Ultralytics.
        - `end-to-end`, `end-to-end-obb` and `yolov7-end-to-end`: letterboxed.
        - `yolox`: corner letterbox, BGR from 0 to 255, NMS at 0.45. Its boxes may be undecoded.
        - `hank-darknet`: stretched, NMS at 0.45.
        - `ultralytics-rtdetr`: stretched.
        - `rt-detr` and `d-fine`: stretched with antialiasing.
        - `detr`, `deformable-detr` and `rf-detr`: the same, with ImageNet's mean and deviation. If
          one of the first two leaves its size open, the shorter side becomes 800 and the longer at
          most 1333.
        - `anomalib`, `segmentation` and `classifier`: the whole frame is stretched. Ultralytics'
          segmentation is letterboxed.

        **Refused at load:** a layout that contradicts the exporter's metadata; a quantised model
        whose scores come in steps over 0.05; and for maps and classifiers a crop in the graph, a
        map that covers only part of the input, channels last, or a `mean` for a graph that
        subtracts one itself. An anomalib export is also refused if its scores are raw (anomalib 0.x
        and 1.x, or no post-processor), or if its `image_sensitivity` is over 0.5.

        **Darknet.** The network is translated to ONNX at load. Its layers may be `convolutional`,
        `maxpool`, `route`, `shortcut` between equal shapes, `upsample`, `dropout` and `yolo`. Its
        activations may be `linear`, `leaky`, `relu`, `logistic`, `swish` and `mish`. Other layers,
        `dilation`, `antialiasing` and weights of the wrong length are refused. The cfg's letterbox
        and `nms_kind` (`greedynms`, `diounms`) are followed. Darknet trains ReLU for an activation
        that has capitals or a comment after it, so ReLU is run then, with a warning.

        **Fixed batches.** A file may fix its batch size at up to 32. A single image is copied into
        every slot, and the frame is an error if the copies give different results. Tiles and the
        frames of `detect` share a batch only if a trial shows that an image gives the same outputs
        in every slot and beside any others.

        **Files.** A model's files may hold 2 GB in all. ONNX Runtime's telemetry is switched off
        unless `ORT_DISABLE_TELEMETRY` is set. If your program imports `onnxruntime` before it loads
        a model, set that variable to 1 first.

    Examples:
        >>> model = bw.load_model("plates.onnx", confidence=0.5)
        >>> model(bw.read_image("bad.jpg")).data["class_name"].tolist()
        ['pit']
        >>> len(model(bw.read_image("good.jpg")))
        0
    """
    if not (iou is None or 0 <= iou <= 1) or not (bits is None or 1 <= bits <= 16):
        raise InputError("iou must be from 0 to 1, and bits from 1 to 16")
    settings = DetectorSettings.checked(
        size=None if size_wh is None else as_input_size(size_wh),
        iou=None if iou is None else float(iou),
        bits=None if bits is None else int(bits),
        mean=mean,
        deviation=deviation,
        channel_order=channel_order,
        resize=resize,
        antialias=antialias,
        class_slots=class_slots,
        activation=activation,
        background=background,
        mask_level=None if mask_level is None else float(mask_level),
    )
    file = ModelFile(path, weights, names, layout, provider, threads)
    model = open_model(file, settings, confidence)
    model.warn_if_under_cut()
    return model


def open_model(file: ModelFile, settings: DetectorSettings, confidence: Confidence) -> Model:
    """Load a model to run as the settings say, and to keep the scores of `confidence` and more."""
    path = Path(file.path)
    settings = settings.model_copy(update={"layout": _stated_layout(file, settings)})
    content = ModelContent(_origin_of(file, settings))
    session = Session(content, file.threads)
    names, names_source = _class_names(file, content.origin, session)
    channels = session.image_shape[1] or (1 if session.metadata.get("channels") == "1" else 3)
    size_wh = _input_size(path, session, content.origin.size_wh)
    width, height = size_wh or _TRIAL_SIZE
    outputs = session.output_shapes((1, channels, height, width))
    shapes = Shapes(outputs, (width, height), len(names) or None)
    layout, reason, slots = recognise(
        path, session.metadata, shapes, settings.layout, settings.class_slots
    )
    _check_settings_apply(path, layout, settings)
    if layout is yolo.YOLOV7_END_TO_END:
        _check_is_yolov7(path, session, content.graph, settings)
    ends = GraphEnds(content.graph) if layout.name in maps.NAMES else None
    if ends and layout is maps.ANOMALIB:
        size_wh = size_wh or ends.resizes_to
    if size_wh is None and not layout.size_follows_image:
        cure = "Give the size that it was trained at: as `size_wh`, or as size in a recipe"
        raise FileError(path, "leaves its input size open", cure)
    facts = content.graph_facts()
    _check_quantising(path, session, facts)
    stated = settings.model_dump(include=set(INPUT_HANDLING), exclude_none=True)
    preparation = _preparation(path, session, layout, channels, stated)

    recognition = Recognition(reason, shapes, names_source, names if file.names else None)
    reader: Reader
    if ends and size_wh:
        grey, _ = preparation.apply(np.full((1, 1), _MID_GREY, np.uint8), size_wh)
        reader = _map_reader(path, session, layout, ends, names, settings, grey)
        recognition = recognition._replace(
            names_source=names_source if names else "default",
            inner_size_wh=ends.resizes_to,
            blind_edge=_blind_edge(session, content.graph, grey.shape),
        )
        names, built_in_cut = list(reader.class_names), None
    else:
        reader = BoxReader(
            layout.name, slots, session.metadata, facts, _nms_exponent(path, session)
        )
        built_in_cut = facts.built_in_cut(session.metadata)
    return Model(
        path.name,
        layout.name,
        names,
        size_wh,
        session.sha256,
        built_in_cut,
        settings=settings,
        confidence=confidence,
        iou=layout.iou if settings.iou is None else settings.iou,
        bits=settings.bits,
        every_class=bool(settings.every_class),
        session=session,
        preparation=preparation,
        reader=reader,
        recognition=recognition,
    )


def _origin_of(file: ModelFile, settings: DetectorSettings) -> Origin:
    if file.inside is None and not Path(file.path).is_file():
        raise NotFoundError(f"{file.path}: no such file")
    return Origin(
        Path(file.path).absolute(),
        Path(file.weights).absolute() if file.weights else None,
        None if file.names is None else tuple(given_names(file.names)),
        None if settings.size is None else as_input_size(settings.size),
        file.provider,
        file.inside,
    )


def _stated_layout(file: ModelFile, settings: DetectorSettings) -> str | None:
    if file.layout is None:
        return settings.layout
    layout = DetectorSettings.checked(layout=file.layout).layout
    if settings.layout not in (None, layout):
        raise InputError(
            f"`layout` is {layout}, and the recipe has {settings.layout}. Leave one of them out"
        )
    return layout


def _class_names(file: ModelFile, origin: Origin, session: Session) -> tuple[list[str], str]:
    """The names, and where they are from."""
    if origin.names:
        is_file = isinstance(file.names, str | os.PathLike)
        return list(origin.names), str(file.names) if is_file else "the caller"
    if names := names_in(session.metadata):
        return names, "the model"
    beside = None if origin.inside else file_beside(origin.file, ".names", alone=False)
    return given_names(beside), beside.name if beside else "nowhere"


def _input_size(
    path: Path, session: Session, asked: tuple[int, int] | None
) -> tuple[int, int] | None:
    height, width = session.image_shape[2:]
    if width and height:
        if asked is not None and asked != (width, height):
            cause = f"has its input fixed at {width}x{height}, not {asked[0]}x{asked[1]}"
            raise FileError(
                path, cause, "Leave out `size_wh`. A recipe must be tuned for this model"
            )
        return as_input_size((width, height))
    if asked is None and (stated := literal(session.metadata, "imgsz")):
        return as_input_size(stated, "the model's imgsz")[::-1]
    return asked


def _check_quantising(path: Path, session: Session, graph: GraphFacts) -> None:
    """Boxes of up to 640 in one byte come in steps of 2.5, and scores beside them all become 0."""
    step = graph.score_step
    if session.output_names[0] not in ("boxes", "pred_boxes", "dets", "logits", "labels"):
        step = max(step, graph.output_step)  # The first output holds the scores too.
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


def _check_settings_apply(file: Path, layout: Layout, settings: DetectorSettings) -> None:
    """Raise for a setting that would do nothing, since whoever stated it relies on it."""
    for key in _UNUSED_SETTINGS.get(layout.name, MAP_READING):
        if getattr(settings, key) is not None:
            cure = f"Leave out `{key}`"
            if key == "class_slots" and layout is not maps.ANOMALIB:
                cure += ", and state `background`"
            raise FileError(file, f"has the layout {layout.name}, which takes no {key}", cure)


def _check_is_yolov7(
    file: Path, session: Session, graph: Graph, settings: DetectorSettings
) -> None:
    """The scores of seven classes have the shape of one of YOLOv7's rows, and would pass parts."""
    last_step = GraphEnds(graph).last_step(session.output_names[0])
    is_scores = last_step in LINEAR_LAYERS | {"Softmax", "LogSoftmax", "Sigmoid"}
    if is_scores and settings.layout is None:
        cause = "does not say how its output is laid out"
        raise FileError(file, cause, "Name that with `layout`: classifier")
    if session.batch and not session.batch.is_one_list:
        cause = "has a fixed number of rows, for which the images of its batch compete"
        raise FileError(file, cause, BATCH_CURE)


def _map_reader(
    file: Path,
    session: Session,
    layout: Layout,
    ends: GraphEnds,
    names: Sequence[str],
    settings: DetectorSettings,
    grey: Array,
) -> AnomalyReader | ScoreReader | LabelReader:
    """Settle how maps or scores are read, or raise and name the setting that is missing."""
    if ends.crops:
        cause = "crops its input, so a defect near the frame's edge would never be seen"
        cure = "Fit and export it without the centre crop, or with one as large as the image"
        raise FileError(file, cause, cure)
    if layout is maps.ANOMALIB:
        return AnomalyReader.for_model(file, ends, session.output_names, names, settings)
    _check_input_is_stated(file, session, ends, settings)
    trial = session.run(grey)[0]
    last_step = ends.last_step(session.output_names[0])
    is_classifier = layout is maps.CLASSIFIER
    if trial.dtype.kind == "f" and last_step != "ArgMax":
        return ScoreReader.for_model(file, last_step, trial, names, settings, is_classifier)
    if is_classifier or trial.size != trial.shape[-2] * trial.shape[-1]:
        cure = "Export it with its scores as floats"
        raise FileError(file, "gives whole numbers, and no scores", cure)
    return LabelReader.for_model(file, names, settings)


def _check_input_is_stated(
    file: Path, session: Session, ends: GraphEnds, settings: DetectorSettings
) -> None:
    """These families have no usual way, and a network that is fed wrongly finds little."""
    is_ultralytics = session.metadata.get("task") in maps.BY_TASK
    if not is_ultralytics and None in (settings.mean, settings.deviation):
        cure = (
            "State `mean` and `deviation` as in training: ImageNet's are 0.485,0.456,0.406 and "
            "0.229,0.224,0.225, and pixels from 0 to 1 need `mean=0` `deviation=1`"
        )
        raise FileError(file, "does not say how its input is normalised", cure)
    if ends.subtracts_mean and any(settings.mean or ()):
        cause = "normalises its input by itself, and that must not be done twice"
        raise FileError(file, cause, "State `mean=0` `deviation=1`")


def _blind_edge(
    session: Session, graph: Graph, input_shape: tuple[int, ...]
) -> tuple[float, float] | None:
    """Find the share of a map, at each edge, that is only padding. EfficientAd's has four cells."""
    edge = np.zeros(2)
    for names in GraphEnds(graph).paddings_of(session.output_names):
        before, after = (
            np.array(s[:-3:-1]) for s in session.inner_shapes(graph, names, input_shape)
        )
        if len(after) == 2:
            edge = np.maximum(edge, (after - before) / 2 / after)
    return (float(edge[0]), float(edge[1])) if edge.any() else None

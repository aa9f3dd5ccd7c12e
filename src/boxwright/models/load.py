"""`load_model`: from a Darknet or ONNX file to a `Model`."""

from collections.abc import Sequence

from boxwright.arrays import as_input_size
from boxwright.errors import InputError
from boxwright.models.darknet_model import Names
from boxwright.models.model import DEFAULT_CONFIDENCE, Confidence, Model
from boxwright.models.network import ModelFile, Network
from boxwright.models.settings import DetectorSettings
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
    """A detector on ONNX Runtime. Needs the `detect` extra.

    A file whose shapes do not fit its layout is refused. The arguments from `mean` on are for a
    model that differs from the rest of its family; None leaves each to the layout.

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
        threads: the cores to use, for one run or for tiles side by side. 0 means all of them.
        mean: subtracted from pixels that run from 0 to 1: one number, or one for each channel.
        deviation: what the pixels are then divided by. Use `1 / 255` for values up to 255.
        channel_order: `rgb` or `bgr`, as the network wants it. Images are still given as RGB.
        resize: `stretch`, `letterbox`, `darknet-letterbox` or `corner-letterbox`.
        antialias: whether shrinking averages all pixels, as Pillow does, or samples as OpenCV does.
        class_slots: `all`, or `skip-first` or `skip-last` if that slot is not a class.
        activation: for a segmentation or a classifier: `softmax` or `sigmoid` if it gives logits,
            or `none` if it gives probabilities.
        background: their class or classes that mean a good part, by name or number, or `none`.
        mask_level: the score at which the regions of a map are outlined; by default 0.5.

    Returns:
        The model. Call it with an RGB or grey image to get `Detections` in that image's pixels, and
            pass `bgr=True` with OpenCV's frames. It also has `class_names`, `size_wh` and `sha256`.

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
    return open_model(file, settings, confidence)


def open_model(file: ModelFile, settings: DetectorSettings, confidence: Confidence) -> Model:
    """Load a model with those of the settings that concern a single run of its network."""
    network = Network.open(file, settings)
    return Model(
        network.layout.name,
        list(network.class_names),
        network.size_wh,
        network.session.sha256,
        confidence,
        network.layout.iou if settings.iou is None else settings.iou,
        settings.bits,
        network,
        bool(settings.every_class),
    )

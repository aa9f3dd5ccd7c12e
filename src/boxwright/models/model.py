"""`Model`: an image in, `Detections` out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from boxwright.arrays import Array
from boxwright.boxes.suppress import nms_keep
from boxwright.detections.container import Detections
from boxwright.errors import InputError, did_you_mean
from boxwright.media.images import checked_image
from boxwright.models.decode import Raw
from boxwright.models.layouts import LAYOUTS
from boxwright.models.prepare import Placement, Preparation
from boxwright.models.segment import masks_from_prototypes
from boxwright.models.session import Session

DEFAULT_CONFIDENCE = 0.25
# One threshold, or one per class name or id; the key "*" stands for the classes not named.
Confidence: TypeAlias = float | Mapping[Any, float]

# DETR's processors bring the shorter side to this, and the longer side to at most that.
_DETR_SIDES = 800, 1333


@dataclass
class Model:
    """A detector, made by `load_model`. `confidence` and `iou` may be set at any time.

    Attributes:
        layout: the family that its output is read as.
        class_names: by id; empty if the model has none.
        size_wh: its input size; None if that follows the image.
        sha256: of its file, or for Darknet of its cfg and weights together.
        confidence: boxes that score this or more are kept.
        iou: the NMS threshold, per class; None for no NMS.
        bits: the depth of 16-bit frames. If None, each frame's brightest pixel decides.
        every_class: a box reports each class that scores enough, not only its best. Thresholds
            per class imply this, so that one class cannot hide another.
    """

    layout: str
    class_names: list[str]
    size_wh: tuple[int, int] | None
    sha256: str
    confidence: Confidence
    iou: float | None
    bits: int | None
    _session: Session = field(repr=False)
    _preparation: Preparation = field(repr=False)
    every_class: bool = False

    def __post_init__(self) -> None:
        self._thresholds(self.confidence)

    def __call__(
        self,
        image: Array,
        *,
        confidence: Confidence | None = None,
        iou: float | None = None,
        bgr: bool = False,
    ) -> Detections:
        """The detections, best first, in the pixels of `image`: RGB or grey, 8 or 16 bits."""
        size_wh = self.size_wh or _detr_size(checked_image(image).shape)
        planes, placement = self._preparation.apply(image, size_wh, bgr=bgr, bits=self.bits)
        return self._detections(self._session.run(planes), placement, confidence, iou)

    @property
    def reports_every_class(self) -> bool:
        """Whether `every_class` is set, or is implied by thresholds per class."""
        return self.every_class or bool(self._thresholds(self.confidence)[1])

    def _detections(
        self,
        outputs: list[Array],
        placement: Placement,
        confidence: Confidence | None,
        iou: float | None,
    ) -> Detections:
        default, by_class = self._thresholds(self.confidence if confidence is None else confidence)
        arrays = [
            out[0].astype(np.float32) if out.dtype == np.float16 else out[0] for out in outputs
        ]
        least = min([default, *by_class.values()])
        raw = Raw(
            dict(zip(self._session.output_shapes, arrays, strict=True)),
            placement.input_wh,
            least,
            len(self.class_names) or None,
            self.every_class or bool(by_class),
        )
        found = LAYOUTS[self.layout].decode(raw)
        if np.isnan(found.xyxy).any():
            raise InputError("the model gave boxes that are NaN")
        xyxy = placement.to_image(found.xyxy)
        scores = found.scores.astype(float)
        class_id = found.class_id

        keep = (xyxy[:, 2] > xyxy[:, 0]) & (xyxy[:, 3] > xyxy[:, 1])  # Not those in the padding.
        if (iou := self.iou if iou is None else iou) is not None:
            keep &= nms_keep(xyxy, scores, class_id, iou)
        rows = keep.nonzero()[0]
        if by_class:
            rows = rows[scores[rows] >= [by_class.get(i, default) for i in class_id[rows].tolist()]]
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        known = len(self.class_names)
        names = [
            self.class_names[i] if 0 <= i < known else f"class_{i}" for i in class_id[rows].tolist()
        ]
        masks = None
        if found.coefficients is not None:
            masks = masks_from_prototypes(
                found.coefficients[rows], arrays[1], xyxy[rows], placement
            )
        return Detections(
            xyxy[rows],
            class_id[rows],
            scores[rows],
            data={"class_name": np.array(names, str)},
            mask=masks,
        )

    def _thresholds(self, confidence: Confidence) -> tuple[float, dict[int, float]]:
        """The usual threshold, and those of single classes by id."""
        given = dict(confidence) if isinstance(confidence, Mapping) else {"*": confidence}
        for value in given.values():
            if not 0 <= value <= 1:
                raise InputError(f"confidence must be from 0 to 1, such as 0.5, not {value:g}")
        default = given.pop("*", DEFAULT_CONFIDENCE)
        return default, {self._class_id(key): value for key, value in given.items()}

    def _class_id(self, key: Any) -> int:
        if key in self.class_names:
            return self.class_names.index(key)
        number = str(key).removeprefix("class_")
        if number.isdecimal() and (not self.class_names or int(number) < len(self.class_names)):
            return int(number)
        raise InputError(
            f"the model has no class {key!r}. {did_you_mean(str(key), self.class_names)}"
        )


def _detr_size(image_shape: tuple[int, ...]) -> tuple[int, int]:
    height, width = image_shape[:2]
    scale = min(_DETR_SIDES[0] / min(height, width), _DETR_SIDES[1] / max(height, width))
    return max(round(width * scale), 1), max(round(height * scale), 1)

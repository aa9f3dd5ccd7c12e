"""`Model`: an image in, `Detections` out."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from boxwright.arrays import Array
from boxwright.detections.adapters.maps import region_columns
from boxwright.detections.container import Detections
from boxwright.errors import InputError, did_you_mean
from boxwright.masks.regions import Regions
from boxwright.media.images import checked_image
from boxwright.models.built_in_cut import warn_if_under_cut
from boxwright.models.candidates import Suppression, boxes_in_image
from boxwright.models.description import ModelDescription, describe, tried_on
from boxwright.models.layouts.raw import Raw
from boxwright.models.maps.tiles import join_regions
from boxwright.models.network import Network
from boxwright.models.prepare import Placement
from boxwright.models.seams import join_tiles
from boxwright.models.segment import masks_from_prototypes
from boxwright.models.settings import INPUT_HANDLING, MAP_READING, DetectorSettings
from boxwright.models.side_by_side import run_on_each
from boxwright.models.tiling import cut_into, tiles_over

DEFAULT_CONFIDENCE = 0.25
# One threshold, or one per class name or id; the key "*" stands for the classes not named.
Confidence: TypeAlias = float | Mapping[Any, float]


@dataclass
class Model:
    """A detector, made by `load_model`. `confidence` and `iou` may be set at any time.

    A call changes nothing in it, so several threads may share one model.

    Attributes:
        layout: the family that its output is read as.
        class_names: by id; empty if the model has none.
        size_wh: its input size; None if that follows the image.
        sha256: of all its files together, such as Darknet's cfg and weights.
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
    _network: Network = field(repr=False)
    every_class: bool = False
    _loaded_at: float = field(init=False, repr=False)

    def __post_init__(self) -> None:
        default, by_class = self._thresholds(self.confidence)
        self._loaded_at = min([default, *by_class.values()])
        warn_if_under_cut(self._loaded_at, self.built_in_cut)

    def __call__(
        self,
        image: Array,
        *,
        confidence: Confidence | None = None,
        iou: float | None = None,
        bgr: bool = False,
    ) -> Detections:
        """The detections, best first, in the pixels of `image`: RGB or grey, 8 or 16 bits."""
        confidence = self.confidence if confidence is None else confidence
        planes, placement = self._prepared(image, bgr)
        outputs = self._network.outputs_for(planes)
        return self._read(outputs, placement, confidence, self.iou if iou is None else iou)

    @property
    def built_in_cut(self) -> float | None:
        """The score under which the model drops boxes inside its graph, if it does."""
        return self._network.built_in_cut

    @property
    def reports_every_class(self) -> bool:
        """Whether `every_class` is set, or is implied by thresholds per class or by the layout."""
        if self._network.map_reader is not None:
            return True
        return self.every_class or bool(self._thresholds(self.confidence)[1])

    def describe(self, image: Array | None = None) -> ModelDescription:
        """Say what was recognised and why, and time the model, as `boxwright model` does.

        With an image, the description also has its detections, and a warning if it is shrunk so
        far that thin defects can be lost. Print the result, or take its `as_json()`.
        """
        description = describe(self, self._network)
        return description if image is None else tried_on(description, image, self)

    def _prepared(self, image: Array, bgr: bool) -> tuple[Array, Placement]:
        network = self._network
        size_wh = self.size_wh or network.input_size_for(checked_image(image).shape)
        return network.preparation.apply(image, size_wh, bgr=bgr, bits=self.bits)

    def _read(
        self,
        outputs: dict[str, Array],
        placement: Placement,
        confidence: Confidence,
        iou: float | None,
    ) -> Detections:
        if self._network.map_reader is None:
            return self._detections(outputs, placement, confidence, iou)
        found = self._regions(outputs, placement, confidence)
        return self._region_detections(found, confidence, placement.image_wh[::-1])

    def _regions(
        self, outputs: dict[str, Array], placement: Placement, confidence: Confidence
    ) -> Regions:
        assert self._network.map_reader is not None
        default, by_class = self._thresholds(confidence)
        least = min([default, *by_class.values()])
        return self._network.map_reader.read(outputs, placement, least)

    def _region_detections(
        self, found: Regions, confidence: Confidence, image_shape: tuple[int, ...]
    ) -> Detections:
        default, by_class = self._thresholds(confidence)
        thresholds = [by_class.get(i, default) for i in found.class_id.tolist()]
        found = found.best_first(np.array(thresholds))
        columns = region_columns(found, (image_shape[0], image_shape[1]), None)
        columns["data"] = {"class_name": self._names_of(found.class_id)}
        return Detections(**columns)

    def _names_of(self, class_id: Array) -> Array:
        known = len(self.class_names)
        names = [self.class_names[i] if i < known else f"class_{i}" for i in class_id.tolist()]
        return np.array(names, str)

    def _detections(
        self,
        outputs: dict[str, Array],
        placement: Placement,
        confidence: Confidence,
        iou: float | None,
    ) -> Detections:
        network = self._network
        default, by_class = self._thresholds(confidence)
        least = min([default, *by_class.values()])
        if least != self._loaded_at:
            warn_if_under_cut(least, self.built_in_cut)
        raw = Raw(
            outputs,
            placement.input_wh,
            least,
            self.every_class or bool(by_class),
            network.slots,
            network.session.metadata,
            network.session.graph,
        )
        assert network.layout.read is not None
        found = network.layout.read(raw)
        rows, xyxy = boxes_in_image(found, placement, Suppression(iou, network.nms_exponent))
        if by_class:
            thresholds = [by_class.get(i, default) for i in found.class_id[rows].tolist()]
            counts = found.scores[rows] >= np.array(thresholds)
            rows, xyxy = rows[counts], xyxy[counts]
        masks = None
        if found.masks is not None:
            coefficients, prototypes = found.masks
            masks = masks_from_prototypes(coefficients[rows], prototypes, xyxy, placement)
        corners = None
        if found.corners is not None:
            corners = placement.to_image(found.corners[rows].reshape(-1, 4)).reshape(-1, 4, 2)
        class_id = found.class_id[rows]
        return Detections(
            xyxy,
            class_id,
            found.scores[rows].astype(float),
            data={"class_name": self._names_of(class_id)},
            mask=masks,
            corners=corners,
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


def detect_each(model: Model, images: Sequence[Array], bgr: bool = False) -> Iterator[Detections]:
    """Give what calling the model on each image would, with several of them in flight."""
    read = partial(model._read, confidence=model.confidence, iou=model.iou)
    return run_on_each(model._network, images, partial(model._prepared, bgr=bgr), read)


def run_on_tiles(
    model: Model, image: Array, tile_wh: tuple[int, int], overlap: int | tuple[int, int], bgr: bool
) -> Detections:
    """Run a model on tiles, and join its boxes or its regions across the seams."""
    tiles = tiles_over(image, tile_wh, overlap)
    views = cut_into(image, tiles)
    if model._network.map_reader is None:
        return join_tiles(detect_each(model, views, bgr), tiles, tile_wh)
    read = partial(model._regions, confidence=model.confidence)
    parts = run_on_each(model._network, views, partial(model._prepared, bgr=bgr), read)
    return model._region_detections(join_regions(parts, tiles), model.confidence, image.shape)


def network_of(model: Model) -> Network:
    """The opened file behind a model."""
    return model._network


def on_one_core(model: Model) -> Model:
    """Give a copy of the model whose calls use one core each, to be made side by side."""
    copied = copy(model)
    copied._network = model._network.on_one_core()
    return copied


def mask_level_of(model: Model) -> float | None:
    """The score at which a model's regions are outlined, if it gives a map of scores."""
    reader = model._network.map_reader
    return None if reader is None else reader.as_json()["mask_level"]


def check_loaded_as(model: Model, settings: DetectorSettings) -> None:
    """Raise if the settings state a way of reading that this model was not loaded with."""
    network = model._network
    in_effect = {key: getattr(network.preparation, key) for key in INPUT_HANDLING}
    in_effect |= {"layout": model.layout, "class_slots": network.slots.rule}
    in_effect |= dict.fromkeys(MAP_READING)
    if network.map_reader is not None:
        in_effect |= network.map_reader.as_json()
        if settings.background == network.stated_background:
            del in_effect["background"]  # It may have been stated by its number.
        else:
            in_effect["background"] = tuple(sorted(in_effect["background"] or ()))
    for key, value in in_effect.items():
        stated = getattr(settings, key)
        if stated not in (None, value):
            raise InputError(
                f"the model was loaded with {key} {value}, and the recipe has {stated}. "
                "Pass its file, or load it with recipe.load_model"
            )

"""Choosing the reader for a model of maps or scores, and refusing one that could be misread."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boxwright.errors import BoxwrightWarning, FileError
from boxwright.models.layouts import maps
from boxwright.models.layouts.layout import Layout
from boxwright.models.maps.activation import LINEAR_LAYERS
from boxwright.models.maps.anomalib import AnomalyReader
from boxwright.models.maps.classes import LabelReader, ScoreReader
from boxwright.models.maps.graph_ends import GraphEnds
from boxwright.models.maps.reader import MapReader
from boxwright.models.prepare import Preparation
from boxwright.models.session import Session
from boxwright.models.settings import MAP_READING, DetectorSettings

_UNUSED_SETTINGS = {
    maps.ANOMALIB.name: ("iou", "class_slots", "activation", "background"),
    maps.SEGMENTATION.name: ("iou", "class_slots"),
    maps.CLASSIFIER.name: ("iou", "class_slots", "mask_level"),
}
_MID_GREY = 128


class MapModel(NamedTuple):
    """A model file whose layout is one of maps or scores."""

    file: Path
    session: Session
    layout: Layout
    ends: GraphEnds

    def reader(
        self,
        names: Sequence[str],
        settings: DetectorSettings,
        preparation: Preparation,
        size_wh: tuple[int, int],
    ) -> MapReader:
        """Settle how its outputs are read, or raise and name the setting that is missing."""
        file, session, layout, ends = self
        if ends.crops:
            cause = "crops its input, so a defect near the frame's edge would never be seen"
            cure = "Fit and export it without the centre crop, or with one as large as the image"
            raise FileError(file, cause, cure)
        if layout is maps.ANOMALIB:
            return AnomalyReader.for_model(file, ends, session.output_names, names, settings)
        self._check_input_is_stated(settings)
        planes, _ = preparation.apply(np.full((1, 1), _MID_GREY, np.uint8), size_wh)
        trial = session.run(planes)[0]
        last_step = ends.last_step(session.output_names[0])
        is_classifier = layout is maps.CLASSIFIER
        if trial.dtype.kind == "f" and last_step != "ArgMax":
            return ScoreReader.for_model(file, last_step, trial, names, settings, is_classifier)
        if is_classifier or trial.size != trial.shape[-2] * trial.shape[-1]:
            cure = "Export it with its scores as floats"
            raise FileError(file, "gives whole numbers, and no scores", cure)
        return LabelReader.for_model(file, names, settings)

    def _check_input_is_stated(self, settings: DetectorSettings) -> None:
        """These families have no usual way, and a network that is fed wrongly finds little."""
        is_ultralytics = self.session.metadata.get("task") in maps.BY_TASK
        if not is_ultralytics and None in (settings.mean, settings.deviation):
            cure = (
                "State mean and deviation as in training: for ImageNet's, --mean 0.485,0.456,0.406 "
                "--deviation 0.229,0.224,0.225, or for pixels from 0 to 1, --mean 0 --deviation 1"
            )
            raise FileError(self.file, "does not say how its input is normalised", cure)
        if self.ends.subtracts_mean and any(settings.mean or ()):
            message = (
                f"{self.file.name} seems to normalise its input by itself. If so, it must not be "
                "done twice: state --mean 0 --deviation 1."
            )
            warnings.warn(message, BoxwrightWarning, stacklevel=2)


def check_settings_apply(file: Path, layout: Layout, settings: DetectorSettings) -> None:
    """Raise for a setting that would do nothing, since whoever stated it relies on it."""
    for key in _UNUSED_SETTINGS.get(layout.name, MAP_READING):
        if getattr(settings, key) is not None:
            cure = f"Leave out --{key.replace('_', '-')}"
            if key == "class_slots" and layout is not maps.ANOMALIB:
                cure += ", and state --background"
            raise FileError(file, f"has the layout {layout.name}, which takes no {key}", cure)


def check_is_no_classifier(file: Path, session: Session) -> None:
    """The scores of seven classes have the shape of one of YOLOv7's rows, and would pass parts."""
    last_step = GraphEnds(file).last_step(session.output_names[0])
    if last_step in LINEAR_LAYERS | {"Softmax", "LogSoftmax", "Sigmoid"}:
        cause = "does not say how its output is laid out"
        raise FileError(file, cause, "Name that with --layout: classifier")

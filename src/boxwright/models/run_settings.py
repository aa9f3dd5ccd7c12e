"""`RunSettings`: which model made some detections and how, and so what it cannot have seen."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from boxwright.detections.container import Detections
from boxwright.errors import FileError, InputError
from boxwright.models.layouts import LAYOUTS
from boxwright.models.layouts.detr import input_size_for
from boxwright.models.settings import DetectorSettings
from boxwright.storage.run_records import SETTINGS_NAME, SETTINGS_VERSION, read_run_json
from boxwright.storage.tables import SettingError

# Bilinear sampling reads two neighbouring pixels for each that it makes, and skips the others.
MOST_SAMPLED_SHRINK = 2
# Antialiasing loses no pixel, but past this a line of one pixel keeps under a quarter's contrast.
MOST_SMOOTH_SHRINK = 4

_Share = Annotated[float, Field(ge=0, le=1)]
_Side = Annotated[int, Field(gt=0)]


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """The model and the settings that made some detections.

    It is what `run.json` holds, and what a model's detections carry as `made_by`.

    Attributes:
        source: what `detect` was run on. It is empty for calls in Python.
        video_bytes: the size of that source, if it is a video.
        video_sha256: tells apart two videos of one size, as uncompressed ones of one length are.
        model_sha256: the hash of the model's files.
        class_names: the model's, by id.
        confidence: the least score that was kept for each class, and under "*" for the rest.
        detector: the settings, with the model's own size, NMS threshold and layout filled in.
        built_in_cut: the score under which the model itself may have dropped boxes: by a cut in its
            graph, or because its table of boxes was full.
        layout_stated: the user named the layout, so a recipe has to name it too.
        stated_names: the class names that the user gave, which a recipe has to give too.
        inner_size: the size to which the graph itself brings its input, if it does.
        blind_edge: the share of the input's width and height, at each edge, for which the model
            gives no scores of its own.

    Examples:
        >>> found = bw.load_model("plates.onnx", confidence=0.1)(bw.read_image("good.jpg"))
        >>> found.made_by.confidence
        {'*': 0.1}
    """

    source: str = ""
    video_bytes: int | None = None
    video_sha256: str | None = None
    model_sha256: str
    class_names: list[str]
    confidence: dict[str, _Share]
    detector: DetectorSettings
    built_in_cut: _Share | None = None
    layout_stated: bool = False
    stated_names: list[str] | None = None
    inner_size: tuple[_Side, _Side] | None = None
    blind_edge: tuple[_Share, _Share] | None = None

    @classmethod
    def beside(cls, predictions: Path) -> Self | None:
        """Read the settings of the run that wrote these predictions, if they are on file."""
        stored = read_run_json(predictions)
        if not stored:
            return None
        given = {key: stored[key] for key in DetectorSettings.model_fields if key in stored}
        try:
            detector = DetectorSettings.checked(**given)
            return TypeAdapter(cls).validate_python(stored | {"detector": detector})
        except SettingError as error:
            damage = str(error)
        except ValidationError as error:
            first = error.errors()[0]
            damage = f"{first['loc'][0]}: {first['msg']}"
        cause = f"has a damaged {SETTINGS_NAME} ({damage})"
        raise FileError(predictions, cause, "Run `boxwright detect` again")

    @classmethod
    def of_predictions(cls, predictions: Iterable[Detections | None]) -> Self | None:
        """Find what made these detections. It is None unless all are as a model gave them."""
        runs = [found.made_by for found in predictions if found is not None]
        known = [run for run in runs if run is not None]
        if known and not cls.are_alike(known):
            raise InputError(
                "the predictions come from several models, or from one under several settings. "
                "Make them all in the way that the line will run"
            )
        return cls.shared_by(known) if known and len(known) == len(runs) else None

    @classmethod
    def are_alike(cls, runs: Sequence[Self]) -> bool:
        """Whether they differ in nothing but how full a table of boxes was."""
        first = vars(runs[0]) | {"built_in_cut": None}
        return all(vars(run) | {"built_in_cut": None} == first for run in runs[1:])

    @classmethod
    def shared_by(cls, runs: Sequence[Self]) -> Self:
        """Choose what holds for all of several that are alike: the one with the highest cut."""
        return max(runs, key=lambda run: run.built_in_cut or 0)

    def as_json(self) -> dict[str, Any]:
        """Give the content of `run.json`.

        Keys:
            - `version`: 1.
            - Each attribute but `detector`, under its own name.
            - Each key of a recipe's `[model]` settings, such as `size` and `tile`. Those on input
              handling and on maps are null unless they were stated.
        """
        stored = {"version": SETTINGS_VERSION, **vars(self), **self.detector.model_dump()}
        del stored["detector"]
        return json.loads(json.dumps(stored))

    # What the model cannot have seen

    def lowest_score_of(self, class_id: int) -> float:
        """The score under which the run, or the model itself, dropped one class's detections."""
        keys = self.class_names[class_id], str(class_id), f"class_{class_id}", "*"
        asked = next((self.confidence[key] for key in keys if key in self.confidence), 1)
        return max(asked, self.built_in_cut or 0)

    def check_reaches(self, threshold: float) -> None:
        """Raise if this threshold counts scores that the model may have dropped by itself."""
        if self.built_in_cut is not None and threshold < self.built_in_cut:
            raise InputError(
                f"the model drops scores under {self.built_in_cut:g} inside its graph, so defects "
                f"that reach the threshold of {threshold:g} would pass. Export it without NMS, or "
                "with a lower confidence and a larger max_det; or raise the threshold"
            )

    def shrink_of(self, image_shape: tuple[int, ...]) -> float:
        """The most pixels of such a frame, along one axis, that the network sees as one.

        Tiles count, and so does a resize inside the graph. Hold it against `safe_shrink`.
        """
        width, height = self._seen_wh(image_shape)
        sizes = [self.detector.size or input_size_for((height, width)), self.inner_size]
        return max(max(width / size[0], height / size[1]) for size in sizes if size)

    @property
    def safe_shrink(self) -> int:
        """How far a frame can be shrunk before a thin defect can fall between samples, or fade."""
        is_smooth = self.detector.antialias
        if is_smooth is None and self.detector.layout is not None:
            is_smooth = LAYOUTS[self.detector.layout].preparation.antialias
        return MOST_SMOOTH_SHRINK if is_smooth and self.inner_shrink <= 1 else MOST_SAMPLED_SHRINK

    @property
    def inner_shrink(self) -> float:
        """How far the graph itself shrinks its input. It does so without antialiasing."""
        if self.inner_size is None or self.detector.size is None:
            return 1
        return max(
            outer / inner for outer, inner in zip(self.detector.size, self.inner_size, strict=True)
        )

    def blind_margin(self, image_shape: tuple[int, ...]) -> tuple[int, int]:
        """The pixels at each edge of such a frame, across and down, that the model cannot see."""
        if self.blind_edge is None or self.detector.size is None:
            return 0, 0
        sides = np.array(self._seen_wh(image_shape), float)
        if self.detector.resize not in (None, "stretch"):
            sides = np.array(self.detector.size) * (sides / self.detector.size).max()
        across, down = np.ceil(sides * self.blind_edge).astype(int).tolist()
        return across, down

    def _seen_wh(self, image_shape: tuple[int, ...]) -> tuple[int, int]:
        """The size of what goes into the network at once: a tile, or the frame."""
        height, width = image_shape[:2]
        tile = self.detector.tile or (width, height)
        return min(width, tile[0]), min(height, tile[1])

"""Semantic segmentation and classifiers: a score for each class, at each place or for the frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from boxwright.arrays import Array, as_integers
from boxwright.errors import FileError, InputError
from boxwright.masks import class_maps
from boxwright.masks.regions import DEFAULT_LEVEL, Regions
from boxwright.models.maps.activation import activation_for, probabilities_of
from boxwright.models.maps.background import Channels, channels_of, channels_of_one_score
from boxwright.models.maps.reader import grid_of, over_whole_frame
from boxwright.models.prepare import Placement
from boxwright.models.settings import Activation, DetectorSettings


@dataclass(frozen=True)
class ScoreReader:
    """Reads logits or probabilities. A classifier's have no `level`, since they have no outline."""

    channels: Channels
    activation: Activation
    classes_exclude: bool
    level: float | None

    @classmethod
    def for_model(
        cls,
        file: Path,
        last_step: str,
        trial: Array,
        names: Sequence[str],
        settings: DetectorSettings,
        is_classifier: bool,
    ) -> Self:
        """Settle the activation and the background. `trial` is the output for a grey frame."""
        scores = _classes_first(trial, is_classifier)
        activation = activation_for(file, last_step, scores, settings.activation)
        classes_exclude = activation == "softmax"
        if activation == "none" and "Sigmoid" not in last_step:
            classes_exclude = class_maps.add_up_to_one(scores)
        if len(scores) == 1:
            channels = channels_of_one_score(file, names, settings.background, not is_classifier)
        else:
            channels = channels_of(file, len(scores), names, settings.background, classes_exclude)
        level = None if is_classifier else settings.mask_level or DEFAULT_LEVEL
        return cls(channels, activation, classes_exclude, level)

    @property
    def class_names(self) -> tuple[str, ...]:
        """By id, without the background."""
        return _class_names(self.channels)

    def read(self, outputs: Mapping[str, Array], placement: Placement, least: float) -> Regions:
        """Give each class's regions, or for a classifier the whole frame for each class."""
        output = _classes_first(next(iter(outputs.values())), self.level is None)
        scores = self._class_scores(probabilities_of(output, self.activation))
        if self.level is None:
            class_id = np.flatnonzero(scores.ravel() >= np.float64(least))
            return over_whole_frame(scores.ravel()[class_id], class_id, placement)
        grid = grid_of(scores.shape, placement)
        return class_maps.regions_of_scores(scores, grid, self.level, least)

    def _class_scores(self, probabilities: Array) -> Array:
        if len(probabilities) == 1:
            probabilities = np.concatenate([1 - probabilities, probabilities])
        if len(probabilities) != self.channels.total:
            raise InputError(
                f"the model gave {len(probabilities)} classes, and at load {self.channels.total}"
            )
        scores = probabilities[self.channels.classes]
        if self.classes_exclude and self.channels.background:
            return class_maps.with_doubt_pooled(scores)
        return scores

    def as_json(self) -> dict[str, Any]:
        """The settings in effect."""
        background = self.channels.background_names
        return {"activation": self.activation, "background": background, "mask_level": self.level}

    def __str__(self) -> str:
        kind = "probabilities" if self.activation == "none" else f"logits, by a {self.activation}"
        place = "the whole frame" if self.level is None else f"regions outlined at {self.level:g}"
        return f"{kind}; {_background_text(self.channels)}; {place}"


@dataclass(frozen=True)
class LabelReader:
    """Reads a map of class ids, as a segmentation that ends in an argmax gives."""

    channels: Channels

    @classmethod
    def for_model(cls, file: Path, names: Sequence[str], settings: DetectorSettings) -> Self:
        """Only the names can tell how many classes there are."""
        if not names:
            cure = "Name them with --names, the background among them"
            raise FileError(file, "gives class ids, and does not say what they are", cure)
        for key in ("activation", "mask_level"):
            if getattr(settings, key) is not None:
                cure = f"Leave out --{key.replace('_', '-')}"
                raise FileError(file, "gives class ids, and no scores", cure)
        if len(names) == 1:
            return cls(channels_of_one_score(file, names, settings.background, True))
        return cls(channels_of(file, len(names), names, settings.background, is_needed=True))

    @property
    def class_names(self) -> tuple[str, ...]:
        """By id, without the background."""
        return _class_names(self.channels)

    def read(self, outputs: Mapping[str, Array], placement: Placement, least: float) -> Regions:
        """Give each class's regions. They all score 1."""
        output = next(iter(outputs.values()))
        labels = output.reshape(output.shape[-2:])
        if labels.dtype.kind == "f":
            labels = as_integers(labels, "the model's map of class ids")
        for label in (int(labels.min()), int(labels.max())):
            if not 0 <= label < self.channels.total:
                raise InputError(
                    f"the model gave class {label}, and there are {self.channels.total} names. "
                    "Check --names: the background needs one too"
                )
        grid = grid_of(labels.shape, placement)
        found = class_maps.regions_of_labels(labels, self.channels.background, grid)
        return found._replace(class_id=np.searchsorted(self.channels.classes, found.class_id))

    def as_json(self) -> dict[str, Any]:
        """The settings in effect."""
        background = self.channels.background_names
        return {"activation": None, "background": background, "mask_level": None}

    def __str__(self) -> str:
        return f"class ids, so every region scores 1; {_background_text(self.channels)}"


def _classes_first(output: Array, is_classifier: bool) -> Array:
    """Bring one image's output to (classes, H, W). A classifier's map has a single cell."""
    sides = (1, 1) if is_classifier else output.shape[-2:]
    return output.reshape(-1, *sides).astype(np.float32, copy=False)


def _class_names(channels: Channels) -> tuple[str, ...]:
    if not channels.names:
        return tuple(f"class_{class_id}" for class_id in range(len(channels.classes)))
    return tuple(channels.names[channel] for channel in channels.classes)


def _background_text(channels: Channels) -> str:
    names = ", ".join(channels.background_names)
    return f"the background is {names}" if names else "no class is the background"

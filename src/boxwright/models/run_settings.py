"""`run.json`: what a detection run was made from, and how."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from boxwright.errors import FileError
from boxwright.models.built_in_cut import warn_if_under_cut
from boxwright.models.settings import DetectorSettings
from boxwright.storage.run_records import SETTINGS_NAME, SETTINGS_VERSION, read_run_json
from boxwright.storage.tables import SettingError


@dataclass(frozen=True)
class RunSettings:
    """The source, the model and the settings of one run.

    `confidence` has the least score that was kept for each class, and under "*" for the rest.
    `built_in_cut` is the score under which the model itself drops boxes, if it does.
    `layout_stated` means that the user named the layout, so a recipe has to name it too.
    `video_sha256` tells apart two videos of one size, as uncompressed ones of one length are.
    """

    source: str
    video_bytes: int | None
    model_sha256: str
    class_names: list[str]
    confidence: dict[str, float]
    detector: DetectorSettings
    built_in_cut: float | None = None
    layout_stated: bool = False
    video_sha256: str | None = None

    @classmethod
    def beside(cls, predictions: Path) -> Self | None:
        """Read the settings of the run that wrote these predictions, if they are on file."""
        stored = read_run_json(predictions)
        if not stored:
            return None
        given = {key: stored[key] for key in DetectorSettings.model_fields if key in stored}
        try:
            return cls(
                stored["source"],
                stored["video_bytes"],
                stored["model_sha256"],
                stored["class_names"],
                stored["confidence"],
                DetectorSettings.checked(**given),
                _checked_cut(stored.get("built_in_cut")),
                stored.get("layout_stated") is True,
                stored.get("video_sha256"),
            )
        except (KeyError, SettingError) as error:
            cause = f"has a damaged {SETTINGS_NAME} ({error})"
            raise FileError(predictions, cause, "Run `boxwright detect` again") from None

    def as_json(self) -> dict[str, Any]:
        """The stored form, in which the detector's settings stand among the others."""
        stored = {"version": SETTINGS_VERSION, **vars(self), **self.detector.model_dump()}
        del stored["detector"]
        return json.loads(json.dumps(stored))

    def lowest_score_of(self, class_id: int) -> float:
        """The score under which the run dropped the detections of one class."""
        for key in (self.class_names[class_id], str(class_id), f"class_{class_id}"):
            if key in self.confidence:
                return self.confidence[key]
        return self.confidence["*"]

    def warn_if_under_cut(self, threshold: float) -> None:
        """Warn if this threshold counts scores that the run's model never gives."""
        warn_if_under_cut(threshold, self.built_in_cut)


def _checked_cut(stored: Any) -> float | None:
    if stored is None or (isinstance(stored, int | float) and 0 <= stored <= 1):
        return stored
    raise SettingError(f"is {stored!r}", "It must be a score", "built_in_cut")

"""`run.json`: what a detection run was made from, and how."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from boxwright.errors import FileError
from boxwright.models.settings import DetectorSettings
from boxwright.storage.run_records import SETTINGS_NAME, SETTINGS_VERSION, read_run_json
from boxwright.storage.tables import SettingError


@dataclass(frozen=True)
class RunSettings:
    """`confidence` has the least score that was kept for each class, and under "*" for the rest."""

    source: str
    video_bytes: int | None
    model_sha256: str
    layout: str
    class_names: list[str]
    confidence: dict[str, float]
    detector: DetectorSettings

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
                stored["layout"],
                stored["class_names"],
                stored["confidence"],
                DetectorSettings.checked(**given),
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

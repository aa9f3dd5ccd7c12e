"""`Recipe`: from an image to PASS or FAIL, by the rules in a file."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, Self

from boxwright.arrays import Array
from boxwright.detections.container import Detections
from boxwright.inspection import counting
from boxwright.inspection.recipe.rules import Rules
from boxwright.models.darknet_model import Names
from boxwright.models.detector import ModelDetector, ModelFile
from boxwright.storage.files import StrPath


@dataclass(frozen=True)
class Verdict:
    """One part's result. `rules` are those that fired, each with class, rule, limit and found.

    `defects` are the detections that counted, allowed ones included, with `length`, `width` and
    `area` in pixels in their `data`.
    """

    result: Literal["PASS", "FAIL"]
    rules: list[dict[str, Any]]
    defects: Detections

    @property
    def passed(self) -> bool:
        """Whether the part is good."""
        return self.result == "PASS"

    def __bool__(self) -> bool:
        return self.passed  # Or `if recipe.judge(found):` would pass every part.


@dataclass(frozen=True)
class RecipeModel:
    """A detector that runs as its recipe says."""

    _rules: Rules
    _pipeline: ModelDetector

    def __call__(self, image: Array, *, bgr: bool = False) -> Detections:
        """The detections for `Recipe.judge`."""
        found = self._pipeline(image, bgr=bgr)
        counting.check_image(self._rules, image.shape)
        return found


@dataclass(frozen=True)
class Recipe:
    """Rules from a TOML file, made by `Recipe.load`."""

    _rules: Rules

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a recipe. An unknown key is an error that suggests the right one."""
        return cls(Rules.read(path))

    @property
    def sha256(self) -> str:
        """The hash of its file."""
        return self._rules.sha256

    @property
    def lowest_threshold(self) -> float:
        """The confidence that a detector must be run at, or under, for this recipe."""
        return self._rules.lowest_threshold

    def load_model(
        self,
        path: StrPath,
        weights: StrPath | None = None,
        *,
        names: Names = None,
        layout: str | None = None,
        provider: str = "cpu",
        threads: int = 0,
    ) -> RecipeModel:
        """The detector as `boxwright inspect` runs it. The arguments are `bw.load_model`'s."""
        rules, file = self._rules, ModelFile(path, weights, names, layout, provider, threads)
        detector = ModelDetector.open(file, rules.detector_settings, rules.lowest_threshold)
        rules.check_classes(detector.model.class_names)
        return RecipeModel(rules, detector)

    def judge(self, detections: Detections) -> Verdict:
        """The verdict on a part from its one image. The result is true only for a PASS."""
        counted = counting.counted_among(self._rules, detections)
        broken = counting.broken_rules(self._rules, Counter(counted.data["class_name"].tolist()))
        defects = counting.defects_among(self._rules, counted)
        return Verdict("FAIL" if broken else "PASS", broken, defects)

"""`Recipe`: from an image to PASS or FAIL, by the rules in a file."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, Self

from boxwright.arrays import Array
from boxwright.detections.container import Detections
from boxwright.files import StrPath
from boxwright.runtime.inspection import counting
from boxwright.runtime.inspection.recipe_file import read_rules
from boxwright.runtime.inspection.rules import Rules
from boxwright.runtime.models.darknet_model import Names
from boxwright.runtime.models.load import load_model
from boxwright.runtime.pipeline import Pipeline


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
    _pipeline: Pipeline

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
        return cls(read_rules(path))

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
        rules, running = self._rules, self._rules.running
        model = load_model(
            path,
            weights,
            confidence=rules.lowest_threshold,
            iou=running.iou,
            names=names,
            layout=layout,
            size_wh=running.size,
            bits=running.bits,
            provider=provider,
            threads=threads,
        )
        rules.check_classes(model.class_names)
        model.every_class = rules.needs_every_class
        return RecipeModel(rules, Pipeline(model, running.tile, running.overlap))

    def judge(self, detections: Detections) -> Verdict:
        """The verdict on a part from its one image. The result is true only for a PASS."""
        counted = counting.counted_among(self._rules, detections)
        broken = counting.broken_rules(self._rules, Counter(counted.data["class_name"].tolist()))
        defects = counting.defects_among(self._rules, counted)
        return Verdict("FAIL" if broken else "PASS", broken, defects)

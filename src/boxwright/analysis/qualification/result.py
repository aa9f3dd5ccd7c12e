"""`Qualification`: the evidence on one recipe and one model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, Self

from boxwright.analysis.disturbances import DISTURBANCES
from boxwright.analysis.qualification.agreement import AgreementStudy
from boxwright.analysis.qualification.sweeps import Sweep, fewest_for_a_gap
from boxwright.analysis.qualification.tightening import Tightening
from boxwright.analysis.qualification.trials import Trial
from boxwright.analysis.rates import LEVEL, Rate
from boxwright.arrays import Array

VERSION = 1


@dataclass(frozen=True)
class Subject:
    """What was qualified. The hashes are those that `inspect` puts in its records."""

    truth: str
    split: str | None
    recipe: str
    recipe_sha256: str
    model: str
    model_sha256: str
    has_image_limits: bool
    has_fixture: bool


@dataclass(frozen=True)
class PartCounts:
    """How many parts there were, and how many the time allowed.

    `judged` were run undisturbed. `caught` of those are bad and FAIL, and `disturbed` of those
    were tried at every step.
    """

    parts: int
    judged: int
    caught: int
    disturbed: int
    seed: int
    seconds: float


class Mistake(NamedTuple):
    """A part whose undisturbed verdict is not that of its labels."""

    part: str
    is_bad: bool
    verdict: str
    error: str | None


@dataclass(frozen=True)
class Undisturbed:
    """The parts as they were photographed. An ERROR is neither an escape nor a false reject."""

    escapes: Rate
    false_rejects: Rate
    errors: Rate
    causes: dict[str, int]
    mistakes: tuple[Mistake, ...]

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> Self:
        """Count the verdicts, and list the wrong ones with the escapes first."""
        bad = [trial.verdict for trial in trials if trial.part.is_bad]
        good = [trial.verdict for trial in trials if not trial.part.is_bad]
        causes = Counter(trial.cause for trial in trials if trial.cause)
        mistakes = [
            Mistake(trial.part.name, trial.part.is_bad, trial.verdict, trial.error)
            for trial in trials
            if trial.verdict != ("FAIL" if trial.part.is_bad else "PASS")
        ]
        mistakes.sort(key=lambda one: (("PASS", "ERROR", "FAIL").index(one.verdict), one.part))
        return cls(
            escapes=Rate(bad.count("PASS"), len(bad)),
            false_rejects=Rate(good.count("FAIL"), len(good)),
            errors=Rate(causes.total(), len(trials)),
            causes=dict(causes.most_common()),
            mistakes=tuple(mistakes),
        )

    def as_json(self) -> dict[str, Any]:
        """Plain data."""
        return {
            "escapes": self.escapes.as_json(),
            "false_rejects": self.false_rejects.as_json(),
            "errors": self.errors.as_json(),
            "causes": self.causes,
            "mistakes": [mistake._asdict() for mistake in self.mistakes],
        }


class Example(NamedTuple):
    """A bad part that failed as it is in `before`, and passed as it is in `after`."""

    part: str
    strength: float
    before: Array
    after: Array


@dataclass(frozen=True, eq=False)
class Qualification:
    """What `qualify` found. It is about the recipe as it was run, before any tightening.

    `sweeps` and `examples` are by the name of the disturbance. `tolerance` is the share of the
    disturbed parts that may pass at one step without making it a gap.

    Examples:
        >>> tried = bw.qualify("project/monday", "recipe.toml", "plates.onnx", only=["dimmer"],
        ...                    sample=1)
        >>> tried.gaps
        ['dimmer']
    """

    subject: Subject
    time: datetime
    sample: PartCounts
    tolerance: float
    undisturbed: Undisturbed
    sweeps: dict[str, Sweep] = field(repr=False)
    agreement: AgreementStudy
    tightening: Tightening = field(repr=False)
    warnings: list[str]
    examples: dict[str, Example] = field(repr=False)

    @property
    def gaps(self) -> list[str]:
        """The disturbances under which bad parts pass and are not refused."""
        return [name for name, sweep in self.sweeps.items() if sweep.gap]

    @property
    def not_tried(self) -> list[str]:
        """The disturbances that were left out."""
        return [name for name in DISTURBANCES if name not in self.sweeps]

    @property
    def fewest_for_a_gap(self) -> int:
        """How many of the disturbed parts must pass at one step to make it a gap."""
        return fewest_for_a_gap(self.sample.disturbed, self.tolerance)

    def as_json(self) -> dict[str, Any]:
        """Give the content of `qualification.json`.

        Keys:
            A rate has `count`, `of`, `rate`, and the exact bounds `lower` and `upper`.

            - `version`, `time`, `confidence_level`: 1, when the run ended, and 0.95.
            - `subject`: the names of `truth`, `split`, `recipe` and `model`; `recipe_sha256` and
              `model_sha256` as in the records; `has_image_limits` and `has_fixture`.
            - `sample`: how many `parts` there were, and were `judged`, `caught` and `disturbed`;
              the `seed`; the `seconds` taken.
            - `tolerance`, `fewest_for_a_gap`: what makes a gap, as a share and as a number of
              parts.
            - `gaps`, `not_tried`: names of disturbances.
            - `undisturbed`: the rates `escapes`, `false_rejects` and `errors`; `causes`; `mistakes`
              by part.
            - `sweeps`: for each `disturbance`, its `unit`; the weakest and strongest step of its
              `gap`; `refuses_from`, where half are refused; `most_passed`; and `steps`. A step has
              `strength`, the rates `passed` and `refused`, `causes`, `is_gap` and `passed_parts`.
            - `agreement`: `effectiveness`, the parts that were judged rightly every time;
              `repeatability`, those that always got the same verdict; `miss_rate` and
              `false_alarm_rate`, by verdict; Cohen's `kappa` against the labels; and what was
              `simulated`. An ERROR rejects a part, as a FAIL does.
            - `tightening`: `changes` (`limit`, `old`, `new`), the gaps that it `closes` and
              `leaves`, those that are `too_costly`, its `price` in clean parts, and whether it was
              `written`.
            - `warnings`: what makes the figures less trustworthy.
        """
        return {
            "version": VERSION,
            "time": self.time.isoformat(timespec="seconds"),
            "subject": asdict(self.subject),
            "sample": asdict(self.sample),
            "confidence_level": LEVEL,
            "tolerance": self.tolerance,
            "fewest_for_a_gap": self.fewest_for_a_gap,
            "gaps": self.gaps,
            "not_tried": self.not_tried,
            "undisturbed": self.undisturbed.as_json(),
            "sweeps": [sweep.as_json() for sweep in self.sweeps.values()],
            "agreement": self.agreement.as_json(),
            "tightening": self.tightening.as_json(),
            "warnings": self.warnings,
        }

    def __bool__(self) -> bool:
        return not self.gaps  # Or `if bw.qualify(...):` would release every recipe.

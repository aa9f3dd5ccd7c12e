"""`Proofs`: which challenge parts have failed as they must, and for which job and shift.

Only what has been proven is remembered. So whatever is lost or damaged makes a challenge due, and
never lets one be skipped. It is kept in `changes.jsonl`, where each `challenge` line has all of it.
"""

import hashlib
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from boxwright import __version__
from boxwright.errors import FileError
from boxwright.inspection.engine import Outcome
from boxwright.recipes.challenge_table import ChallengePart
from boxwright.station import changes
from boxwright.station.jobs import Job
from boxwright.station.settings import Settings
from boxwright.storage.journal import read_records

CHANGE = "challenge"
PASSED_ALARM = "challenge_passed"

Occasion: TypeAlias = Literal["shift", "change", "asked", "passed"]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Proof(_Frozen):
    """A part failed as it must at this `time`, in the shift that began at `shift`."""

    expected: str
    time: AwareDatetime
    shift: AwareDatetime
    record: str


class Escape(_Frozen):
    """A challenge part passed. `last_caught` is when it last failed as it must, if it ever did."""

    name: str
    reason: str
    last_caught: AwareDatetime | None


class Proofs(_Frozen):
    """All that a restart needs.

    Attributes:
        setup: what was last in use, or None if that is not known.
        by_job: the proofs that hold, by job number and part.
        last_caught: when each part last failed as it must, whether or not that still holds.
        occasion: why proofs were last dropped.
        escape: stands from when a part passed until a person has reset the faults.
    """

    setup: str | None = None
    by_job: dict[int, dict[str, Proof]] = Field(default_factory=dict)
    last_caught: dict[int, dict[str, AwareDatetime]] = Field(default_factory=dict)
    occasion: Occasion = "change"
    escape: Escape | None = None

    @classmethod
    def read(cls, output: Path) -> Self:
        """Take the last line that has them, and apply what has happened since."""
        proofs = cls()

        def forget(_: FileError | None = None) -> None:
            nonlocal proofs
            proofs = proofs.changed(by_job={})

        for line in read_records(output / changes.FILE_NAME, changes.VERSION, forget):
            if line.get("change") == CHANGE:
                try:
                    proofs = cls.model_validate(line.get("proofs"))
                except ValidationError:
                    forget()
            elif line.get("change") == changes.RESTORED:
                forget()
            elif line.get("change") == "reset" and PASSED_ALARM in line.get("alarms", ()):
                proofs = proofs.changed(escape=None)
            elif "recipe_sha256" in line:  # A job was put to use.
                identity = f"{line.get('job')}:{line['recipe_sha256']}:{line.get('model_sha256')}"
                if not (proofs.setup or "").startswith(identity):
                    proofs = proofs.changed(setup=None)
        return proofs

    def changed(self, **values: Any) -> Self:
        """Give a copy with these values."""
        return self.model_copy(update=values)

    def of(self, job: Job, part: ChallengePart, shift: datetime) -> Proof | None:
        """Find the proof of one part, if it holds for this job in the shift that began then."""
        table, proof = (
            job.rules.table.challenges,
            self.by_job.get(job.table.number, {}).get(part.name),
        )
        if table is None or proof is None or proof.expected != expectation_of(part):
            return None
        return proof if proof.shift == shift or "shift" not in table.when else None

    def occasion_for(self, job: Job, shift: datetime) -> Occasion:
        """Say why some of a job's parts are due."""
        table, earlier = job.rules.table.challenges, self.by_job.get(job.table.number, {}).values()
        when = [] if table is None else table.when
        if "shift" in when and any(proof.shift != shift for proof in earlier):
            return "shift"
        return "shift" if self.occasion == "change" and "change" not in when else self.occasion

    def adding(self, number: int, name: str, proof: Proof) -> Self:
        """Give a copy with one more proof."""
        return self.changed(
            by_job=self.by_job | {number: self.by_job.get(number, {}) | {name: proof}},
            last_caught=self.last_caught
            | {number: self.last_caught.get(number, {}) | {name: proof.time}},
        )

    def without(self, number: int, occasion: Occasion) -> Self:
        """Give a copy in which all of one job's parts are due."""
        return self.changed(by_job=self.by_job | {number: {}}, occasion=occasion)


def expectation_of(part: ChallengePart) -> str:
    """Say what a part must show, such as "scratch in top"."""
    return f"{part.reason} in {part.view}" if part.view else part.reason


def setup_of(job: Job, settings: Settings) -> str:
    """Name all that decides whether a job sees a defect. With another name, there was a change."""
    cameras = [(camera.name, camera.features) for camera in settings.cameras]
    model = job.engine.model.setup, job.table.provider
    setup = model, job.table.features, cameras, __version__
    hashes = (
        job.rules.sha256,
        job.engine.model.sha256,
        hashlib.sha256(repr(setup).encode()).hexdigest()[:16],
    )
    return ":".join([str(job.table.number), *hashes])


def fails_as_expected(part: ChallengePart, outcome: Outcome) -> bool:
    """Whether it is a FAIL for the part's reason, among any others, and in its view."""
    result = outcome.result
    if result.verdict != "FAIL":
        return False
    for check in result.failed_checks:
        if check.name == part.reason and part.view in (None, check.view_name):
            return True
    for rule in result.rules:
        if rule.label == part.reason and part.view in (None, rule.view_name):
            return True
        # A count of the whole part names no view. What is missing from it is missing from each.
        if rule.label == part.reason and rule.view_name is None:
            return rule.rule == "required" or rule.class_name in _classes_in(outcome, part.view)
    return False


def _classes_in(outcome: Outcome, view: str | None) -> set[str]:
    """Name what counted in one view's images."""
    pairs = zip(outcome.result.images, outcome.images, strict=True)
    found = (image.counted for record, image in pairs if record.view_name == view)
    return {name for each in found if each for name in each.data["class_name"]}

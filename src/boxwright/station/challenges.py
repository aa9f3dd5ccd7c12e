"""`Challenges`: keeps a station from being ready until its job's known bad parts have failed.

While they are due, the only part that is taken is one that has been announced as a challenge
part. So a part that is still on the belt is never mistaken for one, and any kind of camera serves.
"""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

from pydantic import TypeAdapter

from boxwright.errors import InputError, did_you_mean
from boxwright.inspection.causes import Cause
from boxwright.inspection.engine import Outcome
from boxwright.inspection.result import PartResult, Time
from boxwright.recipes.challenge_table import ChallengePart
from boxwright.station.alarms import Alarms
from boxwright.station.challenge_proofs import (
    CHANGE,
    PASSED_ALARM,
    Escape,
    Occasion,
    Proof,
    Proofs,
    expectation_of,
    fails_as_expected,
    setup_of,
)
from boxwright.station.changes import Changes
from boxwright.station.errors import BusyError, NotReadyError
from boxwright.station.jobs import Job
from boxwright.station.settings import Settings
from boxwright.station.tickets import Ticket

# An announcement that nobody follows up must not wait for some later part.
ANNOUNCED_SECONDS = 120.0

_DUE = "the challenge parts have to be shown"

_Found: TypeAlias = Literal["caught", "passed", "other_reason", "not_judged", "too_late"]


class StationState(NamedTuple):
    """What the challenges ask of their station. No call may wait.

    Attributes:
        job: the one in use.
        shift_start: when this shift began.
        other_reason: why the station would not be ready, even if no challenge part were due.
        takes_images: whether images may be handed in, as when there is no camera to prove.
        can_trigger: whether the station itself can have its cameras take a frame.
    """

    job: Callable[[], Job | None]
    shift_start: Callable[[], datetime]
    other_reason: Callable[[], str | None]
    takes_images: bool
    can_trigger: bool


class _Showing(NamedTuple):
    """A part that is awaited or in hand. It proves nothing once its `round` is over."""

    part: ChallengePart
    round: int
    shift: datetime
    by: str
    until: float = 0


@dataclass(frozen=True)
class ChallengeAttempt:
    """What came of showing a challenge part, and the id of its `record`."""

    name: str
    outcome: _Found
    reasons: str
    record: str


@dataclass(frozen=True)
class ChallengeStatus:
    """A challenge part. `caught` is when it failed as it must, or None while it is due."""

    name: str
    reason: str
    view: str | None
    note: str
    caught: Time | None


@dataclass(frozen=True)
class ChallengesStatus:
    """The challenge parts of the job in use.

    Attributes:
        due: why they have to be shown, or None if they need not be.
        parts: all of them, in the recipe's order.
        awaited: the one that has been announced, and has yet to come.
        judging: whether one has come, and has no result yet.
        last: the latest attempt of this run, with this job.
        escape: the one that passed, until the faults are reset.
        blocked: why none can be shown just now.
        can_trigger: whether a trigger from the page makes the cameras take a frame.
    """

    due: Occasion | None
    parts: list[ChallengeStatus]
    awaited: str | None
    judging: bool
    last: ChallengeAttempt | None
    escape: Escape | None
    blocked: str | None
    can_trigger: bool

    def as_json(self) -> dict[str, Any]:
        """Return the form that the status has."""
        return _STATUS.dump_python(self, mode="json")


_STATUS = TypeAdapter(ChallengesStatus)


class Challenges:
    """A station's challenge parts. A challenge part is a FAIL or an ERROR, and never a PASS.

    Its lock is taken inside the line's, and is never held while the disk is written.

    Examples:
        >>> with open("recipe.toml", "a") as recipe:
        ...     _ = recipe.write('[[challenges.parts]]\\nname = "red 1"\\nreason = "pit"')
        >>> with bw.Station("station.toml") as station:
        ...     station.challenges.announce("red 1", by="Line 1")
        ...     station.trigger().result().cause, station.is_ready  # The camera shows a good part.
        ('challenge_passed', False)
    """

    def __init__(
        self,
        settings: Settings,
        station: StationState,
        changes: Changes,
        alarms: Alarms,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._settings, self._station, self._clock = settings, station, clock
        self._changes, self._alarms = changes, alarms
        self._proofs = Proofs()  # It is replaced whole, so it is read without the lock.
        self._round = 0
        self._announced: _Showing | None = None
        self._in_hand: dict[str, _Showing] = {}
        self._last: ChallengeAttempt | None = None
        self._lock, self._writing = threading.Lock(), threading.Lock()

    @property
    def is_due(self) -> bool:
        """Whether the job in use has challenge parts that have yet to fail."""
        return bool(self._left(self._station.job()))

    @property
    def is_awaited(self) -> bool:
        """Whether the next part will be taken as a challenge part, though Ready is low."""
        return self._awaited() is not None and self._station.other_reason() is None

    def announce(self, name: str | None = None, *, by: str) -> None:
        """Say that the next part to come, within two minutes, is a challenge part.

        It may come as any part does: by `trigger`, from a PLC, or by itself.

        Args:
            name: which of those that are due. By default, the first.
            by: who shows it. This goes on record.
        """
        if reason := self._station.other_reason():
            raise NotReadyError(reason)
        with self._lock:
            if self._in_hand:
                raise BusyError("a challenge part is being judged. Wait for its result")
            left = {part.name: part for part in self._left(self._station.job())}
            if not left:
                raise InputError("no challenge part is due")
            if name is not None and name not in left:
                hint = did_you_mean(name, list(left))
                raise InputError(f"{name!r} is not a challenge part that is due. {hint}")
            showing = self._showing(left[name or next(iter(left))], by)
            self._announced = showing._replace(until=self._clock() + ANNOUNCED_SECONDS)

    def cancel(self) -> None:
        """Take an announcement back. The challenge parts stay due."""
        with self._lock:
            self._announced = None

    def ask_again(self, *, by: str) -> None:
        """Make all of the job's challenge parts due now, as after cleaning a lens.

        Args:
            by: who asks. This goes on record.
        """
        job = self._station.job()
        if job is None or job.rules.table.challenges is None:
            raise InputError("the job in use has no [challenges]")
        with self._lock:
            self._begin_round(job, "asked")
        self._put_on_record(by, outcome="asked")

    def status(self) -> ChallengesStatus | None:
        """Describe them as they are now, or return None if the job in use has none."""
        job = self._station.job()
        if job is None or (table := job.rules.table.challenges) is None:
            return None
        # A result is stored before its part leaves the hand, so this order never shows neither.
        is_judging = bool(self._in_hand)
        proofs, shift, parts = self._proofs, self._station.shift_start(), []
        for part in table.parts:
            proof = proofs.of(job, part, shift)
            caught = None if proof is None else proof.time
            parts.append(ChallengeStatus(part.name, part.reason, part.view, part.note, caught))
        awaited = self._awaited()
        return ChallengesStatus(
            due=None if all(part.caught for part in parts) else proofs.occasion_for(job, shift),
            parts=parts,
            awaited=None if awaited is None else awaited.part.name,
            judging=is_judging,
            last=self._last,
            escape=proofs.escape if PASSED_ALARM in self._alarms else None,
            blocked=self._station.other_reason(),
            can_trigger=self._station.can_trigger,
        )

    # What the station calls

    def restore(self) -> None:
        """Go on from where the last run left off. This comes before a job is put to use."""
        self._proofs = Proofs.read(self._settings.output)
        if self._proofs.escape is not None:
            self._raise_alarm(self._proofs.escape)

    def note_job(self, job: Job) -> None:
        """Learn of a job that is about to be put to use. The same one again is no change."""
        setup, table = setup_of(job, self._settings), job.rules.table.challenges
        with self._lock:
            if setup == self._proofs.setup:
                return
            self._round, self._last = self._round + 1, None
            self._proofs = self._proofs.changed(setup=setup, occasion="change")
            if table is not None and "change" in table.when:
                self._begin_round(job, "change")

    def why_not_ready(self) -> str | None:
        """Say so if they keep the station from taking a part of the production."""
        return _DUE if self._awaited() or self.is_due else None

    def admit(self, ticket: Ticket, is_challenge: bool) -> str | None:
        """Make a part that comes the challenge part, if it is one, or say why it is not taken.

        An announcement outlasts a change of job, so that its part cannot pass under the next.
        """
        if not (is_challenge or self._announced or self._left(ticket.job)):
            return None
        with self._lock:
            showing, left = self._awaited(), self._left(ticket.job)
            if showing is None and is_challenge:
                in_hand = {each.part.name for each in self._in_hand.values()}
                part = next((part for part in left if part.name not in in_hand), None)
                if part is None:
                    return "it came as a challenge part, and none is due"
                showing = self._showing(part, "its trigger")
            if showing is None:
                self._announced = None
                return _DUE if left else None
            if ticket.tags["source"] == "submit" and not self._station.takes_images:
                return f"{_DUE} to the cameras"
            self._in_hand[ticket.id] = showing
            self._announced, ticket.challenge = None, showing.part.name
        return None

    def conclude(self, ticket: Ticket, outcome: Outcome, recorded: PartResult) -> None:
        """Take the result of a challenge part, as it was judged and as it went on record."""
        showing, job = self._in_hand[ticket.id], ticket.job
        part = showing.part
        assert job is not None
        setup = setup_of(job, self._settings)
        with self._lock:
            found: _Found = "not_judged" if recorded.verdict == "ERROR" else "other_reason"
            if showing.round != self._round or setup != self._proofs.setup:
                found = "too_late"
            elif fails_as_expected(part, Outcome(recorded, outcome.images)):
                found = "caught"
                proof = Proof(
                    expected=expectation_of(part),
                    time=recorded.time,
                    shift=showing.shift,
                    record=recorded.id,
                )
                self._proofs = self._proofs.adding(job.table.number, part.name, proof)
            if outcome.result.cause == Cause.CHALLENGE_PASSED:
                found = "passed"
                self._note_escape(job, part)
            self._last = ChallengeAttempt(part.name, found, recorded.reasons, recorded.id)
            del self._in_hand[ticket.id]
        with contextlib.suppress(OSError):  # The disk has its own alarm, and a restart asks again.
            self._put_on_record(showing.by, part=part.name, outcome=found, record=recorded.id)

    def _left(self, job: Job | None) -> list[ChallengePart]:
        if job is None or (table := job.rules.table.challenges) is None:
            return []
        proofs, shift = self._proofs, self._station.shift_start()
        return [part for part in table.parts if proofs.of(job, part, shift) is None]

    def _awaited(self) -> _Showing | None:
        showing = self._announced
        return showing if showing is not None and self._clock() < showing.until else None

    def _showing(self, part: ChallengePart, by: str) -> _Showing:
        return _Showing(part, self._round, self._station.shift_start(), str(by))

    def _begin_round(self, job: Job, occasion: Occasion) -> None:
        self._round, self._last = self._round + 1, None
        self._proofs = self._proofs.without(job.table.number, occasion)

    def _note_escape(self, job: Job, part: ChallengePart) -> None:
        """Whatever is done about it may harm the others, so all are shown again."""
        last_caught = self._proofs.last_caught.get(job.table.number, {}).get(part.name)
        escape = Escape(name=part.name, reason=expectation_of(part), last_caught=last_caught)
        self._raise_alarm(escape)
        self._begin_round(job, "passed")
        self._proofs = self._proofs.changed(escape=escape)

    def _raise_alarm(self, escape: Escape) -> None:
        message = f"The challenge part {escape.name} passed, and must fail for {escape.reason}"
        since = f" since {escape.last_caught:%Y-%m-%d %H:%M}" if escape.last_caught else ""
        cure = (
            f"Hold the parts that this job has passed{since}, and call the engineer. "
            "Then reset the faults, and show all challenge parts again"
        )
        self._alarms.set(PASSED_ALARM, message, cure, stops_line=True, needs_reset=True)

    def _put_on_record(self, by: str, **details: Any) -> None:
        with self._writing:  # The last line must have the latest state.
            proofs = self._proofs
            if PASSED_ALARM not in self._alarms:
                proofs = proofs.changed(escape=None)
            self._changes.add(CHANGE, by, **details, proofs=proofs.model_dump(mode="json"))

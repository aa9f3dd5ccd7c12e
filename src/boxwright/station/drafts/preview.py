"""`Previewer`: tries a draft on the reference parts and the kept ones, behind the line's back."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from boxwright.background import give_way
from boxwright.errors import BoxwrightError
from boxwright.inspection.result import VERDICTS
from boxwright.recipes.rules import Rules
from boxwright.records.replay import SKIPPED
from boxwright.station.drafts.kept_parts import KeptPart, KeptParts
from boxwright.station.drafts.rejudging import Judged, Rejudge, judged_of
from boxwright.station.jobs import Job
from boxwright.workers import Supervisor

# An answer spends so long at most on parts that can be judged from memory. The rest follow.
_ANSWER_SECONDS = 0.15
# Whoever asks this long after a complete answer gets the parts that have come since, too.
_PAUSE_SECONDS = 2.0
# The kinds of flip, the most dangerous first.
_ORDER = [("FAIL", "PASS"), ("ERROR", "PASS"), ("FAIL", "ERROR"), ("PASS", "FAIL")]


class Flip(NamedTuple):
    """A part whose verdict the draft would change. `image` is the one that shows it best."""

    id: str
    part: str
    time: datetime | None
    before: str
    after: str
    reasons_before: str
    reasons_after: str
    is_reference: bool
    mark: str | None
    image: int
    images: int


@dataclass(frozen=True)
class Preview:
    """What a draft would change.

    Attributes:
        complete: whether every part has been tried, and the draft has been through its guards.
        done, total: the parts that have been tried so far, and all that will be.
        flips: the parts whose verdict would change. Those from FAIL to PASS come first.
        counts: the parts by the released version's verdict and the draft's.
        skipped: the parts that could not be run again, by why not.
        blockers: why the draft cannot be released.
        notes: what the parts that were tried leave unproven.

    Examples:
        >>> with bw.Station("station.toml") as station:
        ...     result = station.submit(bw.read_image("bad.jpg")).result()
        ...     preview = station.jobs.draft(1).set(threshold=0.999).preview()
        >>> [(flip.before, flip.after) for flip in preview.flips][0]
        ('FAIL', 'PASS')
    """

    complete: bool
    done: int
    total: int
    flips: tuple[Flip, ...]
    counts: Counter[tuple[str, str]]
    skipped: Counter[str]
    blockers: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def can_release(self) -> bool:
        """Whether nothing stands in the way of a release."""
        return self.complete and not self.blockers


@dataclass(eq=False)
class _Trial:
    """One state of the draft. A part's verdict is a key of `SKIPPED` if it could not be read."""

    rejudge: Rejudge
    verdicts: dict[str, Judged | str] = field(default_factory=dict)
    is_proven: bool = False
    is_prepared: bool = False
    refusal: str | None = None
    notes: tuple[str, ...] = ()


class Previewer:
    """Keeps the verdicts of one draft up to date. Its thread runs only while there is work.

    Attributes:
        released: judges as the version that the draft was made from.
    """

    def __init__(
        self, base: Job, kept: KeptParts, supervisor: Supervisor, check_fits: Callable[[Job], None]
    ) -> None:
        self._check_fits = check_fits
        self.released = Rejudge(base.engine)
        self._base, self._kept, self._supervisor = base, kept, supervisor
        self._trial = _Trial(Rejudge(base.engine, self.released), is_proven=True)
        self._before: dict[str, Judged] = {}
        self._wants_new_parts = True
        self._answered_at, self._was_complete = time.monotonic(), False
        self._failure: str | None = None
        self._is_working = self._is_closed = False
        self._changed = threading.Condition()

    @property
    def rejudge(self) -> Rejudge:
        """Judges as the draft does now."""
        return self._trial.rejudge

    def try_rules(self, rules: Rules) -> None:
        """Go on with other rules, or raise if the model cannot be run by them."""
        rejudge = Rejudge(self._base.unproven_engine(rules), self.rejudge)
        with self._changed:
            self._trial, self._wants_new_parts = _Trial(rejudge), True

    def look_for_new_parts(self) -> None:
        """Have the next preview take in the parts that have come since the last."""
        with self._changed:
            self._wants_new_parts = True

    def close(self) -> None:
        """End the work, and wait for the part that is being tried."""
        with self._changed:
            self._is_closed = True
            self._changed.wait_for(lambda: not self._is_working, timeout=5)

    def preview(self, *, wait: bool) -> Preview:
        """Judge from memory what can be, have the rest done, and say what is known."""
        if self._was_complete and time.monotonic() - self._answered_at > _PAUSE_SECONDS:
            self.look_for_new_parts()
        trial, ends_at = self._trial, time.monotonic() + _ANSWER_SECONDS
        for part in self._parts(trial):
            if time.monotonic() > ends_at:
                break
            if part.id in self._before and part.id not in trial.verdicts:
                give_way()
                if judged := trial.rejudge.recall(part):
                    trial.verdicts[part.id] = judged
        with self._changed:
            if not (self._is_working or self._is_closed or self._is_done()):
                self._is_working, self._failure = True, None
                self._supervisor.start("the preview of a draft", self._work, stops_line=False)
            if wait:
                self._changed.wait_for(lambda: not self._is_working or self._is_done())
            trial, is_done = self._trial, self._is_done()
        preview = self._described(trial, is_done)
        self._answered_at, self._was_complete = time.monotonic(), is_done
        return preview

    def _parts(self, trial: _Trial) -> list[KeptPart]:
        """Those that a blinding change would flip come first."""
        rules = trial.rejudge.rules
        recent = () if rules.parts.track_class else self._kept.recent
        in_order = sorted(recent, key=lambda part: part.verdict != "FAIL")
        return [*self._kept.references(rules), *in_order]

    def _is_done(self) -> bool:
        trial = self._trial
        if self._wants_new_parts or not trial.is_proven:
            return False
        return all(part.id in trial.verdicts for part in self._parts(trial))

    # The thread

    def _work(self) -> None:
        try:
            while trial := self._unfinished_trial():
                if trial is self._trial and self._is_done():
                    self._prepare(trial)
                else:
                    self._finish(trial)
        except Exception as error:  # The records may be unreadable. That is no cause for an alarm.
            with self._changed:
                self._failure, self._is_working = str(error) or type(error).__name__, False
                self._changed.notify_all()

    def _unfinished_trial(self) -> _Trial | None:
        with self._changed:
            self._changed.notify_all()
            if not (self._is_closed or (self._is_done() and self._trial.is_prepared)):
                return self._trial
            self._is_working = False
            return None

    def _finish(self, trial: _Trial) -> None:
        if not trial.is_proven:
            self._prove(trial)
        if self._wants_new_parts:
            self._kept.look_for_new()
            self._wants_new_parts = False
        for part in self._parts(trial):
            if trial is not self._trial or self._is_closed:
                return
            if part.id not in trial.verdicts:
                give_way()
                trial.verdicts[part.id] = self._judge(trial.rejudge, part)

    def _prove(self, trial: _Trial) -> None:
        """Open the engine as a release would. Its reference parts may prove other sizes."""
        give_way()
        try:
            job = self._base.with_rules(trial.rejudge.rules)
            self._check_fits(job)
            if job.detail_order != self._base.detail_order:
                order = ". ".join(job.detail_order.in_words())
                trial.notes = (f"The details that a PLC is sent would change. {order}.",)
        except BoxwrightError as error:
            trial.refusal = str(error)
        else:
            proven = Rejudge(job.engine, trial.rejudge)
            with self._changed:
                if proven.counting != trial.rejudge.counting and trial is self._trial:
                    self._trial = _Trial(proven, is_proven=True, notes=trial.notes)
        trial.is_proven = True

    def _prepare(self, trial: _Trial) -> None:
        """Work out what the next move of a threshold will need, before anybody makes it.

        Once the classes' thresholds differ, a model reports each class of a box, and not its best.
        """

        def with_every_class(own: Rules) -> Rules:
            if own.model.every_class is not None:
                return own
            return replace(own, model=own.model.model_copy(update={"every_class": True}))

        rules = trial.rejudge.rules.with_each_view(with_every_class)
        rejudge = Rejudge(self._base.unproven_engine(rules), trial.rejudge)
        for part in self._parts(trial):
            if trial is not self._trial or self._is_closed or self._wants_new_parts:
                return
            trial.rejudge.prepare(part)
            if rejudge.has_other_findings_than(trial.rejudge):
                give_way()
                self._judge(rejudge, part)
                rejudge.prepare(part)
        trial.is_prepared = True

    def _judge(self, rejudge: Rejudge, part: KeptPart) -> Judged | str:
        frames = None
        if part.id not in self._before:
            if (before := self.released.recall(part)) is None:
                if isinstance(frames := part.read(), str):
                    return frames
                before = judged_of(self.released.inspect(part, frames))
            self._before[part.id] = before
        if judged := rejudge.recall(part):
            return judged
        if isinstance(frames := frames or part.read(), str):
            return frames
        give_way()
        judged = judged_of(rejudge.inspect(part, frames))
        rejudge.recall(part)  # Now, so that the next move of a threshold need not sort its scores.
        return judged

    # The answer

    def _described(self, trial: _Trial, is_done: bool) -> Preview:
        parts, marks = self._parts(trial), self._kept.marks.latest()
        counts: Counter[tuple[str, str]] = Counter()
        skipped, flips, blockers, done = Counter(self._kept.skipped), [], [], 0
        for part in parts:
            after = trial.verdicts.get(part.id)
            done += after is not None
            if isinstance(after, str):
                skipped[after] += 1
            if not isinstance(after, Judged):
                continue
            before = self._before[part.id]
            if part.is_reference and part.verdict == "FAIL" and after.verdict != "FAIL":
                before = before._replace(
                    verdict="FAIL"
                )  # It may be new, and have passed all along.
                does = "pass" if after.verdict == "PASS" else f"be an ERROR: {after.reasons}"
                blockers.append(f"The bad reference part {part.name} would {does}")
            counts[before.verdict, after.verdict] += 1
            if before.verdict != after.verdict:
                mark = marks.get(part.id)
                flips.append(_flip(part, before, after, None if mark is None else mark.quality))
        if trial.refusal is not None and not blockers:
            blockers.append(trial.refusal)
        if trial.rejudge.rules.parts.track_class:
            skipped["tracked"] += len(self._kept.recent)
        flips.sort(key=_danger)
        tried = [part for part in parts if isinstance(trial.verdicts.get(part.id), Judged)]
        notes = (*trial.notes, *self._notes(trial.rejudge.rules, tried, is_done))
        return Preview(
            is_done, done, len(parts), tuple(flips), counts, +skipped, tuple(blockers), notes
        )

    def _notes(self, rules: Rules, parts: list[KeptPart], is_done: bool) -> tuple[str, ...]:
        notes = []
        if self._failure is not None:
            notes.append(f"The preview has stopped: {self._failure}")
        if not any(part.is_bad for part in rules.reference_parts):
            notes.append("This job has no bad reference part, so nothing stops a blinding change.")
        if not self._kept.is_complete:
            notes.append("The records are being indexed, so the newest parts are missing.")
        kinds = {part.verdict for part in parts if not part.is_reference}
        for verdict, unknown in (("FAIL", "would now pass"), ("PASS", "would now be rejected")):
            if is_done and verdict not in kinds:
                notes.append(f"No kept {verdict} was tried, so it is not known how many {unknown}.")
        return tuple(notes)


def skipped_text(reason: str, parts: int) -> str:
    """Say why some parts were not run again."""
    return f"{parts:,} part(s) {SKIPPED[reason]}."


def _flip(part: KeptPart, before: Judged, after: Judged, mark: str | None) -> Flip:
    shown = after if after.verdict == "FAIL" else before
    return Flip(
        id=part.id,
        part=part.name,
        time=part.time,
        before=before.verdict,
        after=after.verdict,
        reasons_before=before.reasons,
        reasons_after=after.reasons,
        is_reference=part.is_reference,
        mark=mark,
        image=shown.image,
        images=len(part.images),
    )


def _danger(flip: Flip) -> tuple[int, bool, bool]:
    kind = flip.before, flip.after
    rank = _ORDER.index(kind) if kind in _ORDER else len(_ORDER) + VERDICTS.index(flip.before)
    return rank, not flip.is_reference, flip.mark != "bad"

"""`Line`: the queue of parts. Each leaves it once, in order, and no later than its deadline.

It also holds the `Pairing`, under the same lock. It starts no thread and is given its clock: the
station's threads call it, and so does the simulated plant.
"""

import itertools
import math
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from boxwright.errors import InputError
from boxwright.inspection.causes import Cause, Fault
from boxwright.inspection.engine import Outcome
from boxwright.inspection.result import WITHDRAWS, TagValue, checked_tags
from boxwright.sources.frame import Frame
from boxwright.station.alarms import Alarms
from boxwright.station.errors import BusyError, NotReadyError
from boxwright.station.jobs import Job
from boxwright.station.pairing import PairedCamera, Pairing, Timing
from boxwright.station.tickets import ImageFile, Ticket
from boxwright.storage.files import MB

# A part that comes by itself cannot be refused. So many ERRORs may wait behind a full queue, and
# they keep their images until those take so much memory.
_MAX_OVERFLOW = 1000
_MAX_OVERFLOW_BYTES = 512 * MB
_MAX_NAME_LENGTH = 1000


class LineHooks(NamedTuple):
    """What a line asks of its station, while it holds its lock.

    `admit` has the last word on a part that would be taken, and is told if it came as a challenge
    part. It returns the reason if it is not taken.
    """

    job: Callable[[], Job | None]
    why_not_ready: Callable[[], str | None]
    usual_tags: Callable[[], dict[str, TagValue]]
    on_taken: Callable[[Ticket], None]
    admit: Callable[[Ticket, bool], str | None] = lambda ticket, is_challenge: None


class Line:
    """Takes parts, gives them their frames, and hands them on to be judged and delivered.

    The tag `source` says how a part came: by "trigger", by "submit", or from the "camera".
    """

    def __init__(
        self,
        hooks: LineHooks,
        cameras: Sequence[PairedCamera],
        timing: Timing,
        queue_size: int,
        alarms: Alarms,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.timing = timing
        self._hooks, self._queue_size, self._alarms, self._clock = hooks, queue_size, alarms, clock
        self._names = tuple(camera.name for camera in cameras)
        self._pairing = Pairing(cameras, timing)
        self._shown_doubt: tuple[Fault, bool] | None = None
        self._tickets: deque[Ticket] = deque()
        self._unjudged: deque[Ticket] = deque()
        self._being_judged: deque[Ticket] = deque()
        self._is_closing = False
        self._lock = threading.Lock()
        self._for_judge = threading.Condition(self._lock)
        self._for_helpers = threading.Condition(self._lock)
        self._turn_ended = threading.Condition(self._lock)
        self._for_deliverer = threading.Condition(self._lock)
        self._frames_came = threading.Condition(self._lock)

    def __len__(self) -> int:
        return len(self._tickets)

    # Parts come in

    def trigger(
        self,
        part: str | int | None,
        tags: Mapping[str, TagValue] | None,
        is_challenge: bool = False,
    ) -> Ticket:
        """Take a part whose frames have yet to come, or raise."""
        with self._lock:
            now, ticket = self._clock(), None
            self._pairing.tick(now)
            self._show_doubt()
            try:
                ticket = self._take(
                    part, tags, "trigger", [None] * len(self._names), now, is_challenge
                )
            finally:
                self._pairing.trigger(ticket, now)
                self._wake()
        return ticket

    def miss_trigger(self) -> None:
        """Learn of a trigger that was turned away before it came here."""
        with self._lock:
            self._pairing.trigger(None, self._clock())
            self._wake()

    def submit(
        self,
        part: str | int | None,
        tags: Mapping[str, TagValue] | None,
        views: list[Frame | ImageFile | None],
    ) -> Ticket:
        """Take a part with its images, or raise."""
        with self._lock:
            ticket = self._take(part, tags, "submit", views, self._clock())
            self._wake()
        return ticket

    # Frames come in. Each call returns whether the frame will be judged.

    def answer(self, view: int, ticket: Ticket, frame: Frame, asked_at: float) -> bool:
        """Take the frame that a camera was asked for on behalf of this part."""
        with self._lock:
            self._pairing.answer(view, ticket, frame, asked_at, self._clock())
            self._wake()
            return ticket.is_open

    def arrive(self, view: int, frame: Frame) -> bool:
        """Take a frame that came by itself."""
        with self._lock:
            ticket = self._pairing.arrive(view, frame, self._clock(), self._take_unannounced)
            self._wake()
            return ticket is not None and ticket.is_open

    def lose_camera(self, view: int, message: str) -> None:
        """Learn that a camera is gone."""
        with self._lock:
            self._pairing.lose_camera(view, Fault(Cause.CAMERA_FAILED, message), self._clock())
            self._wake()

    # Tracked parts

    def track_frame(self, fault: Fault | None) -> None:
        """Count a frame of a free-running camera, with its fault if it has one."""
        with self._lock:
            self._pairing.track_frame(fault)

    def note_gap(self, fault: Fault) -> int:
        """Learn that the belt has moved on unseen. Return the number of the next frame."""
        with self._lock:
            self._pairing.note_gap(fault)
            return self._pairing.frames_tracked

    def doubt_of_track(self, first_frame: int, patience: int) -> Fault | None:
        """Return the fault of a track that has just ended, unless all of its part was seen."""
        with self._lock:
            return self._pairing.doubt_of_track(first_frame, patience)

    def add_tracked(self, job: Job, outcome: Outcome, seen_at: float) -> None:
        """Take a part that has been judged. Its deadline runs from its track's last frame."""
        with self._lock:
            ticket = self._ticket(outcome.result.part, job, "camera", {}, seen_at)
            ticket.outcome = outcome
            self._enter_whatever_happens(ticket)
            self._wake()

    # Getting in step again

    def tick(self) -> None:
        """Let time pass. Call it several times a second."""
        with self._lock:
            self._pairing.tick(self._clock())
            self._wake()

    def flush_if_needed(self, view: int, flush: Callable[[], None]) -> None:
        """Call `flush` if the pairing waits for this camera to drop the frames that it holds."""
        with self._lock:
            began_at = self._clock()
            if not self._pairing.needs_flush(view, began_at):
                return
        flush()
        with self._lock:
            self._pairing.flushed(view, began_at)

    @property
    def awaits_files(self) -> bool:
        """Whether a run that started now could be sent a file of this one's parts."""
        with self._lock:
            return self._pairing.awaits_files

    def wait_for_frames(self) -> None:
        """Wait until each part that has been taken has its frames, or its deadline has passed."""
        with self._lock:
            self._frames_came.wait_for(
                lambda: not any(each.is_open and each.missing_cameras for each in self._tickets),
                self.timing.deadline,
            )

    def inherit_debt(self) -> None:
        """Learn that the run before this one ended while it awaited files."""
        with self._lock:
            self._pairing.inherit_debt(self._clock())
            self._wake()

    def reset(self) -> None:
        """Take a person's word that no camera holds a file back."""
        with self._lock:
            self._pairing.reset()
            self._pairing.tick(self._clock())
            self._wake()

    # Parts go out

    def next_to_judge(self, *, wait: bool = False) -> Ticket | None:
        """Return the next part, once it has its frames or its fault. Then call `judged`.

        With `wait`, None means that the line has closed.
        """
        with self._lock:
            while not self._can_judge():
                if not wait or (self._is_closing and not self._unjudged):
                    return None
                self._for_judge.wait()
            return self._begin_judging()

    def next_to_help_with(self, *, wait: bool = False) -> Ticket | None:
        """Do as `next_to_judge`, but only while parts pile up behind one that is being judged."""
        with self._lock:
            if wait:
                self._for_helpers.wait_for(lambda: self._has_backlog() or self._is_closing)
            return self._begin_judging() if self._has_backlog() else None

    @property
    def is_judging_several(self) -> bool:
        """Whether parts are being judged side by side, or are about to be."""
        with self._lock:
            return len(self._being_judged) > 1 or self._has_backlog()

    def wait_for_turn(self, ticket: Ticket) -> None:
        """Wait until `judged` has been called for each part before this one."""
        with self._lock:
            self._turn_ended.wait_for(lambda: self._being_judged[0] is ticket)

    def judged(self, ticket: Ticket, outcome: Outcome | Fault | None) -> None:
        """Take what came of a part. It is of no use to one that has its result."""
        with self._lock:
            self._being_judged.remove(ticket)
            self._turn_ended.notify_all()
            if isinstance(outcome, Fault):
                ticket.fail(outcome)
            elif not ticket.is_done:
                ticket.outcome = outcome
            if isinstance(outcome, Outcome) and ticket.cameras:
                self._check_for_repeats(outcome)
            self._for_deliverer.notify()

    def next_settled(self, *, wait: bool = False) -> Ticket | None:
        """Return the oldest part, once nothing can change its result any more.

        With `wait`, None means that the line has closed.
        """
        with self._lock:
            while True:
                now = self._clock()
                if now >= self._pairing.next_tick_at:
                    self._pairing.tick(now)
                    self._wake()
                if self._tickets and now >= self._settles_at(self._tickets[0]):
                    return self._settle(self._tickets.popleft(), now)
                if not wait or (self._is_closing and not self._tickets):
                    return None
                seconds = self.next_change_at - now
                self._for_deliverer.wait(None if seconds == math.inf else seconds)

    @property
    def next_change_at(self) -> float:
        """The time at which `next_settled` has work, even if nothing else happens."""
        settles_at = self._settles_at(self._tickets[0]) if self._tickets else math.inf
        return min(settles_at, self._pairing.next_tick_at)

    def close(self) -> None:
        """No more frames will come. Let the threads end once every part has its result."""
        fault = Fault(Cause.STATION_STOPPED, "the station was stopped before its frames came")
        with self._lock:
            for ticket in self._tickets:
                if ticket.missing_cameras:
                    ticket.fail(fault)
            self._is_closing = True
            self._wake()

    def _take(
        self,
        part: str | int | None,
        tags: Mapping[str, TagValue] | None,
        source: str,
        views: list[Frame | ImageFile | None],
        now: float,
        is_challenge: bool = False,
    ) -> Ticket:
        name = None if part is None else str(part)
        if name is not None and len(name) > _MAX_NAME_LENGTH:
            raise InputError(f"a part's name may have {_MAX_NAME_LENGTH:,} characters at most")
        own_tags = checked_tags(tags)
        if WITHDRAWS in own_tags:
            raise InputError(f"the tag {WITHDRAWS!r} is the station's own. Choose another name")
        if reason := self._hooks.why_not_ready():
            raise NotReadyError(reason)
        if self._is_closing:
            raise NotReadyError("the station has been stopped")
        if len(self._tickets) >= self._queue_size:
            raise BusyError(f"{len(self._tickets)} parts are waiting already. Try again later")
        ticket = self._ticket(name, self._hooks.job(), source, own_tags, now)
        if reason := self._hooks.admit(ticket, is_challenge):
            raise NotReadyError(reason)
        ticket.views, ticket.cameras = views, self._names if source == "trigger" else ()
        self._enter(ticket)
        return ticket

    def _take_unannounced(self) -> Ticket:
        self._show_doubt()
        ticket = self._ticket(None, self._hooks.job(), "camera", {}, self._clock())
        ticket.views, ticket.cameras = [None] * len(self._names), self._names
        ticket.fault = self._pairing.doubt
        self._enter_whatever_happens(ticket)
        return ticket

    def _ticket(
        self,
        part: str | None,
        job: Job | None,
        source: str,
        own_tags: Mapping[str, TagValue],
        now: float,
    ) -> Ticket:
        tags = self._hooks.usual_tags() | dict(own_tags)
        tags |= {"job": None if job is None else job.table.number, "source": source}
        ticket = Ticket(part or uuid.uuid4().hex[:12], job, tags, now, now + self.timing.deadline)
        ticket.future.set_running_or_notify_cancel()  # A part cannot be called back.
        return ticket

    def _enter(self, ticket: Ticket) -> None:
        self._hooks.on_taken(ticket)
        self._tickets.append(ticket)
        # One that is an ERROR already must not wait for a judge, which may hang, with its frames.
        if ticket.outcome is None and ticket.is_open:
            self._unjudged.append(ticket)

    def _enter_whatever_happens(self, ticket: Ticket) -> None:
        waiting = len(self._tickets)
        if waiting >= self._queue_size:
            ticket.fault = Fault(Cause.OVERLOADED, f"{waiting} parts were waiting when it came")
        else:
            reason = self._hooks.why_not_ready() or self._hooks.admit(ticket, False)
            if reason and not _is_error(ticket.outcome):
                ticket.fail(Fault(Cause.NOT_READY, f"the station was not ready: {reason}"))
        if waiting >= self._queue_size + _MAX_OVERFLOW:
            ticket.is_done = True
            self._raise_dropped("no record")
            return
        overflow = itertools.islice(self._tickets, self._queue_size, None)
        if sum(each.image_bytes for each in overflow) >= _MAX_OVERFLOW_BYTES:
            ticket.outcome, ticket.is_done = None, True  # So it holds no images.
            if "parts_dropped" not in self._alarms:
                self._raise_dropped("no images")
        self._enter(ticket)

    def _raise_dropped(self, what: str) -> None:
        message = f"Parts came faster than they could be recorded, and some have {what}"
        cure = "Stop the line, and inspect the parts again"
        self._alarms.set("parts_dropped", message, cure, stops_line=True, needs_reset=True)

    def _check_for_repeats(self, outcome: Outcome) -> None:
        """Only the engine compares pixels, so the pairing hears of a repeated frame this late."""
        for view, image in enumerate(outcome.images):
            is_repeat = image.fault is not None and image.fault.cause is Cause.REPEATED_FRAME
            if is_repeat and (doubt := self._pairing.note_repeat(view, self._clock())):
                for later in (*self._being_judged, *self._unjudged):
                    if later.cameras:
                        later.fail(doubt)
                self._wake()

    def _can_judge(self, place: int = 0) -> bool:
        if len(self._unjudged) <= place:
            return False
        ticket = self._unjudged[place]
        return ticket.fault is not None or not ticket.missing_cameras

    def _has_backlog(self) -> bool:
        """Whether two parts wait behind one in hand. A single one is quicker with all the cores."""
        if not (self._being_judged and self._can_judge() and self._can_judge(1)):
            return False
        tickets = self._being_judged[-1], self._unjudged[0]
        return all(each.job is not None and each.job.engine.can_share_cores for each in tickets)

    def _begin_judging(self) -> Ticket:
        self._being_judged.append(self._unjudged.popleft())
        self._wake_judges()
        return self._being_judged[-1]

    def _settles_at(self, ticket: Ticket) -> float:
        if ticket.fault is not None:
            return -math.inf
        return ticket.due if ticket.outcome is None else min(ticket.held_until, ticket.due)

    def _settle(self, ticket: Ticket, now: float) -> Ticket:
        may_pass = ticket.outcome is None or ticket.outcome.result.passed
        if now >= ticket.due and may_pass:
            within = f"within the deadline of {self.timing.deadline:g} s"
            if missing := ticket.missing_cameras:
                ticket.fail(
                    Fault(Cause.CAMERA_FAILED, f"camera {missing[0]} gave no frame {within}")
                )
            ticket.fail(Fault(Cause.DEADLINE_MISSED, f"it was not judged {within}"))
        ticket.is_done = True
        self._wake()
        return ticket

    def _wake(self) -> None:
        self._show_doubt()
        self._for_deliverer.notify()
        self._frames_came.notify()
        self._wake_judges()

    def _wake_judges(self) -> None:
        if self._is_closing or self._can_judge():
            self._for_judge.notify()
        if self._is_closing or self._has_backlog():
            self._for_helpers.notify_all()

    def _show_doubt(self) -> None:
        """Keep the alarm `out_of_step` as the pairing is."""
        fault = self._pairing.doubt
        doubt = None if fault is None else (fault, self._pairing.is_owed_files)
        if doubt == self._shown_doubt:
            return
        self._shown_doubt = doubt
        if doubt is None:
            self._alarms.clear("out_of_step")
            return
        fault, is_owed_files = doubt
        cure = (
            f"Pause the line for {self.timing.resync_pause:g} s. If it happens again, check the "
            "trigger's wiring, trigger_window and view_window"
        )
        if is_owed_files:
            cure = (
                "Make sure that the camera holds no image that it has yet to send, if need be by "
                "restarting it. Then reset the faults"
            )
        message = fault.message[0].upper() + fault.message[1:]
        self._alarms.set("out_of_step", message, cure, stops_line=True, needs_reset=is_owed_files)


def _is_error(outcome: Outcome | None) -> bool:
    return outcome is not None and outcome.result.verdict == "ERROR"

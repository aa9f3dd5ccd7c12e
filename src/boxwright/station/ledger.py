"""`Ledger`: puts results on record, and answers for the parts whose records could not be written.

A part is noted in `OpenParts` when it is taken, and crossed out once it has its record. So after a
kill or a crash, the next start knows which parts were lost.
"""

import contextlib
import itertools
import json
import os
import shutil
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Self

from boxwright.errors import FileError
from boxwright.frozen_mapping import FrozenMapping
from boxwright.inspection.causes import Cause, Fault
from boxwright.inspection.engine import Outcome
from boxwright.inspection.result import WITHDRAWS, PartResult, TagValue
from boxwright.records.chain import newest_first
from boxwright.records.keeping import Keeping
from boxwright.records.originals import original_path
from boxwright.records.recorder import Recorder
from boxwright.station.alarms import Alarms
from boxwright.station.evidence_watch import EvidenceWatch
from boxwright.station.settings import Settings
from boxwright.station.tickets import Ticket, as_error, bare_error
from boxwright.storage.files import MB, Volume
from boxwright.workers import Supervisor

OPEN_PARTS_FILE = "open_parts.jsonl"
VERSION = 1

_LINE_BYTES = 1024
_LINES = 256
# Among an open part's tags, this holds its name as a challenge part.
_CHALLENGE_KEY = "boxwright.challenge"
# So many characters of a name fit a line, however they are escaped.
_SHORT_NAME = 64
# So many ERRORs wait for a disk that takes no records. The alarm stands for any more.
_MAX_UNRECORDED = 1000
_RECORDS_SEARCHED = 1000


class Ledger:
    """The output folder of a running station. One station at a time can hold it."""

    def __init__(
        self,
        settings: Settings,
        alarms: Alarms,
        recorder: Recorder,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.recorder = recorder
        self.open_parts = OpenParts(settings.output)
        self._settings, self._alarms, self._clock = settings, alarms, clock
        self._volume = Volume(settings.output)
        self._unrecorded: deque[PartResult] = deque()
        self._evidence = None
        if recorder.originals is not None:
            self._evidence = EvidenceWatch(settings, alarms, recorder.originals, clock)
        self._lock = threading.Lock()
        # In a backup of a running line, a part's record may stand far from the journal's end.
        left_over = [part.id for part in self.open_parts.left_over]
        self._report_lost_parts(recorder.history.recorded_ids(left_over))
        self.look_after_disk()

    @classmethod
    def open(cls, settings: Settings, alarms: Alarms, supervisor: Supervisor) -> Self:
        """Open the output folder, with a recorder that keeps what the settings ask for."""
        table, pictures_budget = settings.originals, round(settings.disk.pictures_mb * MB)
        budget = round(table.budget_mb * MB)
        keeping = Keeping(budget, table.pass_share, table.doubtful_share, table.keep_days)
        recorder = Recorder(
            settings.output,
            keeping if budget else None,
            pictures_budget,
            supervisor=supervisor,
            verdict_first=True,
        )
        try:
            return cls(settings, alarms, recorder)
        except BaseException:
            recorder.close()
            raise

    @property
    def disk_seconds(self) -> float:
        """How long the disk has lately taken over an original, or 0 if that is not known."""
        return 0.0 if self.recorder.originals is None else self.recorder.originals.disk_seconds

    def newest_first(self) -> Iterator[PartResult]:
        """Read the records from the end."""
        return newest_first(self._settings.output)

    def note_taken(self, ticket: Ticket) -> None:
        """Note a part that has yet to get its record."""
        marks = {} if ticket.challenge is None else {_CHALLENGE_KEY: ticket.challenge}
        self.open_parts.note(ticket.id, ticket.part, {**ticket.tags, **marks})

    def record(self, ticket: Ticket, outcome: Outcome, *, awaits_files: bool) -> PartResult:
        """Return the part's result once it is on the disk, or else an ERROR that says why not.

        `awaits_files` is left for the next run, before this part is crossed out.
        """
        self.open_parts.note_awaits_files(awaits_files)
        if ticket.job is not None:
            self.recorder.recipes.expect(ticket.job.rules)
        result = replace(outcome.result, id=ticket.id, tags=FrozenMapping(ticket.tags), live=True)
        result = self._write(Outcome(result, outcome.images), ticket.files)
        if self._evidence is not None:
            self._evidence.note_record(self._clock() - ticket.taken_at)
        if result.passed and self._clock() > ticket.due:
            return self._withdraw(result, outcome)
        return result

    def look_after_disk(self) -> None:
        """Write the records that had to wait, and raise or clear the alarms about space."""
        try:
            self._volume.check()
        except OSError as error:
            self._raise_unwritable(error)
            return
        with self._lock:
            self._write_unrecorded()
        try:
            free_mb = shutil.disk_usage(self._settings.output).free / MB
        except OSError:  # The folder is gone. The next record makes it again, or says why not.
            return
        self.open_parts.follow_path()
        if self._evidence is not None:
            self._evidence.look(free_mb)
        self._judge_space(free_mb)

    def close(self, *, awaits_files: bool) -> None:
        """Finish the pictures and originals, and let go of the folder."""
        with self._lock:
            self._write_unrecorded()
        with contextlib.suppress(OSError):
            self._volume.check()
            self.open_parts.follow_path()
        self.open_parts.note_awaits_files(awaits_files)
        self.open_parts.close(keep_alarm="unclean_stop" in self._alarms)
        self.recorder.close()

    def _write(self, outcome: Outcome, files: dict[int, bytes]) -> PartResult:
        with self._lock:
            self._write_unrecorded()  # They are of earlier parts.
            try:
                result = self.recorder.record(outcome, files)
            except Exception as error:
                self._raise_unwritable(error)
                fault = Fault(Cause.NOT_RECORDED, f"its record could not be written: {error}")
                result = as_error(outcome.result, fault)
                if len(self._unrecorded) < _MAX_UNRECORDED:
                    self._unrecorded.append(result)
                    return result
            self.open_parts.cross_out(result.id)
            return result

    def _withdraw(self, late_pass: PartResult, outcome: Outcome) -> PartResult:
        """Records are never changed, so a second one takes back a PASS that the disk made late."""
        message = f"writing its record took it past the deadline of {self._settings.deadline:g} s"
        self._alarms.set(
            "slow_disk",
            f"Part {late_pass.part} has two records, a PASS and the ERROR that counts: {message}",
            "Check what else is using the disk, or lengthen the deadline",
            needs_reset=True,
        )
        tags = FrozenMapping({**late_pass.tags, WITHDRAWS: late_pass.id})
        error = as_error(late_pass, Fault(Cause.DEADLINE_MISSED, message))
        error = replace(error, id=uuid.uuid4().hex, tags=tags)
        return self._write(Outcome(error, outcome.images), {})

    def _write_unrecorded(self) -> None:
        while self._unrecorded:
            try:
                self.recorder.record_alone(self._unrecorded[0])
            except Exception as error:
                self._raise_unwritable(error)
                return
            self.open_parts.cross_out(self._unrecorded.popleft().id)
        self._alarms.clear("cannot_record")

    def _raise_unwritable(self, error: Exception) -> None:
        cure = "Make room on the disk, or mend it. The station goes on by itself"
        self._alarms.set(
            "cannot_record", f"Records cannot be written: {error}", cure, stops_line=True
        )

    def _judge_space(self, free_mb: float) -> None:
        limits, output = self._settings.disk, self._settings.output
        cure = f"Move the folders failed and originals out of {output}, or make other room"
        if free_mb < limits.stop_mb:
            message = f"The disk is full: under {limits.stop_mb:,g} MB are free"
            self._alarms.set("disk_full", message, cure, stops_line=True)
        else:
            self._alarms.clear("disk_full")
        if limits.stop_mb <= free_mb < limits.warn_mb:
            message = (
                f"The disk is filling: under {limits.warn_mb:,g} MB are free. Originals are kept "
                "only of FAILs and ERRORs, and only while those of PASSes can make room. "
                f"The station stops at {limits.stop_mb:,g} MB"
            )
            self._alarms.set("disk_filling", message, cure)
        else:
            self._alarms.clear("disk_filling")

    def _report_lost_parts(self, recorded: set[str]) -> None:
        lost = [part for part in self.open_parts.left_over if part.id not in recorded]
        for part in self.open_parts.left_over:
            if part.id in recorded:
                self.open_parts.cross_out(part.id)
        # The part of a lone camera begins with its file. Any other may be waiting for one.
        whole = ("submit", "camera") if len(self._settings.cameras) == 1 else ("submit",)
        if any(part.tags.get("source") not in whole for part in lost):
            self.open_parts.note_awaits_files(True)
        self._unrecorded.extend(map(_error_of_lost, lost))
        if not (lost or self.open_parts.was_killed):
            return
        message = "The station was not shut down in good order"
        if lost:
            names = _some([part.part for part in lost])
            message += f". {len(lost)} part(s) had no record, and are now ERRORs: {names}"
        if bare := list(self._parts_without_originals()):
            message += f". The originals of {len(bare)} part(s) were not written: {_some(bare)}"
        cure = "Inspect again the parts that were at the station or have passed it since"
        self._alarms.set("unclean_stop", message, cure, needs_reset=True)

    def _parts_without_originals(self) -> Iterator[str]:
        """Large originals follow their records in order, so a kill can cut off only the last."""
        for result in itertools.islice(self.newest_first(), _RECORDS_SEARCHED):
            named = [image for image in result.images if image.original]
            if named and not result.passed:
                if all(original_path(self._settings.output, image) for image in named):
                    return
                yield result.part


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (", ..." if names[5:] else "")


class OpenPart(NamedTuple):
    """A part that was taken at `time`, in seconds since 1970. Its record is to have this `id`."""

    time: float
    id: str
    part: str
    tags: Mapping[str, TagValue]


class OpenParts:
    """`open_parts.jsonl`: the parts that have been taken and have no record yet.

    The file has a fixed number of lines of a fixed length that are overwritten in place, so it
    works on a full disk. Its first line says whether a station is running. The others are not
    flushed, which would hold up each trigger, so a power cut may leave only that first line.

    Attributes:
        was_killed: whether the run before this one ended without closing the file.
        awaits_files: whether a folder camera may yet write the file of a part that has its record.
        left_over: the parts that it left, the oldest first.
    """

    def __init__(self, folder: Path) -> None:
        path = self._path = folder / OPEN_PARTS_FILE
        content = path.read_bytes() if path.exists() else b""
        lines = [content[n * _LINE_BYTES : (n + 1) * _LINE_BYTES] for n in range(_LINES)]
        self.was_killed, self.awaits_files = _read_heading(lines[0], path)
        parts = {number: part for number in range(1, _LINES) if (part := _parsed(lines[number]))}
        self.left_over = sorted(parts.values(), key=lambda part: part.time)
        self._line_of = {part.id: number for number, part in parts.items()}
        self._free = [number for number in range(_LINES - 1, 0, -1) if number not in parts]
        self._lock = threading.Lock()
        self._file = path.open("r+b" if content else "w+b", buffering=0)
        for number in range(len(content) // _LINE_BYTES, _LINES):
            self._write(number, "")
        self._write_heading(is_running=True)

    def note(self, part_id: str, part: str, tags: Mapping[str, TagValue]) -> None:
        """Note a part. Tags and the end of a name that do not fit a line are left out."""
        text = json.dumps(OpenPart(time.time(), part_id, part, dict(tags)))
        if len(text) >= _LINE_BYTES:
            text = json.dumps(OpenPart(time.time(), part_id, part[:_SHORT_NAME], {}))
        with self._lock:
            if self._free:
                self._line_of[part_id] = self._free.pop()
                self._write(self._line_of[part_id], text)

    def cross_out(self, part_id: str) -> None:
        """Forget a part that has its record."""
        with self._lock:
            if part_id in self._line_of:
                self._free.append(self._line_of.pop(part_id))
                self._write(self._free[-1], "")

    def note_awaits_files(self, awaits_files: bool) -> None:
        """Leave word for the next run, in case this one ends now."""
        with self._lock:
            if awaits_files != self.awaits_files:
                self.awaits_files = awaits_files
                self._write(0, self._heading(is_running=True))

    def follow_path(self) -> None:
        """If the output folder has been moved away, go on in the new one, where a start looks."""
        with contextlib.suppress(OSError):
            if self._path.exists():
                return
            with self._lock:
                moved, self._file = self._file, self._path.open("x+b", buffering=0)
                with moved:
                    moved.seek(0)
                    self._file.write(moved.read())
                    moved.truncate(0)

    def close(self, *, keep_alarm: bool) -> None:
        """Note that the run has ended in good order, unless the next must tell of a kill again."""
        with self._lock:
            self._write_heading(is_running=keep_alarm)
            self._file.close()

    def _heading(self, *, is_running: bool) -> str:
        heading = {"version": VERSION, "running": is_running, "awaits_files": self.awaits_files}
        return json.dumps(heading)

    def _write_heading(self, *, is_running: bool) -> None:
        self._write(0, self._heading(is_running=is_running))
        with contextlib.suppress(OSError):
            os.fsync(self._file.fileno())

    def _write(self, number: int, text: str) -> None:
        with contextlib.suppress(OSError):  # A failing disk shows at the part's record.
            self._file.seek(number * _LINE_BYTES)
            self._file.write(text.encode().ljust(_LINE_BYTES - 1) + b"\n")


def _read_heading(line: bytes, path: Path) -> tuple[bool, bool]:
    """Return whether the station was running, and whether it awaited files."""
    if not line.strip():
        return False, False
    try:
        heading = json.loads(line)
        version, is_running = heading["version"], heading["running"]
    except (ValueError, KeyError, TypeError):
        return True, True  # Only a crash tears it.
    if version != VERSION:
        raise FileError(path, f"has version {version!r}", "Upgrade Boxwright")
    return bool(is_running), bool(heading.get("awaits_files"))


def _parsed(line: bytes) -> OpenPart | None:
    try:
        taken, part_id, part, tags = json.loads(line)
        return OpenPart(float(taken), str(part_id), str(part), dict(tags))
    except (ValueError, TypeError):
        return None


def _error_of_lost(part: OpenPart) -> PartResult:
    taken = datetime.fromtimestamp(part.time).astimezone().isoformat(timespec="milliseconds")
    message = f"it was taken at {taken}, and the station stopped before it had a record"
    error = bare_error(part.part, Fault(Cause.STATION_STOPPED, message))
    tags = dict(part.tags)
    challenge = str(tags.pop(_CHALLENGE_KEY, "")) or None
    return replace(error, id=part.id, tags=FrozenMapping(tags), challenge=challenge)

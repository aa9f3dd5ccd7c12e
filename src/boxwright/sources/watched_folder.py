"""`WatchedFolder`: the images that a camera drops in a folder, each once it is finished.

File events and a scanning thread both report into one queue. A reported file waits until its
writer has closed it, or where that cannot be known, until it has stopped changing.

Reports come late, twice and out of order, and a file's times can change without its content, or
its content without its times. So a report only says where to look. Whether a file that was handed
over lately has to be handed over again is decided by its content.
"""

import itertools
import logging
import os
import queue
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import TracebackType
from typing import NamedTuple, Self

from boxwright.errors import InputError
from boxwright.sources import file_state
from boxwright.sources.files import Still, is_picture
from boxwright.sources.folder_changes import (
    TELLS_OF_CLOSING,
    TIME_STEP_SECONDS,
    FileEvent,
    FolderScan,
    start_events,
)
from boxwright.sources.frame import Frame
from boxwright.workers import Supervisor

logger = logging.getLogger(__name__)

# Where nothing says that a file is closed, it is taken once it has not changed for this long.
SETTLE_SECONDS = 0.5
# A file that stays open, or undecodable, for this long without a change is given up on.
PATIENCE_SECONDS = 10.0

_RECHECK_SECONDS = 0.01
_POLL_SECONDS = 0.1
_SWEEP_STEP = 200
# Scanning rests this many times as long as it works: 0.5% of a core beside events, and 1% alone.
_REST_BESIDE_EVENTS = 200
_REST_WHEN_POLLING = 100
_LONGEST_REST_SECONDS = 1.0
# Even a fine file time moves in ticks. Without events, a second write in one would not show.
_TICK_SECONDS = 0.02
_FILES_REMEMBERED = 1024

_WRITES = (FileEvent.CREATED, FileEvent.WRITTEN, FileEvent.MOVED_IN)

IsOnRecord = Callable[[Still, str], bool]


class Arrival(NamedTuple):
    """A finished image, or one with an `error`.

    Attributes:
        signature: how its file looked.
        seen_at, first_seen_at: when its last change was seen and its first, by `time.monotonic`.
    """

    frame: Frame
    signature: str
    seen_at: float
    first_seen_at: float


@dataclass
class _WaitingFile:
    """A file that has been reported. `signature` is None while it is not there."""

    still: Still
    signature: str | None = None
    first_seen_at: float = field(default_factory=time.monotonic)
    changed_at: float = field(default_factory=time.monotonic)
    last_event: FileEvent | None = None
    was_written: bool = False
    is_surely_new: bool = False
    undecodable_signature: str | None = None

    @property
    def quiet_for(self) -> float:
        return time.monotonic() - self.changed_at

    def has_changed(self) -> bool:
        """Look at the file again."""
        signature = file_state.signature_of(self.still.path)
        if signature == self.signature:
            return False
        self.signature, self.changed_at = signature, time.monotonic()
        return True

    def looks_finished(self, is_open: bool | None) -> bool:
        """Go by the events, or else by the file's looks, where nothing says whether it is open."""
        if is_open or self.signature == self.undecodable_signature:
            return False
        if self.last_event in (FileEvent.CLOSED, FileEvent.MOVED_IN):
            return True
        if is_open is False:
            # If its closing is about to be reported, that must not be taken for a later write's.
            awaits_closing = TELLS_OF_CLOSING and self.last_event is not None
            return self.quiet_for >= (SETTLE_SECONDS if awaits_closing else _TICK_SECONDS)
        if self.last_event is FileEvent.WRITTEN and TELLS_OF_CLOSING:
            return False
        return self.quiet_for >= SETTLE_SECONDS and not file_state.ends_in_zeros(self.still.path)


class _HandedOver(NamedTuple):
    sha256: str | None
    signature: str
    seen_at: float


class WatchedFolder:
    """Hands over each image under a folder once, and again whenever it is rewritten.

    Args:
        root: the folder.
        is_on_record: is asked about each file that may be old, with its signature, on any thread.
        poll: do without file events, as is done anyway on a share that is recognised.
        supervisor: starts the scanning thread.
    """

    def __init__(
        self,
        root: Path,
        is_on_record: IsOnRecord,
        *,
        poll: bool = False,
        supervisor: Supervisor | None = None,
    ) -> None:
        self._root = Path(os.path.abspath(root))
        self._check_is_there()
        self._is_on_record = is_on_record
        self._is_share = file_state.is_on_network_share(self._root)
        self._scan = FolderScan(self._root)
        self._reports: queue.SimpleQueue[tuple[str, FileEvent] | Exception] = queue.SimpleQueue()
        self._waiting: dict[str, _WaitingFile] = {}
        self._handed_over: dict[str, _HandedOver] = {}  # The latest comes last.
        self._has_scanned = threading.Event()
        self._should_list = threading.Event()
        self._is_closing = False
        self._events = None
        if self._is_share:
            logger.info("%s is on a network share, so it is polled", self._root)
        elif not poll:
            self._events = start_events(self._root, self._on_event, self._should_list.set)
        self._scanner = (supervisor or Supervisor()).start(
            f"the scan of {self._root}", self._keep_scanning
        )

    @property
    def is_idle(self) -> bool:
        """Whether every image that is known to be there has been handed over."""
        return self._has_scanned.is_set() and self._reports.empty() and not self._waiting

    def next_image(self, timeout: float) -> Arrival | None:
        """Return the finished image that has waited longest, or None if none comes in time."""
        deadline, wait = time.monotonic() + timeout, 0.0
        while True:
            self._take_reports(wait)
            if arrival := self._first_finished():
                return arrival
            wait = deadline - time.monotonic()
            if wait <= 0:
                self._check_is_there()
                return None
            if self._waiting:
                wait = min(wait, _RECHECK_SECONDS)

    def close(self) -> None:
        """Stop the events and the scanning."""
        self._is_closing = True
        self._should_list.set()
        if self._events is not None:
            self._events.stop()
            self._events.join()
        self._scanner.join()

    # On the caller's thread

    def _take_reports(self, wait: float) -> None:
        try:
            item = self._reports.get(timeout=wait)
            for _ in range(self._reports.qsize()):
                self._add_report(item)
                item = self._reports.get_nowait()
            self._add_report(item)
        except queue.Empty:
            return

    def _add_report(self, item: tuple[str, FileEvent] | Exception) -> None:
        if isinstance(item, Exception):
            raise item
        path, event = item
        if event is FileEvent.MOVED_ON:  # It is not lost, but reported under its new name.
            if path in self._waiting and file_state.signature_of(path) is None:
                del self._waiting[path]
            return
        still = self._scan.still_at(path)
        if still is None:
            return
        waiting = self._waiting.setdefault(path, _WaitingFile(still))
        if event not in (FileEvent.FOUND, FileEvent.DOUBTED):
            waiting.last_event = event
        waiting.was_written |= event in _WRITES  # A file that is only touched is closed too.
        waiting.is_surely_new |= waiting.was_written or event is FileEvent.FOUND
        waiting.has_changed()

    def _first_finished(self) -> Arrival | None:
        arrival, done = None, []
        for path, waiting in self._waiting.items():
            waiting.has_changed()
            if waiting.signature is None:
                is_done, arrival = self._look_at_lost(waiting)
            else:
                is_done, arrival = self._look_at(waiting, waiting.signature)
            if is_done:
                done.append(path)
            if arrival is not None:
                break
        for path in done:
            self._scan.note(path, self._signature_to_note(self._waiting[path]))
            del self._waiting[path]
        return arrival

    def _look_at(self, waiting: _WaitingFile, signature: str) -> tuple[bool, Arrival | None]:
        """Return whether the file is done with, and its image unless that is old."""
        still, earlier = waiting.still, self._handed_over.get(waiting.still.path)
        if earlier is None and signature == self._scan.noted_signature(still.path):
            return True, None
        is_overdue = waiting.quiet_for >= PATIENCE_SECONDS
        is_open = None if self._is_share else file_state.is_open_for_writing(still.path)
        if not (is_overdue or waiting.looks_finished(is_open)):
            return False, None
        if earlier is None and not waiting.is_surely_new and self._is_on_record(still, signature):
            return True, None
        frame = still.read()
        if waiting.has_changed():
            return False, None
        if earlier is not None and frame.sha256 == earlier.sha256:
            # A frozen camera writes the same bytes again, and that is a part of its own.
            is_rewritten = file_state.is_later_write(signature, earlier.signature)
            if not (waiting.was_written and is_rewritten):
                return True, None
        if is_open:
            frame = replace(frame, image=None, error=f"{frame.name} was left open by its writer")
        if frame.error and not is_overdue:
            waiting.undecodable_signature = signature  # Some writers close a file, and go on.
            return False, None
        self._handed_over.pop(still.path, None)
        self._handed_over[still.path] = _HandedOver(frame.sha256, signature, waiting.changed_at)
        if len(self._handed_over) > _FILES_REMEMBERED:
            del self._handed_over[next(iter(self._handed_over))]
        return True, Arrival(frame, signature, waiting.changed_at, waiting.first_seen_at)

    def _look_at_lost(self, waiting: _WaitingFile) -> tuple[bool, Arrival | None]:
        """An image that was written, and removed before it was taken, was a part all the same."""
        still = waiting.still
        if not waiting.is_surely_new:
            return True, None
        # Without events it may merely have been renamed. And a report may be of an earlier write.
        if not waiting.was_written or still.path in self._handed_over:
            logger.warning("%s was gone before it could be looked at", still.name)
            return True, None
        if waiting.quiet_for < SETTLE_SECONDS:  # A report of its new name may be on its way.
            return False, None
        error = f"{still.name} was removed before it could be inspected"
        frame = Frame(0, Path(still.path), still.name, still.clip, None, None, error)
        return True, Arrival(frame, "", waiting.changed_at, waiting.first_seen_at)

    def _signature_to_note(self, waiting: _WaitingFile) -> str | None:
        """None has the scan report the file again, for as long as a write might not show."""
        signature, earlier = waiting.signature, self._handed_over.get(waiting.still.path)
        if (
            self._events is None
            and earlier
            and signature
            and file_state.has_coarse_times(signature)
        ):
            return None if time.monotonic() - earlier.seen_at < TIME_STEP_SECONDS else signature
        return signature

    def _check_is_there(self) -> None:
        if not self._root.is_dir():
            raise InputError(f"{self._root} is gone, so nothing is being inspected")

    # On the other threads

    def _on_event(self, path: str, event: FileEvent) -> None:
        name = os.path.basename(path)
        if name.startswith(".") or not is_picture(name):
            return
        if self._scan.still_at(path):
            self._reports.put((path, event))
        elif event is not FileEvent.WRITTEN:
            self._should_list.set()

    def _keep_scanning(self) -> None:
        try:
            self._report(self._scan.new_images())
            self._has_scanned.set()
            while not self._is_closing:
                self._sweep()
        except Exception as error:  # Or nothing would be inspected, and nobody would know.
            self._reports.put(error)
            if not isinstance(error, OSError | InputError):  # The caller can mend those.
                raise

    def _sweep(self) -> None:
        """Look at every known image once, in steps, and list the changed folders between them."""
        changed = self._scan.changed_images()
        step: list[str | None] = [None]
        while step and not self._is_closing:
            has_events = self._has_events()
            started = time.thread_time()
            step = list(itertools.islice(changed, _SWEEP_STEP))
            paths = list(filter(None, step))
            if not has_events or not step or self._should_list.is_set():
                self._should_list.clear()
                paths += self._scan.new_images()
            # Only the looking earns a rest. Asking for a file's record can take long, but is rare.
            worked = time.thread_time() - started
            self._report(paths)
            if has_events:
                rest = worked * _REST_BESIDE_EVENTS
            else:
                rest = min(worked * _REST_WHEN_POLLING, _LONGEST_REST_SECONDS)
            if not self._is_closing:
                self._should_list.wait(max(rest, _POLL_SECONDS))

    def _has_events(self) -> bool:
        """If one of watchdog's threads has died, the folder is polled."""
        events = self._events
        return events is not None and all(t.is_alive() for t in (events, *events.emitters))

    def _report(self, paths: Iterable[str]) -> None:
        for path in paths:
            if self._is_closing:
                return
            still, signature = self._scan.still_at(path), file_state.signature_of(path)
            if still is None or signature is None or path in self._waiting:
                continue
            # A write changes a file's times before its content, so an open one may only look old.
            is_open = not self._is_share and file_state.is_open_for_writing(path)
            if is_open or path in self._handed_over:
                self._reports.put((path, FileEvent.DOUBTED))
            elif not self._is_on_record(still, signature):
                self._reports.put((path, FileEvent.FOUND))
            elif path not in self._waiting:
                self._scan.note(path, signature)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self.close()

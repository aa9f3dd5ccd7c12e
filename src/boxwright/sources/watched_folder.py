"""`WatchedFolder`: the images that a camera drops in a folder, each once it is finished.

File events and a scanning thread both report into one queue. A reported file waits until its
writer has closed it, or where that cannot be known, until it has stopped changing.
"""

import itertools
import logging
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import TracebackType
from typing import NamedTuple, Self

from boxwright.errors import InputError
from boxwright.media.images import IMAGE_SUFFIXES
from boxwright.sources import file_state
from boxwright.sources.files import UNREAD_SUFFIXES, Still
from boxwright.sources.folder_events import TELLS_OF_CLOSING, News, start_events
from boxwright.sources.folder_scan import FolderScan
from boxwright.sources.frame import Frame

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

IsOnRecord = Callable[[Still, str], bool]


class Arrival(NamedTuple):
    """A finished image, or one with an `error`. `seen_at` is its last change, by `monotonic`."""

    frame: Frame
    signature: str
    seen_at: float


@dataclass
class _Waiting:
    still: Still
    signature: str | None = None
    changed_at: float = 0.0
    last_event: News | None = None
    is_surely_new: bool = False
    undecodable_signature: str | None = None


def _looks_finished(waiting: _Waiting, quiet_for: float) -> bool:
    """Go by the events, or else by the file's looks, where nothing says whether it is open."""
    if waiting.last_event in (News.CLOSED, News.MOVED_IN):
        return True
    if waiting.last_event is News.WRITTEN and TELLS_OF_CLOSING:
        return False
    return quiet_for >= SETTLE_SECONDS and not file_state.ends_in_zeros(waiting.still.path)


class WatchedFolder:
    """`is_on_record` is asked about each old file, with its signature, on the scanning thread."""

    def __init__(self, root: Path, is_on_record: IsOnRecord, *, poll: bool = False) -> None:
        self._root = Path(os.path.abspath(root))
        self._check_is_there()
        self._is_on_record = is_on_record
        self._is_share = file_state.is_on_network_share(self._root)
        self._scan = FolderScan(self._root)
        self._news: queue.SimpleQueue[tuple[str, News] | Exception] = queue.SimpleQueue()
        self._waiting: dict[str, _Waiting] = {}
        self._has_scanned = threading.Event()
        self._should_list = threading.Event()
        self._is_closing = False
        self._events = None
        if self._is_share:
            logger.info("%s is on a network share, so it is polled", self._root)
        elif not poll:
            self._events = start_events(self._root, self._on_event, self._should_list.set)
        self._scanner = threading.Thread(target=self._keep_scanning, name="boxwright-scan")
        self._scanner.daemon = True
        self._scanner.start()

    @property
    def is_idle(self) -> bool:
        """Whether every image that is known to be there has been handed over."""
        return self._has_scanned.is_set() and self._news.empty() and not self._waiting

    def next_image(self, timeout: float) -> Arrival | None:
        """Return the finished image that has waited longest, or None if none comes in time."""
        deadline, wait = time.monotonic() + timeout, 0.0
        while True:
            self._take_news(wait)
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

    def _take_news(self, wait: float) -> None:
        try:
            item = self._news.get(timeout=wait)
            for _ in range(self._news.qsize()):
                self._add_news(item)
                item = self._news.get_nowait()
            self._add_news(item)
        except queue.Empty:
            return

    def _add_news(self, item: tuple[str, News] | Exception) -> None:
        if isinstance(item, Exception):
            raise item
        path, news = item
        still = self._scan.still_at(path)
        if still is None:
            return
        waiting = self._waiting.setdefault(path, _Waiting(still))
        if news is not News.FOUND:
            waiting.last_event = news
        if news is not News.CLOSED:  # A file that is only touched is closed too.
            waiting.is_surely_new = True
        self._has_changed(waiting)

    def _has_changed(self, waiting: _Waiting) -> bool:
        signature = file_state.signature_of(waiting.still.path)
        if signature == waiting.signature:
            return False
        waiting.signature, waiting.changed_at = signature, time.monotonic()
        return True

    def _first_finished(self) -> Arrival | None:
        arrival, done = None, []
        for path, waiting in self._waiting.items():
            self._has_changed(waiting)
            if waiting.signature is None:
                if waiting.is_surely_new and self._scan.noted_signature(path) is None:
                    logger.warning("%s was gone before it could be taken", waiting.still.name)
                done.append(path)
            elif self._is_old(waiting, waiting.signature):
                done.append(path)
            elif arrival := self._take_if_finished(waiting, waiting.signature):
                done.append(path)
                break
        for path in done:
            self._scan.note(path, self._waiting.pop(path).signature)
        return arrival

    def _is_old(self, waiting: _Waiting, signature: str) -> bool:
        if signature == self._scan.noted_signature(waiting.still.path):
            return True
        if not waiting.is_surely_new and self._is_on_record(waiting.still, signature):
            return True
        waiting.is_surely_new = True
        return False

    def _take_if_finished(self, waiting: _Waiting, signature: str) -> Arrival | None:
        path, quiet_for = waiting.still.path, time.monotonic() - waiting.changed_at
        is_overdue = quiet_for >= PATIENCE_SECONDS
        is_open = None if self._is_share else file_state.is_open_for_writing(path)
        if not is_overdue:
            if is_open or signature == waiting.undecodable_signature:
                return None
            if is_open is None and not _looks_finished(waiting, quiet_for):
                return None
        frame = waiting.still.read()
        if self._has_changed(waiting):
            return None
        if is_open:
            frame = replace(frame, image=None, error=f"{frame.name} was left open by its writer")
        if frame.error and not is_overdue:
            waiting.undecodable_signature = signature  # Some writers close a file, and go on.
            return None
        return Arrival(frame, signature, waiting.changed_at)

    def _check_is_there(self) -> None:
        if not self._root.is_dir():
            raise InputError(f"{self._root} is gone, so nothing is being inspected")

    # On the other threads

    def _on_event(self, path: str, news: News) -> None:
        name = os.path.basename(path).lower()
        if name.startswith(".") or not name.endswith((*IMAGE_SUFFIXES, *UNREAD_SUFFIXES)):
            return
        if name.endswith(IMAGE_SUFFIXES) and self._scan.still_at(path):
            self._news.put((path, news))
        elif news is not News.WRITTEN:
            self._should_list.set()

    def _keep_scanning(self) -> None:
        try:
            self._report(self._scan.new_images())
            self._has_scanned.set()
            while not self._is_closing:
                self._sweep()
        except Exception as error:  # Or nothing would be inspected, and nobody would know.
            self._news.put(error)

    def _sweep(self) -> None:
        """Look at every known image once, in steps, and list the changed folders between them."""
        rest_factor = _REST_WHEN_POLLING if self._events is None else _REST_BESIDE_EVENTS
        changed = self._scan.changed_images()
        step: list[str | None] = [None]
        while step and not self._is_closing:
            started = time.thread_time()
            step = list(itertools.islice(changed, _SWEEP_STEP))
            self._report(filter(None, step))
            if self._events is None or not step or self._should_list.is_set():
                self._should_list.clear()
                self._report(self._scan.new_images())
            rest = max((time.thread_time() - started) * rest_factor, _POLL_SECONDS)
            if self._events is None:
                rest = min(rest, _LONGEST_REST_SECONDS)
            self._should_list.wait(rest)

    def _report(self, paths: Iterator[str]) -> None:
        for path in paths:
            if self._is_closing:
                return
            still, signature = self._scan.still_at(path), file_state.signature_of(path)
            if still is None or signature is None or path in self._waiting:
                continue
            if self._is_on_record(still, signature):
                if path not in self._waiting:
                    self._scan.note(path, signature)
            else:
                self._news.put((path, News.FOUND))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self.close()

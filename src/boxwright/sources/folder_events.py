"""File events from the operating system, as the kinds of news that a watcher needs."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

logger = logging.getLogger(__name__)

# Only Linux has an event for a file that its writer closes.
TELLS_OF_CLOSING = sys.platform == "linux"
# After a rename, watchdog holds all events back to pair the old name with the new. Its usual half
# second would delay the next verdict, and the two come within microseconds.
_PAIRING_SECONDS = 0.005


class News(Enum):
    """What is known to have happened to a file."""

    CREATED = auto()  # It was made, and may still be open.
    WRITTEN = auto()  # It was written to, so its writer has it open.
    CLOSED = auto()  # A writer has closed it.
    MOVED_IN = auto()  # It was renamed to this name, as writers do with a finished file.
    FOUND = auto()  # A scan found it, and it is not on record.


# Opening and reading make events too, our own included, so only these are asked for.
_WANTED: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
]


class _Handler(events.FileSystemEventHandler):
    def __init__(self, on_file: Callable[[str, News], None], on_folder: Callable[[], None]) -> None:
        self._on_file, self._on_folder = on_file, on_folder

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        if event.is_directory:
            self._on_folder()
        elif isinstance(event, events.FileMovedEvent):
            self._on_file(os.fsdecode(event.dest_path), News.MOVED_IN)
        elif isinstance(event, events.FileClosedEvent):
            self._on_file(os.fsdecode(event.src_path), News.CLOSED)
        elif isinstance(event, events.FileCreatedEvent):
            self._on_file(os.fsdecode(event.src_path), News.CREATED)
        elif not isinstance(event, events.FileAttribEvent):
            self._on_file(os.fsdecode(event.src_path), News.WRITTEN)


@contextmanager
def _new_observer() -> Iterator[BaseObserver]:
    """Yield an observer to start, which reports what arrives without delay."""
    if sys.platform != "linux":
        yield Observer()
        return
    from watchdog.observers.inotify import InotifyObserver
    from watchdog.observers.inotify_move_event_grouper import InotifyMoveEventGrouper

    usual_delay = InotifyMoveEventGrouper.delay
    InotifyMoveEventGrouper.delay = _PAIRING_SECONDS
    try:
        # With full events, a file that is moved in is not mistaken for a new one that may be open.
        yield InotifyObserver(generate_full_events=True)
    finally:
        InotifyMoveEventGrouper.delay = usual_delay


def start_events(
    root: Path, on_file: Callable[[str, News], None], on_folder: Callable[[], None]
) -> BaseObserver | None:
    """Call these from another thread as things happen. Return None if the system cannot tell."""
    try:
        with _new_observer() as observer:
            handler = _Handler(on_file, on_folder)
            observer.schedule(handler, str(root), recursive=True, event_filter=_WANTED)
            observer.start()
    except OSError as error:
        logger.warning("%s gives no file events (%s), so it is polled", root, error)
        return None
    return observer

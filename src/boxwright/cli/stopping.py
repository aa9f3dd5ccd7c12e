"""Letting Ctrl-C, a closed window and a service manager end a command in good order."""

import ctypes
import functools
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from boxwright.processes import STOP_SIGNALS

# Windows' console events, beside Ctrl+C and Ctrl+Break.
_CLOSE, _LOGOFF, _SHUTDOWN = 2, 5, 6
# Longer than Windows waits for a program: 5 s after a window was closed, and up to 20 at shutdown.
_HOLD_SECONDS = 60
# The ways to stop the running command, the innermost last.
_stops: list[Callable[[], None]] = []


@contextmanager
def stop_on_signal() -> Iterator[threading.Event]:
    """Yield an event that a request to stop sets, so that the part in hand is finished first."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        # A handler runs on the main thread, which may hold the event's own lock at that moment.
        threading.Thread(target=stop.set, daemon=True).start()

    before = {number: signal.signal(number, handle) for number in STOP_SIGNALS}
    try:
        with _on_end_of_console(stop.set):
            yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def unwind_on_signal() -> Iterator[None]:
    """Let every request to stop, and a closed terminal, act as Ctrl-C: temporary files then go."""
    known = [*STOP_SIGNALS, *([signal.SIGHUP] if hasattr(signal, "SIGHUP") else [])]
    # One that is ignored, as under nohup, stays so.
    numbers = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        with _on_end_of_console(lambda: signal.raise_signal(signal.SIGINT)):
            yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def _on_end_of_console(stop: Callable[[], None]) -> Iterator[None]:
    """On Windows, call `stop` when the program's window is closed or the computer shuts down."""
    _listen_to_console()
    _stops.append(stop)
    try:
        yield
    finally:
        _stops.remove(stop)


@functools.cache
def _listen_to_console() -> object:
    """Add the handler for good, and keep it alive. To remove it would wait for it to return."""
    if sys.platform != "win32":
        return None
    handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(_handle_console_event)
    ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
    return handler


def _handle_console_event(event: int) -> bool:
    """Return whether it has been dealt with. Ctrl+C and Ctrl+Break go on to become signals."""
    if event in (_CLOSE, _SHUTDOWN):
        for stop in _stops[-1:]:
            stop()
            time.sleep(_HOLD_SECONDS)  # Windows kills the process as soon as this returns.
    return event == _LOGOFF  # Only a service hears of one, and it is somebody else's.

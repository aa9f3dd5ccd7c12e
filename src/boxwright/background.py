"""How background work gives way to a part in hand, so that it delays no verdict.

Whatever takes a part to its verdict does so inside `part_in_hand`. Background work, such as
compressing, drawing or a backup, is cut into steps of a few milliseconds, and calls `give_way`
before each. The cores and the GIL belong to the whole process, and so does the count of parts.
"""

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")

# On a line that never pauses, background work waits this long, and then has a turn of this length.
_PATIENCE_SECONDS = 0.2
_TURN_SECONDS = 0.025
# A part is handed from thread to thread, and at last to the PLC. That takes less than this.
_HANDOVER_SECONDS = 0.002
# A part that has been in hand for this long hangs, and is waited for no more.
_HUNG_SECONDS = 30.0
# A thread that wants the GIL waits this long for one that runs Python. The default is 5 ms, and a
# verdict needs the GIL back dozens of times. Windows rounds a wait down to whole milliseconds.
_SWITCH_SECONDS = 0.001 if sys.platform == "win32" else 0.0002
# A tenth of a core's time where threads compete. With less, one could sit on the GIL for long.
_NICENESS = 10
_WINDOWS_BELOW_NORMAL = -1


class _ThisThread(threading.local):
    parts = 0
    turn_ends_at = 0.0


class _PartsInHand:
    """Counts the parts in hand, and wakes those who wait for none."""

    def __init__(self) -> None:
        self._count = 0
        self._free_at = self._hung_at = 0.0
        self._changed = threading.Condition(threading.Lock())

    @property
    def is_free(self) -> bool:
        return time.monotonic() >= (self._hung_at if self._count else self._free_at)

    def add(self) -> None:
        with self._changed:
            self._hung_at = time.monotonic() + _HUNG_SECONDS
            self._count += 1

    def remove(self) -> None:
        with self._changed:
            self._free_at = time.monotonic() + _HANDOVER_SECONDS
            self._count -= 1
            if not self._count:
                self._changed.notify_all()

    def wait_until_free(self, seconds: float) -> bool:
        ends_at = time.monotonic() + seconds
        with self._changed:
            while not self.is_free:
                now = time.monotonic()
                if now >= ends_at:
                    return False
                self._changed.wait((ends_at if self._count else min(self._free_at, ends_at)) - now)
        return True


_parts = _PartsInHand()
_this_thread = _ThisThread()


@contextmanager
def part_in_hand() -> Iterator[None]:
    """Mark work that a verdict waits for. Background work pauses meanwhile."""
    _parts.add()
    _this_thread.parts += 1
    try:
        yield
    finally:
        _this_thread.parts -= 1
        _parts.remove()


def give_way() -> None:
    """Wait while a part is in hand. Call it before each step of background work.

    It waits 0.2 s at most, and then lets the thread work for 25 ms, so a busy line slows background
    work and never stops it. It returns at once where no station runs, and on a thread that has a
    part in hand itself. Hold no lock that a verdict needs while you call it.

    Examples:
        >>> for strip in range(3):
        ...     give_way()
    """
    if _parts.is_free or _this_thread.parts or time.monotonic() < _this_thread.turn_ends_at:
        return
    if not _parts.wait_until_free(_PATIENCE_SECONDS):
        _this_thread.turn_ends_at = time.monotonic() + _TURN_SECONDS


def giving_way(items: Iterable[T]) -> Iterator[T]:
    """Yield the same items, and give way before each is made.

    Examples:
        >>> sum(giving_way([1, 2, 3]))
        6
    """
    give_way()
    for item in items:
        yield item
        give_way()


def lower_priority() -> None:
    """Let the system prefer other threads to this one, for steps that cannot be cut short.

    It lasts for the thread's life, and on Linux the threads that it starts inherit it. So call it
    only on a thread of your own, which loads no model that will judge the line's parts.
    """
    if sys.platform == "win32":
        import ctypes

        kernel = ctypes.WinDLL("kernel32")
        kernel.GetCurrentThread.restype = ctypes.c_void_p
        kernel.SetThreadPriority(ctypes.c_void_p(kernel.GetCurrentThread()), _WINDOWS_BELOW_NORMAL)
    elif sys.platform == "linux":  # Elsewhere, this call would slow the whole process.
        with suppress(OSError):
            usual = os.getpriority(os.PRIO_PROCESS, os.getpid())
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), usual + _NICENESS)


@contextmanager
def quick_thread_switches() -> Iterator[None]:
    """Have a thread that runs Python hand over the GIL soon, for as long as a station runs."""
    before = sys.getswitchinterval()
    is_first = before > 2 * _SWITCH_SECONDS
    if is_first:
        sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        if is_first:
            sys.setswitchinterval(before)

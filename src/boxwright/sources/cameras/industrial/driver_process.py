"""Runs a camera's driver in a process of its own, where it cannot stop the station's threads.

A driver is the maker's native code. It may crash or hang, and harvesters holds Python's GIL for the
whole of each call. Here any of these costs the camera alone: its process is killed, and the camera
is lost. Each attempt to open a camera starts a new process, which searches every interface afresh.

The station sends `(method, arguments)` over a socket pair, and gets the answer back on it. A
frame's bytes cross in shared memory, since a socket takes over ten times as long as copying them.
"""

import faulthandler
import mmap
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import IO, Any

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import BoxwrightError
from boxwright.processes import ignore_stop_signals, start_python
from boxwright.sources.cameras.camera import CameraLost
from boxwright.sources.cameras.industrial.device import Device, FeatureValue, RawFrame, plain_words

# A call that takes this much longer than it was asked to wait has hung.
HANG_SECONDS = 5.0
# The time to find a camera and set it up. A producer searches each interface for a second.
OPEN_SECONDS = 45.0

_PROGRAM = f"from {__name__} import serve; serve()"


class DriverError(RuntimeError):
    """A maker's library has raised an error, which this repeats in plain words."""


class FrameMemory:
    """Room for one frame, in a file that both processes map. It grows to the largest frame."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self._bytes: Array = np.empty(0, np.uint8)

    def write(self, data: bytes | memoryview) -> int:
        """Put a frame's bytes in, and return their number."""
        given = np.frombuffer(data, np.uint8)
        if len(given) > len(self._bytes):
            self.file.seek(len(given) - 1)
            self.file.write(b"\0")
        self._first(len(given))[:] = given
        return len(given)

    def read(self, size: int) -> memoryview:
        """Lend the frame's bytes, until the next one takes their place."""
        return self._first(size).data

    def close(self) -> None:
        """Let go of the memory."""
        self._bytes = np.empty(0, np.uint8)
        self.file.close()

    def _first(self, size: int) -> Array:
        if size > len(self._bytes):
            self._bytes = np.frombuffer(mmap.mmap(self.file.fileno(), size), np.uint8)
        return self._bytes[:size]


class DriverProcess:
    """A `Device`, whose methods are described there. Use it from one thread at a time.

    Args:
        connect: opens the driver, given a serial number. It runs in the new process.
        serial: the camera's serial number, or None for the only one that there is.
    """

    def __init__(self, connect: Callable[[str | None], Device], serial: str | None) -> None:
        self._opened_by = time.monotonic() + OPEN_SECONDS
        self._frames = FrameMemory(_new_memory_file())
        self._process, self._connection = _start_process(self._frames.file)
        try:
            self.serial: str = self._call("open", connect, serial)
        except BaseException:
            self.close()
            raise

    def feature_names(self) -> list[str]:
        return self._call("feature_names")

    def has(self, name: str) -> bool:
        return self._call("has", name)

    def is_command(self, name: str) -> bool:
        return self._call("is_command", name)

    def choices(self, name: str) -> Sequence[str]:
        return self._call("choices", name)

    def read(self, name: str) -> FeatureValue:
        return self._call("read", name)

    def write(self, name: str, text: str) -> None:
        self._call("write", name, text)

    def execute(self, name: str) -> None:
        self._call("execute", name)

    def start(self) -> None:
        self._call("start")

    def stop(self) -> None:
        self._call("stop")

    def wait_for_trigger_ready(self, timeout: float) -> bool:
        return self._call("wait_for_trigger_ready", timeout, waits=timeout)

    def fetch(self, timeout: float) -> RawFrame | None:
        return self._call("fetch", timeout, waits=timeout)

    def is_removed(self) -> bool:
        return self._call("is_removed")

    def finish_opening(self) -> None:
        """From now on, expect each call to return soon. Until now it may have been slow."""
        self._opened_by = 0.0

    def close(self) -> None:
        """Ask the driver to let go of the camera, and end its process whatever it answers."""
        self.finish_opening()
        with suppress(BoxwrightError, DriverError):
            self._call("close")
        self._kill()

    def _call(self, method: str, *arguments: object, waits: float = 0.0) -> Any:
        seconds = max(waits + HANG_SECONDS, self._opened_by - time.monotonic())
        try:
            self._connection.send((method, arguments))
            if not self._connection.poll(seconds):
                raise TimeoutError
            answer, frame_size = self._connection.recv()
        except TimeoutError:
            self._kill()
            raise CameraLost(f"its driver hung, and was ended after {seconds:.0f} s") from None
        except (OSError, EOFError):
            self._kill()
            code = self._process.returncode
            raise CameraLost(f"its driver has ended, with the exit code {code}") from None
        except BaseException:  # After Ctrl-C, this call's answer would be taken for the next one's.
            self._kill()
            raise
        if isinstance(answer, Exception):
            raise answer
        return answer._replace(data=self._frames.read(frame_size)) if frame_size else answer

    def _kill(self) -> None:
        self._process.kill()
        self._connection.close()
        self._frames.close()
        assert self._process.stdin is not None
        self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):  # A kernel driver can keep a process from dying.
            self._process.wait(1)


def _new_memory_file() -> IO[bytes]:
    """Return a file without a name, so that no crash can leave it behind."""
    if sys.platform == "linux":
        return open(os.memfd_create("boxwright-frame"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


def _start_process(frames: IO[bytes]) -> tuple["subprocess.Popen[bytes]", Connection]:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        process = start_python(
            _PROGRAM,
            str(theirs.fileno()),
            bufsize=0,
            stdin=subprocess.PIPE,  # It stays open for as long as this process lives.
            stdout=frames,  # Every system can hand a file on in this way.
            pass_fds=() if sys.platform == "win32" else [theirs.fileno()],
        )
        if sys.platform == "win32":
            process.stdin.write(pickle.dumps(theirs.share(process.pid)))
        return process, _connection_on(ours)


def _connection_on(end: socket.socket) -> Connection:
    end.setblocking(True)
    end.set_inheritable(False)
    return Connection(end.detach())


def serve() -> None:
    """Be the driver's process: answer the station's calls for as long as it lives."""
    if sys.platform == "win32":
        connection = _connection_on(socket.fromshare(pickle.load(sys.stdin.buffer)))
    else:
        connection = _connection_on(socket.socket(fileno=int(sys.argv[1])))
    frames = FrameMemory(os.fdopen(os.dup(1), "r+b", buffering=0))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # What a driver prints must not land in a frame.
    _end_with_station()
    faulthandler.enable()  # After a crash, the station's log shows in which call it was.
    driver: Any = None
    with suppress(OSError, EOFError):
        while True:
            ignore_stop_signals()  # Harvesters takes Ctrl-C for itself as it opens a camera.
            method, arguments = connection.recv()
            try:
                if method == "open":
                    connect, serial = arguments
                    driver = connect(serial)
                    answer = driver.serial
                else:
                    answer = getattr(driver, method)(*arguments)
            except Exception as error:  # A library's own errors cannot be pickled.
                is_ours = isinstance(error, BoxwrightError)
                answer = error if is_ours else DriverError(plain_words(error))
            if isinstance(answer, RawFrame):
                connection.send((answer._replace(data=b""), frames.write(answer.data)))
            else:
                connection.send((answer, 0))
    os._exit(0)  # A driver may hang as Python unloads it.


def _end_with_station() -> None:
    """Have this process end when its standard input closes, even if a driver holds the GIL."""
    if sys.platform == "linux":
        import fcntl

        fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(0, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
        if select.select([0], [], [], 0)[0]:  # The station ended while this process was starting.
            os._exit(1)
    else:
        # On Windows a library that is being loaded hangs while a thread reads the standard input.
        station = os.dup(0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        threading.Thread(target=_exit_when_closed, args=[station], daemon=True).start()
        threading.Thread(target=_exit_when_gil_is_held, daemon=True).start()


def _exit_when_closed(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(1)


def _exit_when_gil_is_held() -> None:
    """faulthandler's timer needs no GIL, and this thread cannot put it off without the GIL."""
    while True:
        faulthandler.dump_traceback_later(OPEN_SECONDS + HANG_SECONDS, exit=True)
        time.sleep(HANG_SECONDS)

"""`ShadowProcess`: the station's end of the pipes. Unlike a thread, a process can be ended."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading

from boxwright.errors import BoxwrightError
from boxwright.station.shadow.judge import Answer, LivePart, Order

_PROGRAM = "from boxwright.station.shadow.judge import main; main()"


class ShadowError(BoxwrightError):
    """The shadow's process is of no more use."""


class ShadowProcess:
    """One thread asks. Any thread may call `kill`."""

    def __init__(self) -> None:
        self._has_timed_out = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # It must find the same modules, a user's detector among them.
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0),
        )

    def ask(self, message: Order | LivePart, seconds: float) -> str | None:
        """Return the verdict on a part, or None for an order, or raise a `ShadowError`."""
        messages, answers = self._process.stdin, self._process.stdout
        assert messages is not None
        assert answers is not None
        timer = threading.Timer(seconds, self._time_out)
        timer.daemon = True
        timer.start()
        try:
            # This protocol writes an array from where it lies, and lets other threads run.
            pickle.dump(message, messages, protocol=5)
            messages.flush()
            answer: Answer = pickle.load(answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            if self._has_timed_out:
                raise ShadowError(f"it gave no answer in {seconds:g} s") from None
            raise ShadowError("its process has died") from None
        finally:
            timer.cancel()
        if answer.problem is not None:
            raise ShadowError(answer.problem)
        return answer.verdict

    def kill(self) -> None:
        """End it at once."""
        self._process.kill()

    def close(self, seconds: float) -> None:
        """Give it so long to finish its pictures, and then end it."""
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        self.kill()
        self._process.wait()
        self._process.stdout.close()

    def _time_out(self) -> None:
        self._has_timed_out = True
        self.kill()

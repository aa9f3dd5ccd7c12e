"""Starting a second Python that works for this one, and the signals that ask a program to stop."""

import ctypes
import functools
import os
import signal
import subprocess
import sys
from typing import Any

# Ctrl+C, a service manager's request, and Ctrl+Break on Windows.
STOP_SIGNALS: tuple[signal.Signals, ...] = tuple(
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)
)


def start_python(program: str, *arguments: str, **options: Any) -> "subprocess.Popen[bytes]":
    """Run a line of Python in a process that finds the modules that this one finds.

    Args:
        options: those of `subprocess.Popen`.
    """
    python = sys.executable
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    if sys.platform == "win32" and sys.prefix != sys.base_prefix:
        # A virtual environment's python.exe only launches the real one, so its process id is not
        # that of the program. multiprocessing gets round it in the same way.
        python, variables["__PYVENV_LAUNCHER__"] = sys._base_executable, sys.executable
    process = subprocess.Popen([python, "-P", "-c", program, *arguments], env=variables, **options)
    if sys.platform == "win32":
        handle = ctypes.c_void_p(process._handle)
        ctypes.windll.kernel32.AssignProcessToJobObject(_job_that_ends_with_us(), handle)
    return process


def ignore_stop_signals() -> None:
    """They may reach every process of a station, which has parts to finish and then ends this."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


if sys.platform == "win32":

    @functools.cache
    def _job_that_ends_with_us() -> ctypes.c_void_p:
        """Windows kills a job's processes, even one that hangs, when its last handle is closed."""
        job = ctypes.c_void_p(ctypes.windll.kernel32.CreateJobObjectW(None, None))
        # A JOBOBJECT_EXTENDED_LIMIT_INFORMATION, whose fifth word holds the flags.
        extended_limits, kill_on_close, limits = 9, 0x2000, (ctypes.c_uint32 * 36)()
        limits[4] = kill_on_close
        ctypes.windll.kernel32.SetInformationJobObject(
            job, extended_limits, limits, ctypes.sizeof(limits)
        )
        return job

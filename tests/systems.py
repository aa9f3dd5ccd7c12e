"""What tests do in one way on Linux and in another on Windows, and what Windows cannot do."""

import ctypes
import os
import re
import signal
import socket
import stat
import struct
import sys
from pathlib import Path

import pytest

from boxwright.processes import start_python

IS_WINDOWS = sys.platform == "win32"
IS_WINE = IS_WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")

CTRL_C, CTRL_BREAK, CLOSE, LOGOFF, SHUTDOWN = 0, 1, 2, 5, 6

on_windows = pytest.mark.skipif(not IS_WINDOWS, reason="only Windows has this")
moves_open_folder = pytest.mark.skipif(
    IS_WINDOWS, reason="Windows lets nobody move or delete a folder in which a file is open"
)
deletes_what_is_open = pytest.mark.skipif(
    IS_WINE, reason="Wine puts a deletion off until the last handle closes, and shows no sign of it"
)

_ALL_ACCESS, _STILL_ACTIVE = 0x1FFFFF, 259
# Everyone, the users, those who have signed in, and those at the keyboard.
_OTHER_USERS = {"WD", "BU", "AU", "IU"}


def start_command(*words, **options):
    """Start `boxwright`, with no launcher between the process and the command."""
    return start_python("from boxwright.cli.app import main; main()", *map(str, words), **options)


def ask_to_stop(pid):
    """Do as a service manager does."""
    if IS_WINDOWS:
        send_console_event(pid, CTRL_C)
    else:
        os.kill(pid, signal.SIGTERM)


def send_console_event(pid, event):
    """Deliver an event as Windows' console does: by a new thread that runs the handlers.

    No program can send the events of a closed window or a shutdown in another way.
    """
    kernel32, pointer = ctypes.WinDLL("kernel32"), ctypes.c_void_p
    handlers = ctypes.cast(ctypes.WinDLL("kernelbase").CtrlRoutine, pointer)
    process = pointer(kernel32.OpenProcess(_ALL_ACCESS, False, pid))
    thread = kernel32.CreateRemoteThread(process, None, None, handlers, pointer(event), 0, None)
    assert thread
    for handle in (pointer(thread), process):
        kernel32.CloseHandle(handle)


def is_running(pid):
    """On Linux a process that has died and has no parent to note that is in the state Z."""
    if IS_WINDOWS:
        kernel32, code = ctypes.windll.kernel32, ctypes.c_ulong()
        process = ctypes.c_void_p(kernel32.OpenProcess(_ALL_ACCESS, False, pid))
        kernel32.GetExitCodeProcess(process, ctypes.byref(code))
        kernel32.CloseHandle(process)
        return code.value == _STILL_ACTIVE
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def reset_on_close(connection):
    linger = struct.pack("HH" if IS_WINDOWS else "ii", 1, 0)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)


def is_private(file):
    """Whether only its owner can open the file, beside the system and its administrators."""
    if not IS_WINDOWS:
        return stat.S_IMODE(file.stat().st_mode) == 0o600
    advapi32, access_list = ctypes.windll.advapi32, 4
    descriptor, text = ctypes.create_string_buffer(4096), ctypes.c_wchar_p()
    advapi32.GetFileSecurityW(str(file), access_list, descriptor, 4096, (ctypes.c_ulong * 1)())
    advapi32.ConvertSecurityDescriptorToStringSecurityDescriptorW(
        descriptor, 1, access_list, ctypes.byref(text), None
    )
    allowed = set(re.findall(r"\(A;[^)]*;([^;)]+)\)", text.value))
    return bool(allowed) and not allowed & _OTHER_USERS

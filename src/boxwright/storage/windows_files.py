"""What Windows can do with a file, and Python's `os` has no call for."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import wintypes
from typing import TYPE_CHECKING

# mypy reads on only when it checks for Windows.
assert sys.platform == "win32" or not TYPE_CHECKING

_READ, _WRITE, _READ_ATTRIBUTES = 0x80000000, 0x40000000, 0x80
_SHARE_READ, _SHARE_WRITE, _SHARE_DELETE = 1, 2, 4
_SHARE_ALL = _SHARE_READ | _SHARE_WRITE | _SHARE_DELETE
_CREATE_NEW, _CREATE_ALWAYS, _OPEN_EXISTING, _OPEN_ALWAYS = 1, 2, 3, 4
_ALSO_FOLDERS = 0x02000000  # FILE_FLAG_BACKUP_SEMANTICS
_SHARING_VIOLATION = 32
_BASIC_INFO_CLASS = 0
# Full access for the owner, the system and the administrators, and nothing from the folder.
_OWNER_ONLY = "D:P(A;;FA;;;S-1-3-4)(A;;FA;;;SY)(A;;FA;;;BA)"


class _BasicInfo(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("created", "accessed", "written", "changed")),
        ("attributes", wintypes.DWORD),
    )


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (
        ("size", wintypes.DWORD),
        ("descriptor", wintypes.LPVOID),
        ("is_inherited", wintypes.BOOL),
    )


if sys.platform == "win32":
    import msvcrt

    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel32.CreateFileW.restype = wintypes.HANDLE
    _kernel32.CreateFileW.argtypes = (
        *(wintypes.LPCWSTR, wintypes.DWORD, wintypes.DWORD, wintypes.LPVOID),
        *(wintypes.DWORD, wintypes.DWORD, wintypes.HANDLE),
    )


def open_movable(path: str, flags: int) -> int:
    """An `opener` for `open`. Others may move or delete the file meanwhile, as on Linux."""
    return _descriptor(path, flags, None)


def open_for_owner(path: str, flags: int) -> int:
    """An `opener` for a new file that other users cannot read. Windows ignores a file's mode."""
    advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)
    descriptor = wintypes.LPVOID()
    if not advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW(
        _OWNER_ONLY, 1, ctypes.byref(descriptor), None
    ):
        raise _last_error(path)
    try:
        size = ctypes.sizeof(_SecurityAttributes)
        return _descriptor(path, flags, _SecurityAttributes(size, descriptor, False))
    finally:
        _kernel32.LocalFree(descriptor)


def change_time(path: str) -> int:
    """Return when a file or its times last changed. Python's `st_ctime` is when it was made."""
    info = _BasicInfo()
    with _opened(path, _READ_ATTRIBUTES, _SHARE_ALL) as handle:
        if not _kernel32.GetFileInformationByHandleEx(
            handle, _BASIC_INFO_CLASS, ctypes.byref(info), ctypes.sizeof(info)
        ):
            raise _last_error(path)
    return info.changed


def has_writer(path: str) -> bool | None:
    """Whether the file refuses a reader who will not share it with a writer; None on an error."""
    try:
        with _opened(path, _READ, _SHARE_READ | _SHARE_DELETE):
            return False
    except OSError as error:
        return True if error.winerror == _SHARING_VIOLATION else None


def _descriptor(path: str, flags: int, security: _SecurityAttributes | None) -> int:
    access = _READ | _WRITE if flags & os.O_RDWR else _WRITE if flags & os.O_WRONLY else _READ
    if flags & os.O_EXCL:
        creation = _CREATE_NEW
    elif flags & os.O_TRUNC:
        creation = _CREATE_ALWAYS
    else:
        creation = _OPEN_ALWAYS if flags & os.O_CREAT else _OPEN_EXISTING
    attributes = None if security is None else ctypes.byref(security)
    handle = _kernel32.CreateFileW(
        os.fspath(path), access, _SHARE_ALL, attributes, creation, 0, None
    )
    return msvcrt.open_osfhandle(_checked(handle, path), flags & os.O_APPEND | os.O_NOINHERIT)


@contextmanager
def _opened(path: str, access: int, sharing: int) -> Iterator[wintypes.HANDLE]:
    opened = _kernel32.CreateFileW(path, access, sharing, None, _OPEN_EXISTING, _ALSO_FOLDERS, None)
    handle = wintypes.HANDLE(_checked(opened, path))
    try:
        yield handle
    finally:
        _kernel32.CloseHandle(handle)


def _checked(handle: int, path: str) -> int:
    if handle == wintypes.HANDLE(-1).value:
        raise _last_error(path)
    return handle


def _last_error(path: str) -> OSError:
    code = ctypes.get_last_error()
    return OSError(None, ctypes.FormatError(code), os.fspath(path), code)

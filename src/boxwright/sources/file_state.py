"""Telling whether a file has changed, and whether its writer has finished."""

import os
import re
import signal
import sys
from pathlib import Path

if sys.platform == "win32":
    from boxwright.storage import windows_files

# File systems whose files other machines change, without an event or a lock to show for it here.
_SHARED = ("nfs", "cifs", "smb", "9p", "afs", "ceph", "glusterfs", "lustre", "vboxsf", "virtiofs")
_TAIL_BYTES = 4096


def signature_of(path: str) -> str | None:
    """Return text that changes whenever the file is written or replaced; None if it is gone.

    A copy can keep the size and the modification time, but not the inode and the change time.
    """
    try:
        status = os.stat(path)
        changed = status.st_ctime_ns
        if sys.platform == "win32":
            changed = windows_files.change_time(path)
    except OSError:
        return None
    return f"{status.st_ino:x} {status.st_size:x} {status.st_mtime_ns:x} {changed:x}"


def is_later_write(signature: str, before: str) -> bool:
    """Whether a file is another one than before, or has a later modification time."""
    (inode, _, modified, _), (old_inode, _, old_modified, _) = signature.split(), before.split()
    return inode != old_inode or int(modified, 16) > int(old_modified, 16)


def has_coarse_times(signature: str) -> bool:
    """Whether its file system seems to count whole seconds, so that a write may not show."""
    return int(signature.split()[2], 16) % 10**9 == 0


def is_open_for_writing(path: str) -> bool | None:
    """Whether any process on this machine is writing the file; None if the system will not say.

    Linux grants a read lease only on a file that nobody has open for writing. It lets the file's
    owner ask, and a process with CAP_LEASE. Windows tells anyone who may read the file.
    """
    if sys.platform == "win32":
        return windows_files.has_writer(path)
    if sys.platform != "linux":
        return None
    import fcntl

    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        # A writer that opens the file meanwhile sends us a signal, which by default would kill us.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    finally:
        os.close(descriptor)  # This ends the lease.
    return False


def ends_in_zeros(path: str) -> bool:
    """Whether the file looks as if its size was set before its content came."""
    try:
        with open(path, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(size - min(size // 8, _TAIL_BYTES))
            return not any(file.read())
    except OSError:
        return False


def is_on_network_share(folder: Path, mounts: Path = Path("/proc/self/mounts")) -> bool:
    """Whether the folder lies on a share. Linux has a table of mounts, and Windows UNC paths."""
    if folder.resolve().drive.startswith("\\\\"):
        return True
    try:
        lines = mounts.read_bytes().splitlines()
    except OSError:
        return False
    real, deepest, kind = folder.resolve(), -1, ""
    for line in lines:
        _, escaped, file_system, *_ = line.split()
        # The table writes a space in a path as \040.
        unescaped = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped)
        mount_point = Path(os.fsdecode(unescaped))
        if real.is_relative_to(mount_point) and len(mount_point.parts) >= deepest:
            deepest, kind = len(mount_point.parts), os.fsdecode(file_system)
    return kind.startswith((*_SHARED, "fuse."))

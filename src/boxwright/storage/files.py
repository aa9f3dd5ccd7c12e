"""Reading users' text files, and writing so that a crash never leaves half a file."""

import ctypes
import errno
import hashlib
import json
import os
import re
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from boxwright.errors import FileError, NotFoundError, OutputExistsError

if sys.platform == "win32":
    from boxwright.storage.windows_files import open_movable
else:
    open_movable = None

StrPath: TypeAlias = str | os.PathLike[str]

MB = 1_000_000
# Marks a folder of pictures that we drew: ours to replace, and never mistaken for a clip.
PICTURES_MARKER = ".boxwright-pictures"
# Starts the name of anything that is still being written.
PARTIAL_PREFIX = ".partial-"

_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
_FIRST_READ = 8192
# Windows takes these for devices, in any folder and with any suffix.
_DEVICE = re.compile(r"(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\.|$)", re.IGNORECASE)
# The pauses, in seconds, between tries to rename what another program has open on Windows.
_RENAME_PAUSES = (0.001, 0.01, 0.05, 0.1, 0.2, 0.5) if sys.platform == "win32" else ()


def hold_open(path: StrPath, mode: str = "r") -> FileIO:
    """Open a file without a buffer, so that it can be moved or deleted meanwhile on Windows too."""
    return FileIO(path, mode, opener=open_movable)


def open_to_read(path: StrPath, buffer_bytes: int = -1) -> BinaryIO:
    """Open a file to read, with a buffer, and likewise without keeping it from being moved."""
    return open(path, "rb", buffer_bytes, opener=open_movable)


def rename(path: Path, to: Path) -> None:
    """Rename a file or a folder, in the place of any file at `to`.

    Windows refuses while a reader has either open, as a virus scanner has each new file. Such a
    reader is waited for, for about a second.
    """
    for pause in _RENAME_PAUSES:
        with suppress(PermissionError):
            return os.replace(path, to)
        time.sleep(pause)
    return os.replace(path, to)


def read_start(path: StrPath, size: int) -> bytes:
    """Up to `size` bytes. A bare descriptor takes a third of the time of `open` on small files."""
    try:
        descriptor = os.open(path, _READ_FLAGS)
        try:
            return os.read(descriptor, size)
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        raise NotFoundError(f"{path}: no such file") from None
    except OSError as error:
        raise FileError(path, f"cannot be read: {error.strerror}", "Check the file") from error


def read_bytes(path: StrPath, limit: int) -> bytes:
    """A whole file, refused unread if it has more than `limit` bytes."""
    content = read_start(path, _FIRST_READ)
    if len(content) < _FIRST_READ:
        return content
    if os.path.getsize(path) > limit:
        raise FileError(
            path,
            f"is over the limit of {limit // MB:,} MB for this kind of file",
            "Check that it is the right file, or split it",
        )
    return Path(path).read_bytes()


def read_text(path: StrPath, limit: int) -> str:
    """A whole UTF-8 file, without its byte-order mark."""
    return decode_text(read_bytes(path, limit), path)


def decode_text(content: bytes, path: StrPath) -> str:
    """The text of a UTF-8 file that has been read already."""
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise FileError(path, "is not UTF-8 text", "Save it as UTF-8") from None


def read_json(path: StrPath, limit: int, repair: Callable[[str], str] = str) -> Any:
    """A whole JSON file, after `repair` has been applied to its text."""
    try:
        return json.loads(repair(read_text(path, limit)))
    except json.JSONDecodeError as error:
        cause = f"is not valid JSON ({error.msg}, column {error.colno})"
        raise FileError(path, cause, "Export it again", error.lineno) from None
    except RecursionError:
        raise FileError(path, "is nested hundreds of levels deep", "Check the file") from None
    except FileError:
        raise
    except ValueError:
        raise FileError(path, "holds a number of thousands of digits", "Check the file") from None


def read_own_json(
    path: Path, limit: int, version: int, keys: Set[str] = frozenset()
) -> dict[str, Any]:
    """A JSON object that Boxwright wrote: of this `version`, and with at least these keys."""
    content = read_json(path, limit)
    if not isinstance(content, dict) or content.get("version") != version or keys - content.keys():
        raise FileError(path, "is damaged, or from a later Boxwright", "Upgrade, or delete it")
    return content


def as_json_text(result: Mapping[str, Any]) -> str:
    """A result as JSON with a top-level key on each line. Indenting takes Python's slow encoder."""
    lines = (
        f"  {json.dumps(key)}: {json.dumps(value, allow_nan=False)}"
        for key, value in result.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}"


def file_sha256(path: StrPath) -> str:
    """The hash of a file of any size, in hexadecimal."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def aside(path: Path) -> Path:
    """A hidden, unused name beside `path`, with the same suffix."""
    return path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}{path.suffix}")


def refuse_to_replace(path: Path, force: bool) -> None:
    """Raises if there is something at `path` to lose, unless `force`."""
    if not force and os.path.lexists(path) and not (path.is_dir() and not any(path.iterdir())):
        raise OutputExistsError(f"{path} already exists. Choose another name, or pass `force=True`")


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yields a hidden name to write to. Only if the block succeeds does it become `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = aside(path)
    try:
        yield partial
        rename(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: StrPath, content: str | bytes) -> None:
    """Write aside, then rename into place."""
    with new_file(Path(path)) as partial:
        partial.write_bytes(
            content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
        )


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields a hidden folder to fill. Only if the block succeeds does it take `path`'s place."""
    path = path.resolve()
    if path.is_file():
        raise OutputExistsError(f"{path} is a file, where a folder was wanted. Choose another name")
    partial, old = aside(path), aside(path)
    partial.mkdir(parents=True)
    try:
        yield partial
        if not path.exists():
            rename(partial, path)
        elif not _exchange(partial, path):
            rename(path, old)
            rename(partial, path)
    finally:
        if old.exists() and not path.exists():
            rename(old, path)
        for leftover in (partial, old):
            shutil.rmtree(leftover, ignore_errors=True)


def _exchange(a: Path, b: Path) -> bool:
    """Swap two folders in one step, so that there is never a moment with none. Linux only."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    from_working_folder, exchange = -100, 2
    paths = from_working_folder, os.fsencode(a), from_working_folder, os.fsencode(b)
    return swap is not None and swap(*paths, exchange) == 0


class Volume:
    """The volume that a folder lies on, or will once it is made.

    When a volume is unmounted, its path leads to the disk beneath. Files that are written there
    are hidden as soon as it is back.
    """

    def __init__(self, folder: Path, mount_point: Path | None = None) -> None:
        self._folder = folder.resolve()
        self.mount_point = mount_point or _mount_point_of(self._folder)

    def check(self) -> None:
        """Raise an `OSError` while the volume is not mounted."""
        if self.mount_point.parent != self.mount_point and not os.path.ismount(self.mount_point):
            message = f"the volume at {self.mount_point} is not mounted"
            raise OSError(errno.ENODEV, message, str(self._folder))


def _mount_point_of(path: Path) -> Path:
    return next(
        (each for each in (path, *path.parents) if os.path.ismount(each)), Path(path.anchor)
    )


def mark_as_pictures(folder: Path) -> None:
    """Keep the images in a folder from being taken for parts, or for training data."""
    if not (folder / PICTURES_MARKER).exists():
        write_file(folder / PICTURES_MARKER, "")


@contextmanager
def new_pictures_folder(path: Path) -> Iterator[Path]:
    """`new_folder`, replacing nothing but pictures from an earlier run."""
    if path.exists() and not (path / PICTURES_MARKER).exists() and any(path.iterdir()):
        raise OutputExistsError(
            f"{path} holds files that Boxwright did not draw. Choose another output folder"
        )
    with new_folder(path) as folder:
        (folder / PICTURES_MARKER).touch()
        yield folder


def safe_name(text: str) -> str:
    """`text` as one part of a path that is valid on Linux, macOS and Windows.

    >>> safe_name("A/7: left"), safe_name("nul.png")
    ('A_7_ left', '_nul.png')
    """
    kept = "".join("_" if c in '<>:"/\\|?*' or not c.isprintable() else c for c in text)
    name = kept.encode()[:150].decode(errors="ignore").strip(". ")
    return f"_{name}" if not name or _DEVICE.match(name) else name


def made_unique(names: Iterable[str]) -> list[str]:
    """The names, with `_2`, `_3` and so on added to repeats. Letter case does not count."""
    wanted = list(names)
    taken = {name.casefold() for name in wanted}
    last: dict[str, int] = {}
    unique = []
    for name in wanted:
        key = name.casefold()
        last[key] = last.get(key, 0) + 1
        while last[key] > 1 and f"{key}_{last[key]}" in taken:
            last[key] += 1
        unique.append(name if last[key] == 1 else f"{name}_{last[key]}")
    return unique


def output_names(images: Iterable[tuple[str, str]]) -> list[str]:
    """`<clip>/<stem>` for each clip and image path: safe as a relative path, and unique."""
    return made_unique(
        "/".join(map(safe_name, [*clip.split("/"), Path(path).stem])) for clip, path in images
    )


def in_user_cache(about: Path, name: str) -> Path:
    """Return a path in this user's cache folder, for a file that cannot lie at `about`."""
    home_cache = os.path.expanduser("~/.cache")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or home_cache)
    with suppress(OSError):  # Writing the file then fails, which its owner deals with.
        (cache / "boxwright").mkdir(mode=0o700, parents=True, exist_ok=True)
    prefix = hashlib.sha256(os.fsencode(about.resolve())).hexdigest()[:16]
    return cache / "boxwright" / f"{prefix}.{name}"

"""Reading users' text files, and writing so that a crash never leaves half a file."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from boxwright.errors import FileError, NotFoundError, OutputExistsError

StrPath: TypeAlias = str | os.PathLike[str]

MB = 1_000_000
# Marks a folder of pictures that we drew: ours to replace, and never mistaken for a clip.
PICTURES_MARKER = ".boxwright-pictures"

_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
_FIRST_READ = 8192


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
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise FileError(path, "is not UTF-8 text", "Save it as UTF-8") from None


def aside(path: Path) -> Path:
    """A hidden, unused name beside `path`, with the same suffix."""
    return path.with_name(f".partial-{uuid.uuid4().hex[:12]}{path.suffix}")


def refuse_to_replace(path: Path, force: bool) -> None:
    """Raises if there is something at `path` to lose, unless `force`."""
    if not force and os.path.lexists(path) and not (path.is_dir() and not any(path.iterdir())):
        raise OutputExistsError(f"{path} already exists. Choose another name, or pass --force")


def write_file(path: StrPath, content: str | bytes) -> None:
    """Write aside, then rename into place."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = aside(target)
    try:
        partial.write_bytes(
            content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
        )
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields a hidden folder to fill. Only if the block succeeds does it take `path`'s place."""
    path = path.resolve()
    partial, old = aside(path), aside(path)
    partial.mkdir(parents=True)
    try:
        yield partial
        if path.exists():
            path.rename(old)
        partial.rename(path)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        shutil.rmtree(partial, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)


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
    """`text` as one part of a path that is valid on Linux, macOS and Windows."""
    kept = "".join("_" if c in '<>:"/\\|?*' or not c.isprintable() else c for c in text)
    return kept.encode()[:150].decode(errors="ignore").strip(". ") or "_"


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

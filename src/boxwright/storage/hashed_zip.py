"""`HashedZip`: a zip whose manifest lists every other member with its size and hash.

Members are read where they lie, and checked each time. So nothing is unpacked in order to use one,
and a file that is replaced later can give an error, but never other content.
"""

import hashlib
import json
import os
import re
import stat
import struct
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from boxwright.errors import BoxwrightError, FileError, InputError, NotFoundError
from boxwright.storage.files import MB, StrPath

MANIFEST_NAME = "manifest.json"
# Under both limits a zip needs none of its 64-bit extensions.
MAX_UNPACKED_BYTES = 2000 * MB
MAX_MEMBERS = 2000

_MAX_MANIFEST_BYTES = 4 * MB
_MAX_DIRECTORY_BYTES = 2 * MB
_MAX_NAME_BYTES = 200
_BLOCK_BYTES = 1 * MB
_COPY_AGAIN = "Copy it again, or pack it again"
_NOT_IN_A_NAME = re.compile(r'[<>:"\\|?*\x00-\x1f\x7f\ud800-\udfff]')
# Windows takes these for devices, and PROGRA~1 for the short name of another file.
_SPECIAL_ON_WINDOWS = re.compile(
    r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\..*)?|[^.]{1,6}~\d+(\.[^.]{1,3})?",
    re.IGNORECASE,
)
# The record that ends a zip: its signature, and the count and bytes of the directory's entries.
_END_RECORD = struct.Struct("<4s6xHI6x")
_ZIP64_LOCATOR_BYTES = 20


class ZipMember(NamedTuple):
    """A file in the zip, as the manifest lists it."""

    name: str
    size: int
    sha256: str


def is_portable(name: str) -> bool:
    """Whether a path with slashes stays under its folder, and means the same on every system.

    >>> [is_portable(name) for name in ("parts/7 top.png", "../a.png", "C:a.png", "parts/nul.png")]
    [True, False, False, False]
    """
    if _NOT_IN_A_NAME.search(name) or len(name.encode()) > _MAX_NAME_BYTES:
        return False
    return all(
        part and part[-1] not in ". " and not _SPECIAL_ON_WINDOWS.fullmatch(part)
        for part in name.split("/")
    )


def first_clash(names: Iterable[str]) -> str | None:
    """Find a name that some system takes for an earlier one, or for a folder of one."""
    files: set[str] = set()
    folders: dict[str, str] = {}
    for name in names:
        parts = name.split("/")
        for folder in ("/".join(parts[:depth]) for depth in range(1, len(parts))):
            if _folded(folder) in files or folders.setdefault(_folded(folder), folder) != folder:
                return name
        if _folded(name) in files or _folded(name) in folders:
            return name
        files.add(_folded(name))
    return None


def _folded(name: str) -> str:
    """Windows compares capitals, and macOS also takes two spellings of an accent for one."""
    return unicodedata.normalize("NFD", name.upper().casefold())


@dataclass(frozen=True)
class HashedZip:
    """A zip that was whole when it was opened. It holds no open file, so it can be pickled.

    Attributes:
        path: where it lies, as an absolute path.
        members: all but the manifest.
        sha256: the hash of the manifest, and so of all that it holds.
        about: the manifest's other keys.
    """

    path: Path
    members: tuple[ZipMember, ...] = field(repr=False)
    sha256: str
    about: Mapping[str, Any] = field(repr=False, compare=False)

    @classmethod
    def open(cls, path: StrPath, version: int) -> Self:
        """Read all of it, and raise unless it holds exactly what its manifest lists."""
        with _opened(path) as archive:
            entries = _checked_entries(path, archive)
            manifest = entries.pop(MANIFEST_NAME, None)
            if manifest is None or manifest.file_size > _MAX_MANIFEST_BYTES:
                raise _damaged(path, f"it has no {MANIFEST_NAME} that can be read")
            content = b"".join(_blocks_of(archive, manifest))
            members, about = _read_manifest(path, content, version)
            if odd := entries.keys() ^ {member.name for member in members}:
                state = "is not listed in it" if min(odd) in entries else "is missing"
                raise _damaged(path, f"{min(odd)!r} {state}")
            for member in members:
                _pass_on(path, archive, member, len)
        return cls(Path(path).absolute(), members, hashlib.sha256(content).hexdigest(), about)

    def member(self, name: str) -> ZipMember:
        """Look a member up, or raise."""
        for member in self.members:
            if member.name == name:
                return member
        raise _damaged(self.path, f"{name!r} is missing")

    def name_of(self, path: StrPath) -> str:
        """Give the member that a path such as `line.job/models/best.onnx` stands for."""
        return Path(path).relative_to(self.path).as_posix()

    def read(self, name: str, limit: int = MAX_UNPACKED_BYTES) -> bytes:
        """Give a member as it was when the zip was opened, or raise."""
        member = self.member(name)
        if member.size > limit:
            cause = f"is over the limit of {limit // MB:,} MB for this kind of file"
            raise FileError(self.path / name, cause, "Check that it is the right file")
        blocks: list[bytes] = []
        try:
            with _opened(self.path) as archive:
                _pass_on(self.path, archive, member, blocks.append)
        except FileError as error:
            raise FileError(
                self.path, "has changed since it was opened", "Open it again"
            ) from error
        return b"".join(blocks)


def write_hashed_zip(
    path: Path, version: int, about: Mapping[str, Any], files: Mapping[str, bytes]
) -> None:
    """Write the same bytes for the same files, on any system and at any time.

    Nothing is compressed, since compressors differ, and weights and images hardly shrink.
    """
    if sum(map(len, files.values())) > MAX_UNPACKED_BYTES or len(files) > MAX_MEMBERS:
        raise InputError(
            f"these {len(files):,} files have {sum(map(len, files.values())) // MB:,} MB, and the "
            f"limit is {MAX_MEMBERS:,} files and {MAX_UNPACKED_BYTES // MB:,} MB in all"
        )
    ordered = dict(sorted(files.items()))
    listed = {
        name: {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
        for name, content in ordered.items()
    }
    manifest = json.dumps({"version": version, **about, "files": listed}, indent=2) + "\n"
    with open(path, "wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            for name, content in {MANIFEST_NAME: manifest.encode(), **ordered}.items():
                entry = zipfile.ZipInfo(name)
                entry.create_system, entry.external_attr = 3, (stat.S_IFREG | 0o644) << 16
                archive.writestr(entry, content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _opened(path: StrPath) -> Iterator[zipfile.ZipFile]:
    """The size of the directory is checked first, since `ZipFile` reads all of it at once."""
    if not os.path.isfile(path):
        raise NotFoundError(f"{path}: no such file")
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(max(size - _END_RECORD.size - _ZIP64_LOCATOR_BYTES, 0))
            _check_end(path, file.read())
            with zipfile.ZipFile(file) as archive:
                yield archive
    except BoxwrightError:
        raise
    except PermissionError as error:
        raise FileError(path, f"cannot be read: {error.strerror}", "Check the file") from error
    # A flipped bit can claim any method, password, offset or encoding.
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise _damaged(path, str(error) or "it is cut short") from error


def _check_end(path: StrPath, end: bytes) -> None:
    record = end[-_END_RECORD.size :].rjust(_END_RECORD.size)
    signature, count, directory_bytes = _END_RECORD.unpack(record)
    if signature != b"PK\x05\x06":
        raise _damaged(path, "it is cut short, or is another kind of file")
    is_zip64 = end.startswith(b"PK\x06\x07")
    if is_zip64 or count > MAX_MEMBERS + 1 or directory_bytes > _MAX_DIRECTORY_BYTES:
        raise _too_large(path)


def _checked_entries(path: StrPath, archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    entries = archive.infolist()
    unpacked = sum(entry.file_size for entry in entries if entry.filename != MANIFEST_NAME)
    if len(entries) > MAX_MEMBERS + 1 or unpacked > MAX_UNPACKED_BYTES:
        raise _too_large(path)
    for entry in entries:
        is_file = stat.S_IFMT(entry.external_attr >> 16) in (0, stat.S_IFREG)
        if not (is_file and is_portable(entry.orig_filename)):
            cause = f"holds {entry.orig_filename!r}, which is not a plain file inside it"
            raise FileError(path, cause, "Make it with `boxwright pack`")
    if clash := first_clash(entry.filename for entry in entries):
        cause = f"holds {clash!r}, and another name that some systems take for the same"
        raise FileError(path, cause, "Make it with `boxwright pack`")
    return {entry.filename: entry for entry in entries}


def _read_manifest(
    path: StrPath, content: bytes, version: int
) -> tuple[tuple[ZipMember, ...], dict[str, Any]]:
    try:
        about = json.loads(content)
        stated = about.pop("version")
        if stated != version:
            cause = f"has version {stated!r}, and this Boxwright reads {version}"
            raise FileError(path, cause, "Upgrade Boxwright")
        listed = about.pop("files").items()
        return tuple(ZipMember(name, f["size"], f["sha256"]) for name, f in listed), about
    except FileError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise _damaged(path, f"its {MANIFEST_NAME} cannot be read") from None


def _pass_on(
    path: StrPath, archive: zipfile.ZipFile, member: ZipMember, take: Callable[[bytes], object]
) -> None:
    """Hand a member over in blocks, and raise unless that was what the manifest lists."""
    entry, digest = archive.NameToInfo.get(member.name), hashlib.sha256()
    if entry is None or entry.file_size != member.size:
        raise _damaged(path, f"{member.name!r} is not as it was packed")
    for block in _blocks_of(archive, entry):
        digest.update(block)
        take(block)
    if digest.hexdigest() != member.sha256:
        raise _damaged(path, f"{member.name!r} is not as it was packed")


def _blocks_of(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    """These end at the stated size. Other methods than these two would inflate without a bound."""
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile(f"{entry.filename!r} is compressed in an unusual way")
    with archive.open(entry) as file:
        while block := file.read(_BLOCK_BYTES):
            yield block


def _damaged(path: StrPath, how: str) -> FileError:
    return FileError(path, f"is damaged: {how.rstrip('.')}", _COPY_AGAIN)


def _too_large(path: StrPath) -> FileError:
    limit = f"{MAX_MEMBERS:,} files and {MAX_UNPACKED_BYTES // MB:,} MB unpacked"
    return FileError(path, f"is over the limit of {limit}", "Check that it is the right file")

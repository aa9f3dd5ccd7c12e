"""The backup's file: a zip that is written as a stream, and is checked whole when it is read.

`backup.json` comes first, and has the version. `backup-files.jsonl` comes last, and has the hash
and the time of every other member. Those lie as they will in the restored station's folder.
"""

import hashlib
import io
import json
import os
import shutil
import stat
import time
import zipfile
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from boxwright.background import giving_way
from boxwright.errors import BoxwrightError, FileError, NotFoundError
from boxwright.progress import Progress
from boxwright.storage.files import MB
from boxwright.storage.hashed_zip import is_portable

VERSION = 1
ABOUT_NAME = "backup.json"
LIST_NAME = "backup-files.jsonl"
# Compressing this much takes a few milliseconds, which is one step of background work.
BLOCK_BYTES = 128 * 1024

_MAX_ABOUT_BYTES = 1 * MB
_MAX_LINE_BYTES = 65536
# Images and weights hardly shrink.
_TEXT_SUFFIXES = {".jsonl", ".json", ".toml"}
_EARLIEST_IN_A_ZIP = (1980, 1, 1, 0, 0, 0)


class AboutBackup(BaseModel):
    """What `backup.json` says."""

    version: int = VERSION
    time: AwareDatetime
    boxwright: str = Field(description="The release that made it.")
    settings: str = Field(description="The name of the station's file.")
    images: bool = Field(description="Whether it holds the kept images.")
    needs: list[str] = Field(description="What the station needs, and the backup does not hold.")
    notes: list[str] = Field(description="What was moved, or left out.")


class BackupMember(NamedTuple):
    """A file on its way into a backup. Its blocks are read only when their turn comes."""

    name: str
    blocks: Iterable[bytes]
    modified_ns: int


class _ListedFile(BaseModel):
    name: str
    sha256: str
    modified_ns: int = Field(ge=0, lt=2**63)


class _Outlet(io.RawIOBase):
    """Collects what the zip writes. It cannot seek, so the zip never goes back."""

    def __init__(self) -> None:
        self.unsent = bytearray()

    def write(self, content: Any) -> int:
        self.unsent += content
        return len(content)

    def take(self) -> bytes:
        taken, self.unsent = bytes(self.unsent), bytearray()
        return taken


def zipped(about: AboutBackup, members: Iterable[BackupMember]) -> Generator[bytes, None, None]:
    """Make a backup's bytes piece by piece. After an error, those so far are no zip."""
    outlet, listed = _Outlet(), list[bytes]()
    with zipfile.ZipFile(outlet, "w") as archive:

        def write(member: BackupMember) -> Iterator[bytes]:
            digest = hashlib.sha256()
            with archive.open(_entry_for(member), "w", force_zip64=True) as file:
                for block in giving_way(member.blocks):
                    digest.update(block)
                    file.write(block)
                    if len(outlet.unsent) >= BLOCK_BYTES:
                        yield outlet.take()
            modified_ns = max(member.modified_ns, 0)
            line = _ListedFile(name=member.name, sha256=digest.hexdigest(), modified_ns=modified_ns)
            listed.append(line.model_dump_json().encode() + b"\n")

        now = time.time_ns()
        yield from write(BackupMember(ABOUT_NAME, [about.model_dump_json(indent=2).encode()], now))
        for member in members:
            yield from write(member)
        yield from write(BackupMember(LIST_NAME, listed.copy(), now))
    yield outlet.take()


def _entry_for(member: BackupMember) -> zipfile.ZipInfo:
    modified = time.localtime(min(max(member.modified_ns // 10**9, 0), 2**32))[:6]
    entry = zipfile.ZipInfo(member.name, max(modified, _EARLIEST_IN_A_ZIP))
    entry.external_attr = (stat.S_IFREG | 0o644) << 16
    if _TEXT_SUFFIXES.intersection(Path(member.name).suffixes):
        entry.compress_type = zipfile.ZIP_DEFLATED
    return entry


class BackupReader:
    """An open backup whose members are those that it lists. Their hashes are checked on unpacking.

    Attributes:
        about: what it says of itself.
        size: the bytes that it holds, unpacked.
    """

    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self._path, self._archive = path, archive
        self.size = sum(entry.file_size for entry in archive.infolist())
        with self._reading():
            self.about = self._read_about()
            self._files = self._read_list()

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator["BackupReader"]:
        """Open a backup, or raise."""
        if not path.is_file():
            raise NotFoundError(f"{path}: no such file. Name one that `boxwright backup` wrote")
        with path.open("rb") as file:
            try:
                archive = zipfile.ZipFile(file)
            except _ZIP_ERRORS:
                raise _damaged(path, "it is cut short, or is no backup") from None
            with archive:
                yield cls(path, archive)

    def __len__(self) -> int:
        return len(self._files)

    def unpack(self, folder: Path, progress: Progress) -> None:
        """Write its files into an empty folder. Only plain files are made, and no link."""
        free = shutil.disk_usage(folder).free
        if self.size > free:
            cause = f"holds {self.size // MB:,} MB, and the disk has {free // MB:,} MB free"
            raise FileError(self._path, cause, "Restore it on a disk with more room")
        for listed in progress(self._files, "Restoring", len(self._files)):
            path, digest = folder / listed.name, hashlib.sha256()
            with self._created(path) as file:
                for block in self._blocks_of(listed.name):
                    digest.update(block)
                    file.write(block)
                if _TEXT_SUFFIXES.intersection(path.suffixes):  # Flushing each image takes long.
                    file.flush()
                    os.fsync(file.fileno())
            if digest.hexdigest() != listed.sha256:
                raise _damaged(self._path, f"{listed.name!r} is not as it was saved")
            # Kept images make room by their age.
            os.utime(path, ns=(listed.modified_ns, listed.modified_ns))

    def _created(self, path: Path) -> BinaryIO:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            return path.open("xb")
        except (FileExistsError, NotADirectoryError):
            cause = f"has two files that this disk takes for one, of which one is {path.name!r}"
            cure = "Rename one on the station, and make a new backup"
            raise FileError(self._path, cause, cure) from None

    def _read_about(self) -> AboutBackup:
        entry = self._archive.NameToInfo.get(ABOUT_NAME)
        if entry is None or entry.file_size > _MAX_ABOUT_BYTES:
            cure = "Name a file that `boxwright backup` or the station's page made"
            raise FileError(self._path, "is not a station's backup", cure)
        stated = json.loads(b"".join(self._blocks_of(ABOUT_NAME)))
        if stated["version"] != VERSION:
            cause = f"has version {stated['version']!r}, and this Boxwright reads {VERSION}"
            raise FileError(self._path, cause, "Upgrade Boxwright")
        return AboutBackup.model_validate(stated)

    def _read_list(self) -> list[_ListedFile]:
        entries = self._archive.infolist()
        with self._opened(LIST_NAME) as file:
            lines = (file.readline(_MAX_LINE_BYTES) for _ in entries)
            files = [_ListedFile.model_validate_json(line) for line in lines if line]
        names = sorted([LIST_NAME, *(file.name for file in files)])
        if names != sorted(entry.orig_filename for entry in entries) or len(set(names)) < len(
            names
        ):
            raise _damaged(self._path, "its files are not those that it lists")
        for name in names:
            if not _stays_in_its_folder(name):
                raise _damaged(self._path, f"{name!r} is no name for a file inside its folder")
        if self.about.settings not in names or "/" in self.about.settings:
            raise _damaged(self._path, "it has no station's file")
        return files

    def _blocks_of(self, name: str) -> Iterator[bytes]:
        with self._reading(), self._opened(name) as file:
            while block := file.read(MB):
                yield block

    def _opened(self, name: str) -> IO[bytes]:
        """Other methods than these two would inflate past the stated size."""
        entry = self._archive.getinfo(name)
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise _damaged(self._path, f"{name!r} is compressed in an unusual way")
        return self._archive.open(entry)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except BoxwrightError:
            raise
        except (ValidationError, KeyError, TypeError, RecursionError) as error:
            raise _damaged(self._path, "its list of files cannot be read") from error
        except _ZIP_ERRORS as error:
            raise _damaged(self._path, str(error).rstrip(".") or "it is cut short") from error


# A flipped bit can claim any password, offset or encoding.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def _stays_in_its_folder(name: str) -> bool:
    if os.name == "nt":
        return all(map(is_portable, name.split("/")))
    return "\0" not in name and not {"", ".", ".."}.intersection(name.split("/"))


def _damaged(path: Path, how: str) -> FileError:
    return FileError(path, f"is damaged: {how}", "Copy it again, or make a new backup")

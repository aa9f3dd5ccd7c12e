"""`Snapshot`: a station's files as they fit together at one moment, taken without any lock.

The order does that. Marks and notes of how far the journal had come are taken first, then the
journal, and then what records name: versions, recipes and images. So nothing in the copy names
what the copy lacks. Journals only grow, so each is opened at once and read later, up to that size.

The parts in hand are left out. The station that has them gives them their verdicts, and a copy that
knew of them would record the same ids as lost.
"""

import os
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, suppress
from datetime import datetime
from fnmatch import fnmatch
from io import FileIO
from pathlib import Path

from boxwright import __version__
from boxwright.backup.archive import (
    ABOUT_NAME,
    BLOCK_BYTES,
    LIST_NAME,
    AboutBackup,
    BackupMember,
    zipped,
)
from boxwright.backup.named_files import NamedFiles, files_under, joined
from boxwright.errors import FileError
from boxwright.inspection.result import WITHDRAWS
from boxwright.progress import Progress, silent
from boxwright.records import originals, pictures, recipe_archive
from boxwright.records.chain import HEAD_NAME, journals_beside
from boxwright.records.journal import FILE_NAME
from boxwright.station import shadow, words
from boxwright.station.changes import Changes
from boxwright.station.ledger import OPEN_PARTS_FILE
from boxwright.station.settings import Settings
from boxwright.storage.files import PARTIAL_PREFIX, hold_open
from boxwright.storage.journal import MAX_RECORD_BYTES

# An output folder may hold anything besides, so only what is known to be the station's is taken.
_NOTES_OF_PROGRESS = (HEAD_NAME, "*-position.json", "*-clients.json")
_IMAGE_FOLDERS = (originals.FOLDER_NAME, pictures.FOLDER_NAME)
_NOT_WANTED = (
    *(".*", "*.sqlite*", "verdicts.csv", OPEN_PARTS_FILE, "opcua-rejected"),
    *("configure.token", "https.key", "https.crt"),
)
_TRUSTED_CLIENTS = "opcua-trusted"
_NAMES_SHOWN = 10


class Snapshot:
    """What a backup of a station will hold. It keeps the journals open until it is closed.

    Attributes:
        about: what the backup says of itself.
    """

    def __init__(self, settings: Settings, *, images: bool) -> None:
        self._output = settings.output
        self._read_now: dict[str, BackupMember] = {}
        self._journals: dict[str, BackupMember] = {}
        self._folders: dict[str, Path] = {}
        self._taken_from_output: set[str] = set()
        self._names = {ABOUT_NAME, LIST_NAME}
        # Without this, the empty folder under a volume would make a backup that looks fine.
        Changes(settings.output, settings.state_file).check_volume()
        with ExitStack() as self._open_files:
            self._take_records(images)
            while True:  # A release between these two would give one's recipe the other's model.
                lists = self._take_versions(settings)
                self._named = NamedFiles(settings, images=images)
                if lists == self._take_versions(settings):
                    break
            self._take_settings(settings)
            self.about = AboutBackup(
                time=datetime.now().astimezone(),
                boxwright=__version__,
                settings=settings.file.name,
                images=images,
                needs=list(dict.fromkeys(self._named.needs)),
                notes=list(dict.fromkeys([*self._named.notes, *self._notes_on_output(settings)])),
            )
            self._open_files = self._open_files.pop_all()

    def pieces(self, progress: Progress = silent) -> Generator[bytes, None, None]:
        """Make the backup's bytes, once, and close the journals."""
        with self._open_files:
            yield from zipped(self.about, progress(self._members(), "Copying", None))

    def close(self) -> None:
        """Let go of the journals, where no backup is made after all."""
        self._open_files.close()

    # Taking the moment. Names that begin with a slash are in the output folder.

    def _take_records(self, images: bool) -> None:
        self._take_journals("/", self._output, images)
        self._take_journals(f"/{shadow.FOLDER_NAME}/", self._output / shadow.FOLDER_NAME, images)
        self._taken_from_output.add(shadow.FOLDER_NAME)

    def _take_journals(self, place: str, folder: Path, images: bool) -> None:
        for pattern in _NOTES_OF_PROGRESS:
            for file in folder.glob(pattern):
                self._read(place + file.name, file)
        current = folder / FILE_NAME
        marks = sorted(folder.glob("marks*.jsonl*"))
        opened: list[os.stat_result] = []
        for file in (*marks, current):
            self._open_journal(place, file, opened)
        # These are listed only now, in case the journal has been renamed meanwhile.
        for file in (*journals_beside(current), *sorted(folder.glob("*.jsonl*"))):
            self._open_journal(place, file, opened)
        self._folders[place + recipe_archive.FOLDER_NAME] = folder / recipe_archive.FOLDER_NAME
        self._folders |= {place + name: folder / name for name in _IMAGE_FOLDERS if images}
        self._taken_from_output |= {recipe_archive.FOLDER_NAME, *_IMAGE_FOLDERS}

    def _open_journal(self, place: str, path: Path, opened: list[os.stat_result]) -> None:
        if _is_not_wanted(path.name) or not path.is_file() or place + path.name in self._journals:
            return
        self._taken_from_output.add(path.name)
        file = self._open_files.enter_context(hold_open(path))
        status = os.fstat(file.fileno())
        if any(os.path.samestat(status, other) for other in opened):
            return
        opened.append(status)
        with suppress(OSError):  # So that a power cut cannot take back a record that the copy has.
            os.fsync(file.fileno())
        name, blocks = place + path.name, _journal_blocks(path, file, status.st_size)
        self._journals[name] = BackupMember(name, blocks, status.st_mtime_ns)

    def _take_versions(self, settings: Settings) -> list[bytes]:
        """A job's list of versions is replaced whole, and what it names never changes."""
        place = settings.file.with_suffix(".jobs").name
        for file in settings.jobs_folder.glob("*.json"):
            self._read(f"{place}/{file.name}", file)
        self._folders[place] = settings.jobs_folder
        self._taken_from_output.add(settings.jobs_folder.name)
        lists = (member for name, member in self._read_now.items() if name.startswith(f"{place}/"))
        return [b"".join(member.blocks) for member in lists]

    def _take_settings(self, settings: Settings) -> None:
        name, changed = settings.file.name, self._named.changed_settings
        self._read(name if changed is None else f"{name}.before-backup", settings.file)
        if changed is not None:
            self._read_now[name] = BackupMember(name, [changed], time.time_ns())
        for name, content in self._named.recipes.items():
            self._read_now[name] = BackupMember(name, [content], time.time_ns())
        self._read(words.FILE_NAME, settings.folder / words.FILE_NAME)
        self._folders[_TRUSTED_CLIENTS] = settings.folder / _TRUSTED_CLIENTS

    def _read(self, name: str, path: Path) -> None:
        """Read a small file twice, since a note may be in the middle of being written in place."""
        if path.name.startswith(PARTIAL_PREFIX):
            return
        with suppress(FileNotFoundError):
            content = path.read_bytes()
            while (again := path.read_bytes()) != content:
                content = again
            self._read_now[name] = BackupMember(name, [content], path.stat().st_mtime_ns)
            self._taken_from_output.add(path.name)

    def _notes_on_output(self, settings: Settings) -> Iterator[str]:
        if not any(name.startswith("/") and "verdicts" in name for name in self._journals):
            yield f"{self._output} has no records"
        if self._output.is_dir() and self._named.output != ".":
            names = {path.name for path in self._output.iterdir()} - self._taken_from_output
            if others := sorted(name for name in names if not _is_not_wanted(name)):
                shown = ", ".join(others[:_NAMES_SHOWN]) + (
                    ", ..." if others[_NAMES_SHOWN:] else ""
                )
                yield f"These in {self._output} are not the station's, and are left out: {shown}"

    # Copying

    def _members(self) -> Iterator[BackupMember]:
        for member in self._read_now.values():
            yield from self._once(member)
        for name, path in self._named.files.items():
            yield from self._file(name, path)
        for member in self._journals.values():
            yield from self._once(member)
        for place, folder in self._folders.items():
            for path in files_under(folder):
                with suppress(FileNotFoundError):  # It has just made room for a newer one.
                    yield from self._file(joined(place, path.relative_to(folder)), path)

    def _file(self, name: str, path: Path) -> Iterator[BackupMember]:
        """A file is read through one opening, since an image may be swapped for a smaller one."""
        real = path.resolve()
        if real in self._named.secrets or (real != path and _is_not_wanted(real.name)):
            return
        with hold_open(path) as file:
            blocks = iter(lambda: file.read(BLOCK_BYTES), b"")
            yield from self._once(BackupMember(name, blocks, os.fstat(file.fileno()).st_mtime_ns))

    def _once(self, member: BackupMember) -> Iterable[BackupMember]:
        name = member.name
        if name.startswith("/"):
            name = joined(self._named.output, name[1:])
        if name in self._names:
            return []
        if name.encode(errors="replace").decode() != name:
            raise FileError(Path(name), "has a name that is not UTF-8", "Rename it")
        self._names.add(name)
        return [member._replace(name=name)]


def _is_not_wanted(name: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in _NOT_WANTED)


def _journal_blocks(path: Path, file: FileIO, size: int) -> Iterator[bytes]:
    """Read a journal as far as it went, and make sure that its last record has stood."""
    block = b""
    while unread := size - file.tell():
        if not (block := file.read(min(unread, BLOCK_BYTES))):
            break
        yield block
    file.seek(size - len(block))
    if unread or file.read(len(block)) != block:  # A record that the disk refused is taken out.
        raise FileError(path, "has changed while it was being copied", "Try again")
    following = file.readline(MAX_RECORD_BYTES)
    if following.endswith(b"\n") and f'"{WITHDRAWS}": '.encode() in following:
        yield following  # The copy must not keep a PASS without the ERROR that takes it back.

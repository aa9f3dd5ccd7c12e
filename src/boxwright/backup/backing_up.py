"""`back_up_station` and `restore_station`."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from boxwright.backup.archive import ABOUT_NAME, BackupReader
from boxwright.backup.snapshot import Snapshot
from boxwright.errors import FileError, OutputExistsError
from boxwright.inspection.result import time_text
from boxwright.progress import Progress, silent
from boxwright.records.joined_journal import JoinedJournal
from boxwright.records.verify import Verification, verify_records
from boxwright.station import changes
from boxwright.station.settings import Settings
from boxwright.storage.files import StrPath, aside, new_file, refuse_to_replace, rename, safe_name

VERSION = 1


@dataclass(frozen=True)
class Backup:
    """A backup that has been written.

    Attributes:
        path: its file.
        size: in bytes.
        needs: what a restored station needs besides, such as its secrets.
        notes: what was moved or left out.

    Examples:
        >>> bw.back_up_station("station.toml", "monday.zip").path.name
        'monday.zip'
    """

    path: Path
    size: int
    needs: tuple[str, ...]
    notes: tuple[str, ...]

    def as_json(self) -> dict[str, Any]:
        """Return what `backup --json` prints.

        Keys:
            - `version`: 1.
            - `file`, `size`: the backup, and its bytes.
            - `needs`: what a restored station needs besides, such as its secrets.
            - `notes`: what was moved or left out.
        """
        remarks = {"needs": list(self.needs), "notes": list(self.notes)}
        return {"version": VERSION, "file": str(self.path), "size": self.size, **remarks}


@dataclass(frozen=True)
class RestoredStation:
    """A station that has been restored. It is true unless its records fail `verify_records`.

    Attributes:
        settings: its file, to start it with.
        time: when the backup was made.
        verification: that of its records, or None if it has none.
        needs: what it needs besides, such as its secrets.
        notes: what was moved or left out.

    Examples:
        >>> backup = bw.back_up_station("station.toml", "tuesday.zip")
        >>> bw.restore_station(backup.path, "second").settings.name
        'station.toml'
    """

    settings: Path
    time: datetime
    verification: Verification | None
    needs: tuple[str, ...]
    notes: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.verification is None or not self.verification.problem_count

    def as_json(self) -> dict[str, Any]:
        """Return what `restore --json` prints.

        Keys:
            - `version`: 1.
            - `settings`: the restored station's file.
            - `time`: when the backup was made.
            - `verification`: what `verify --json` prints, or null if there are no records.
            - `needs`, `notes`: those of the backup.
        """
        return {
            "version": VERSION,
            "settings": str(self.settings),
            "time": self.time.isoformat(timespec="seconds"),
            "verification": None if self.verification is None else self.verification.as_json(),
            "needs": list(self.needs),
            "notes": list(self.notes),
        }


def usual_name(settings: Settings) -> str:
    """Name a backup by its station and the time, without the suffix."""
    return f"{safe_name(settings.output.resolve().name)}-backup-{datetime.now():%Y%m%d-%H%M%S}"


def back_up_station(
    settings: StrPath = "station.toml",
    output: StrPath | None = None,
    *,
    images: bool = True,
    force: bool = False,
    progress: Progress = silent,
) -> Backup:
    """Copy a station into one zip file: its settings, jobs, versions, models, records and marks.

    The station may be running, and is not held up. Tokens, passwords and keys are never copied.

    Args:
        settings: the station's file.
        output: the file to write, or a folder for it. By default it is named by the time.
        images: whether to copy the kept images too.
        force: whether to replace a file that is there.
        progress: a function such as `tqdm`, to show how far the copying is.

    Returns:
        The backup, with its `path`, and what a restored station `needs` besides.

    Notes:
        A backup holds the station's file, `words.toml`, certificates and trusted OPC UA clients;
        each job's recipe, reference parts, models and versions; the journals, changes, marks,
        archived recipes and the shadow's records; and the kept images, with a replay camera's.

        It does not hold packages, camera drivers, files that a detector function opens, watched
        folders, the index, or the parts in hand. The station's file is copied as it stands, with
        any password in a camera's address. The records go up to the moment at which the backup
        began. It takes no lock, and needs no room on the station's disk.

        The file is a zip, laid out as the restored folder. `backup.json` has `version` (1), the
        `time`, the release as `boxwright`, the name of the `settings`, whether it has the `images`,
        and the lists `needs` and `notes`. `backup-files.jsonl` has the `name`, `sha256` and
        `modified_ns` of every other member.

    Examples:
        >>> with bw.Station("station.toml") as station:
        ...     result = station.submit(bw.read_image("bad.jpg")).result()
        ...     backup = bw.back_up_station("station.toml", "line1.zip", images=False)
    """
    station = Settings.read(settings)
    path = Path("." if output is None else output)
    if path.is_dir() or str(output).endswith(("/", os.sep)):
        path /= f"{usual_name(station)}.zip"
    refuse_to_replace(path, force)
    with closing(Snapshot(station, images=images)) as snapshot:
        with new_file(path) as partial, partial.open("wb") as file:
            file.writelines(snapshot.pieces(progress))
            file.flush()
            os.fsync(file.fileno())
        about = snapshot.about
    return Backup(path, path.stat().st_size, tuple(about.needs), tuple(about.notes))


def restore_station(
    backup: StrPath, folder: StrPath, *, progress: Progress = silent
) -> RestoredStation:
    """Unpack a backup into a new or empty folder, and verify its records.

    Nothing is ever replaced, and nothing is written outside the folder. A backup that is damaged
    or cut short raises, and leaves nothing behind.

    Args:
        backup: a file from `back_up_station`, or from the station's page.
        folder: where the station is to lie.
        progress: a function such as `tqdm`, to show how far the work is.

    Returns:
        The restored station, with its `settings` and the `verification` of its records.

    Notes:
        Restoring runs no code from the backup, but starting the station can. The hashes show
        damage, and not who made the backup.

        Files from outside the station's folder are restored under `outside/`, and the station's
        file is changed to say so. A recipe is never changed, since records name it by its hash. So
        an image that it names by an absolute path must be put back there.

        The restoring goes on record in `changes.jsonl`, which makes challenge parts due. The
        station makes its own `configure.token` and self-signed certificate.

    Examples:
        >>> with bw.Station("station.toml") as station:
        ...     result = station.submit(bw.read_image("bad.jpg")).result()
        >>> backup = bw.back_up_station("station.toml", "friday.zip")
        >>> bool(bw.restore_station(backup.path, "spare").verification)
        True
    """
    folder = Path(folder)
    with BackupReader.open(Path(backup)) as reader:
        about = reader.about
        with _filling(folder, last=about.settings) as partial:
            reader.unpack(partial, progress)
            (partial / ABOUT_NAME).unlink(missing_ok=True)
            output = Settings.read(partial / about.settings).output.resolve()
            if not output.is_relative_to(partial):
                cause = "is of a station that would write outside its folder"
                raise FileError(Path(backup), cause, "Make it with `boxwright backup`")
            _put_on_record(output, about.time)
    output, notes = Settings.read(folder / about.settings).output, about.notes
    if not about.images:
        notes = [*notes, "The backup was made without the kept images"]
    has_records = JoinedJournal(output).size_and_time()[0] > 0
    verification = verify_records(output, progress=progress) if has_records else None
    settings = folder / about.settings
    return RestoredStation(settings, about.time, verification, tuple(about.needs), tuple(notes))


def _put_on_record(output: Path, backup_time: datetime) -> None:
    """The station then knows that what it proved with challenge parts held for another computer."""
    if not (output / changes.FILE_NAME).exists():
        return
    unwanted_state = aside(output / "state.json")
    with closing(changes.Changes(output, unwanted_state)) as record:
        record.open()
        record.add(changes.RESTORED, changes.STATION, backup_time=time_text(backup_time))
    unwanted_state.unlink(missing_ok=True)


@contextmanager
def _filling(folder: Path, last: str) -> Iterator[Path]:
    """Yield a hidden folder inside an empty one. If the block succeeds, its files move up.

    The folder itself stays, since it may be a mount point or the one that the user is in.
    """
    _refuse_unless_empty(folder)
    is_new, partial = not folder.exists(), aside(folder.resolve() / "restore")
    partial.mkdir(parents=True)
    try:
        yield partial
        _refuse_unless_empty(folder, but_for=partial.name)
        # Without the station's file, a half that a kill left cannot be started.
        for path in sorted(partial.iterdir(), key=lambda path: path.name == last):
            rename(path, folder / path.name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        if is_new:
            with suppress(OSError):  # Only an empty one goes.
                folder.rmdir()


def _refuse_unless_empty(folder: Path, but_for: str = "") -> None:
    if not os.path.lexists(folder):
        return
    names = set(os.listdir(folder)) - {but_for, "lost+found"} if folder.is_dir() else {folder.name}
    if names:
        raise OutputExistsError(
            f"{folder} is not an empty folder: there is {min(names)}. Restoring replaces nothing, "
            "so name a new folder"
        )

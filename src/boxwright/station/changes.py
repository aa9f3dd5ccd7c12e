"""`changes.jsonl`: who changed the job, a recipe or the lot, and when.

It is also the station's memory: the job and the lot of its last line are those of the next start.
The output folder may be archived or restored, so a small file beside the station's settings has
those two as well. It also says on which volume the folder lay.
"""

import contextlib
import json
import logging
import threading
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from boxwright.errors import FileError
from boxwright.storage.files import MB, Volume, read_own_json, write_file
from boxwright.storage.journal import Journal, read_records

logger = logging.getLogger(__name__)

FILE_NAME = "changes.jsonl"
VERSION = 1
STATION = "station"  # Who makes the changes that nobody asked for.
RESTORED = "restored"  # The change that the restoring of a backup adds.
MOVED = "moved"  # The first change in a folder that has taken another's place.

_STATE_KEYS: dict[str, Any] = {
    "output": str,
    "mount_point": str,
    "job": int | None,
    "lot": str | None,
}


class UsualYield(NamedTuple):
    """The parts that passed and that did not while a yield was learnt, and the job's `identity`."""

    identity: str
    passed: int
    failed: int


class Changes:
    """Appends to the file. A change that cannot be put on record is not made.

    Args:
        folder: the output folder.
        state_file: the file that remembers the job and the lot outside that folder.

    Attributes:
        job_number: the job that was last in use, or None before the first start.
        was_uploaded: whether the station's file did not list that job.
        doubt: why that may be wrong, or None.
        lot: the lot that was last set.
        usual_yields: by job number.
        was_empty: whether no earlier run has left a line.
        released_jobs: those with a release, rollback or upload since a person loaded their files.
    """

    def __init__(self, folder: Path, state_file: Path) -> None:
        self.job_number: int | None = None
        self.was_uploaded = False
        self.doubt: str | None = None
        self.lot: str | None = None
        self.usual_yields: dict[int, UsualYield] = {}
        self.was_empty = True
        self.released_jobs: set[int] = set()
        self._path, self._state_file = folder / FILE_NAME, state_file
        self._state: dict[str, Any] = {}
        self._mount_point = folder
        self._lock = threading.Lock()
        self._journal: Journal | None = None

    def open(self) -> None:
        """Read what earlier runs left, and hold the file. Raise if its volume is not mounted."""
        self.check_volume()
        self._journal = Journal(self._path, durable=True)
        for record in read_records(self._path, VERSION, self._note_damage):
            self.was_empty = False
            self._take(record)
        if self._state:
            self._compare_with_state()

    def check_volume(self) -> None:
        """Raise unless the volume on which the last run recorded is mounted."""
        folder, self._state = self._path.parent, self._read_state()
        try:
            if self._state:
                Volume(folder, Path(self._state["mount_point"])).check()
        except OSError as error:
            cure = f"Mount it. If the folder has moved for good, delete {self._state_file}"
            raise FileError(folder, f"cannot take records: {error.strerror}", cure) from None
        self._mount_point = Volume(folder).mount_point

    def add(self, change: str, by: str, **details: Any) -> None:
        """Put one change on record. `job` and `lot` among the details are their new values."""
        assert self._journal is not None
        now = datetime.now().astimezone().isoformat(timespec="milliseconds")
        with self._lock:
            record = {"version": VERSION, "time": now, "change": change, "by": str(by)}
            record |= {"job": self.job_number, "lot": self.lot, **details}
            self._journal.append(record)
            self._take(record)
            self._write_state()

    def add_usual_yield(self, usual: UsualYield) -> None:
        """Remember a yield that has been learnt. If the disk is full, it is learnt again."""
        with contextlib.suppress(OSError):
            self.add("usual_yield", STATION, **usual._asdict())

    def carry_over(self) -> None:
        """If the folder has been moved away, begin a new file with all that a start needs."""
        with contextlib.suppress(OSError):
            if self._journal is None or self._path.exists():
                return
            self.add(MOVED, STATION)
            for usual in list(self.usual_yields.values()):
                self.add_usual_yield(usual)

    def close(self) -> None:
        """Let go of the file."""
        if self._journal is not None:
            self._journal.close()

    def _take(self, record: dict[str, Any]) -> None:
        self.job_number, self.lot = record.get("job"), record.get("lot")
        if "recipe_sha256" in record:  # A job was loaded.
            self.doubt, self.was_uploaded = None, "uploaded" in record
        number = record.get("of_job") or self.job_number or 0
        if record.get("change") in ("recipe", "version") and "kind" in record:
            self.released_jobs.discard(number)
            if record["kind"] != "file":
                self.released_jobs.add(number)
        if record.get("change") == "usual_yield":
            usual = UsualYield(record["identity"], record["passed"], record["failed"])
            self.usual_yields[int(usual.identity.partition(":")[0])] = usual

    def _note_damage(self, damage: FileError) -> None:
        logger.warning("%s", damage)
        self.doubt = f"a damaged line of {FILE_NAME} may have been a change of job"

    def _read_state(self) -> dict[str, Any]:
        """Return nothing unless the file is about this output folder."""
        if not self._state_file.exists():
            return {}
        try:
            state = read_own_json(self._state_file, 1 * MB, VERSION, set(_STATE_KEYS))
        except (FileError, OSError):
            state = {}
        if not state or not all(isinstance(state[key], kind) for key, kind in _STATE_KEYS.items()):
            logger.warning("%s cannot be read, and will be made anew", self._state_file)
            return {}
        return state if state["output"] == str(self._path.parent) else {}

    def _compare_with_state(self) -> None:
        if self.job_number in (None, self._state["job"]):
            self.job_number, self.lot, self.doubt = self._state["job"], self._state["lot"], None
        else:
            self.doubt = (
                f"{FILE_NAME} says that job {self.job_number} was last in use, and "
                f"{self._state_file.name} says job {self._state['job']}"
            )

    def _write_state(self) -> None:
        state = {"version": VERSION, "output": str(self._path.parent)}
        state |= {"job": self.job_number, "lot": self.lot, "mount_point": str(self._mount_point)}
        if state == self._state or self.doubt is not None:
            return
        try:
            write_file(self._state_file, json.dumps(state) + "\n")
        except OSError as error:
            logger.warning("The job is remembered in the output folder alone: %s", error)
        self._state = state

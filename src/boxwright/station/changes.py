"""`changes.jsonl`: who changed the job, a recipe or the lot, and when.

It is also the station's memory. The job and the lot of its last line are those of the next start.
"""

import threading
from datetime import datetime
from pathlib import Path
from typing import Any

from boxwright.storage.journal import Journal, read_records

FILE_NAME = "changes.jsonl"
VERSION = 1


class Changes:
    """Appends to the file. A change that cannot be put on record is not made.

    Attributes:
        job_number: the job that was last in use, or None before the first start.
        lot: the lot that was last set.
        usual_yields: the parts that passed and that failed while each job's yield was learnt.
    """

    def __init__(self, folder: Path) -> None:
        self.job_number: int | None = None
        self.lot: str | None = None
        self.usual_yields: dict[str, tuple[int, int]] = {}
        self._lock = threading.Lock()
        self._journal = Journal(folder / FILE_NAME, durable=True)
        try:
            for record in read_records(folder / FILE_NAME, VERSION):
                self._take(record)
        except BaseException:
            self._journal.close()
            raise

    def add(self, change: str, by: str, **details: Any) -> None:
        """Put one change on record. `job` and `lot` among the details are their new values."""
        now = datetime.now().astimezone().isoformat(timespec="milliseconds")
        with self._lock:
            record = {"version": VERSION, "time": now, "change": change, "by": str(by)}
            record |= {"job": self.job_number, "lot": self.lot, **details}
            self._journal.append(record)
            self._take(record)

    def close(self) -> None:
        """Let go of the file."""
        self._journal.close()

    def _take(self, record: dict[str, Any]) -> None:
        self.job_number, self.lot = record.get("job"), record.get("lot")
        if record.get("change") == "usual_yield":
            self.usual_yields[record["identity"]] = record["passed"], record["failed"]

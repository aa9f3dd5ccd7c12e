"""`EvidenceWatch`: the alarms about originals. It stops the line before a slow disk loses any."""

from collections.abc import Callable

from boxwright.records.image_folder import ALARM_SHARE
from boxwright.records.original_keeper import OriginalKeeper
from boxwright.station.alarms import Alarms
from boxwright.station.settings import Settings
from boxwright.storage.files import MB

# The system's cache hides a slow disk. With this much in it, the disk has fallen behind for good.
_BEHIND_BYTES = 1000 * MB
_CAUGHT_UP_BYTES = 100 * MB
# So has one that keeps a part from its record for this long, or for half of the deadline.
_BEHIND_SECONDS = 2.0
# Less will do if frames are piling up too, since a fast line would fill its queue within that time.
_BEHIND_SECONDS_IF_PILING = 0.5
_CAUGHT_UP_SECONDS = 1.0


class EvidenceWatch:
    """Raises and clears the alarms that are about a station's originals."""

    def __init__(
        self,
        settings: Settings,
        alarms: Alarms,
        originals: OriginalKeeper,
        clock: Callable[[], float],
    ) -> None:
        self._settings, self._alarms, self._clock = settings, alarms, clock
        self._originals = originals
        self._missed = 0
        self._was_evidence_high = False
        self._behind_at = -_CAUGHT_UP_SECONDS

    def note_record(self, seconds_since_taken: float) -> None:
        """Learn how long a part took to get its record, and see whether originals held it up."""
        patience = _BEHIND_SECONDS if self._originals.is_queue_short else _BEHIND_SECONDS_IF_PILING
        is_late = seconds_since_taken > min(patience, self._settings.deadline / 2)
        if self._originals.unflushed_bytes > _BEHIND_BYTES:
            self._raise_behind(f"over {_BEHIND_BYTES // MB:,} MB of them are waiting for it")
        elif is_late and self._has_been_held_up(seconds_since_taken):
            self._raise_behind("parts wait for their records while it takes them")

    def look(self, free_mb: float) -> None:
        """Bring the alarms up to date. Call it a few times a second."""
        limits, originals = self._settings.disk, self._originals
        originals.folder.may_grow = free_mb >= max(limits.warn_mb, limits.stop_mb)
        if not originals.folder.may_grow and originals.uncompressed_bytes > _CAUGHT_UP_BYTES:
            self._raise_behind("it is nearly full, until the latest have been compressed")
        elif self._has_caught_up():
            originals.is_disk_behind = False
            self._alarms.clear("disk_behind")
        self._judge_budget(originals.folder.evidence_share)
        if originals.missed > self._missed:
            self._missed = originals.missed
            message = (
                "Some originals could not be written, or those of PASSes were left out since the "
                "disk was busy"
            )
            cure = "Check the disk, or lower originals.pass_share. The records are whole"
            self._alarms.set("originals_missed", message, cure, needs_reset=True)

    def _has_been_held_up(self, seconds: float) -> bool:
        return self._originals.seconds_held_up(seconds) > seconds / 2

    def _has_caught_up(self) -> bool:
        has_rested = self._clock() - self._behind_at >= _CAUGHT_UP_SECONDS
        originals = self._originals
        is_flushed = originals.is_queue_short and originals.unflushed_bytes < _CAUGHT_UP_BYTES
        return has_rested and is_flushed and not self._has_been_held_up(_CAUGHT_UP_SECONDS)

    def _raise_behind(self, why: str) -> None:
        self._behind_at, self._originals.is_disk_behind = self._clock(), True
        message = f"The disk cannot keep up with the originals of FAILs and ERRORs: {why}"
        cure = (
            "The station goes on by itself when the disk has caught up. Find out why so many parts "
            "fail, or give it a faster disk"
        )
        self._alarms.set("disk_behind", message, cure, stops_line=True)

    def _judge_budget(self, share: float) -> None:
        """Warn before the first original of a FAIL or an ERROR is deleted."""
        table, folder = self._settings.originals, self._settings.output / "originals"
        cure = f"Move the days that you must keep out of {folder}, or raise originals.budget_mb"
        if share >= ALARM_SHARE and not self._was_evidence_high:
            message = (
                f"The originals of FAILs and ERRORs take over {ALARM_SHARE:.0%} of their budget. "
                f"Those older than {table.keep_days:g} days will be deleted to make room"
            )
            self._alarms.set("originals_filling", message, cure, needs_reset=True)
        self._was_evidence_high = share >= ALARM_SHARE
        if share > 1:
            message = (
                f"The originals of the last {table.keep_days:g} days' FAILs and ERRORs are past "
                f"the budget of {table.budget_mb:,g} MB. They are kept, and those of PASSes are not"
            )
            self._alarms.set("originals_over_budget", message, cure)
        else:
            self._alarms.clear("originals_over_budget")

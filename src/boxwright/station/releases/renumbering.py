"""A job that gets another number in the station's file takes its last release along."""

from collections.abc import Mapping
from datetime import datetime

from boxwright.station.changes import STATION
from boxwright.station.releases.versions import JobHistory


def renumbered(
    histories: Mapping[int, JobHistory], files: Mapping[int, str | None]
) -> dict[int, JobHistory]:
    """Return the histories that change, since a job's recipe file is now another number's.

    `files` has the hash of each listed job's file. Older versions stay with the old number, as the
    records do.
    """
    left_behind = {
        history.file_sha256: history
        for history in histories.values()
        if _has_more_than_its_file(history) and history.file_sha256 != files.get(history.number)
    }
    taking, giving = {}, {}
    for number, on_disk in files.items():
        own = histories.get(number) or JobHistory(number=number)
        if on_disk in left_behind and not own.knows(on_disk):
            old = left_behind[on_disk]
            taking[number] = _going_on_from(old, own)
            giving[old.number] = old.model_copy(update={"file_sha256": None})
    # They are saved in this order, so that a kill between two loses no release.
    return taking | {number: old for number, old in giving.items() if number not in taking}


def _has_more_than_its_file(history: JobHistory) -> bool:
    if history.current is None or history.file_sha256 is None:
        return False
    is_meant = history.uploaded_as is None and not history.is_retired
    return is_meant and (history.is_ahead_of_file or history.current.in_place_of is not None)


def _going_on_from(old: JobHistory, own: JobHistory) -> JobHistory:
    assert old.current is not None
    about = {
        "number": 1 if own.current is None else own.current.number + 1,
        "time": datetime.now().astimezone().replace(microsecond=0),
        "by": STATION,
        "note": f"It was version {old.current.number} of job {old.number}",
        "kind": "file",
        "restores": None,
    }
    versions = (*own.versions, old.current.model_copy(update=about))
    of_file = old.model_dump(include={"file_sha256", "recipe_in_file"})
    return own.model_copy(update={"versions": versions, **of_file})

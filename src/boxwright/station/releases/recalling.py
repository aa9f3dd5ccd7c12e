"""The recall of one version of a job, with the times in which its records went elsewhere."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from boxwright.records.recall import JudgedBy, Recall
from boxwright.station import changes
from boxwright.station.releases.versions import JobHistory
from boxwright.storage.journal import read_records


def recall_of(output: Path, history: JobHistory, number: int) -> tuple[Recall, list[int]]:
    """Find the parts, and the numbers of all the versions that are the same as this one."""
    wanted = history.numbered(number)
    hashes = wanted.recipe_sha256, wanted.model_sha256
    ends = [version.time for version in history.versions[1:]]
    periods = {
        version.number: (version.time, end)
        for version, end in zip(history.versions, [*ends, None], strict=True)
        if (version.recipe_sha256, version.model_sha256) == hashes
    }
    recall = Recall.find(output, JudgedBy(history.number, *hashes))
    doubts = [
        doubt
        for since, until, doubt in _times_elsewhere(output, recall.first_record)
        if any(
            begin < until and (since is None or end is None or since < end)
            for begin, end in periods.values()
        )
    ]
    return replace(recall, doubts=(*recall.doubts, *doubts)), list(periods)


def _times_elsewhere(
    output: Path, first_record: datetime | None
) -> Iterator[tuple[datetime | None, datetime, str]]:
    """List since and until when parts may have been recorded in another folder, and say why."""
    for line in read_records(output / changes.FILE_NAME, changes.VERSION, lambda damage: None):
        if line.get("change") == changes.MOVED:
            moved = datetime.fromisoformat(line["time"])
            if first_record is None or moved <= first_record:
                yield None, moved, f"This output folder has no record from before {_shown(moved)}."
        elif line.get("change") == changes.RESTORED:
            since, until = (datetime.fromisoformat(line[key]) for key in ("backup_time", "time"))
            doubt = (
                f"This station was restored from a backup of {_shown(since)}. It has no record of "
                "what the original judged after that."
            )
            yield since, until, doubt


def _shown(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"

"""`Status`: the station at one moment."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from boxwright.inspection.result import PartResult
from boxwright.station.alarms import Alarm
from boxwright.station.challenges import ChallengesStatus
from boxwright.station.counts import ShiftTally
from boxwright.station.jobs import Job
from boxwright.station.settings import JobTable


@dataclass(frozen=True)
class JobStatus:
    """A job that can be chosen. Only the one in use has its hashes, waived guards and version."""

    number: int
    name: str
    recipe: str
    model: str | None
    recipe_sha256: str | None = None
    model_sha256: str | None = None
    unguarded: tuple[str, ...] = ()
    version: int | None = None

    @classmethod
    def listed(cls, table: JobTable) -> Self:
        """Describe a job as the file lists it."""
        return cls(table.number, table.shown_name, table.recipe, table.model_text)

    @classmethod
    def in_use(cls, job: Job, tables: Sequence[JobTable]) -> Self:
        """Describe a job that has been loaded. Among `tables`, it may have been renamed since."""
        table = next((each for each in tables if each.number == job.table.number), job.table)
        return replace(
            cls.listed(table),
            version=job.version,
            recipe_sha256=job.rules.sha256,
            model_sha256=job.engine.model.sha256,
            unguarded=tuple(job.rules.unguarded),
        )

    def as_json(self) -> dict[str, Any]:
        """Return the form that the status has."""
        return asdict(self) | {"unguarded": list(self.unguarded)}


@dataclass(frozen=True)
class CameraStatus:
    """A camera, with the frames that were asked for, that came and that failed since the start."""

    name: str
    trigger: str
    connected: bool
    triggers: int
    frames: int
    failed: int
    reconnections: int
    warning: str | None


@dataclass(frozen=True)
class ControlStatus:
    """A slider that a service has added. Its value is from 0 to 1."""

    name: str
    label: str
    value: float


@dataclass(frozen=True)
class Status:
    """What a screen or a PLC shows of the station.

    Attributes:
        ready: whether a part would be taken now, if the queue has room.
        why_not_ready: the reason in words, or None.
        alive: false if a worker has hung or died.
        job: the job in use, or None if none could be loaded.
        jobs: all that can be chosen.
        lot: the tag for new records, or None.
        waiting: the parts that have been taken and have no result yet.
        cameras: in the order of a part's views.
        counts: of this shift.
        alarms: those that stop the line first.
        last_result: the latest of this run. A new run shows none of the one before.
        sections: what services have added, by name.
        controls: the sliders that services have added.
        challenges: the job's challenge parts, or None if it has none.

    Examples:
        >>> with bw.Station("station.toml") as station:
        ...     station.set_lot("A7", by="Line 1")
        ...     station.status().lot
        'A7'
    """

    ready: bool
    why_not_ready: str | None
    alive: bool
    job: JobStatus | None
    jobs: tuple[JobStatus, ...]
    lot: str | None
    waiting: int
    cameras: tuple[CameraStatus, ...]
    counts: ShiftTally
    alarms: tuple[Alarm, ...]
    last_result: PartResult | None
    sections: Mapping[str, Any]
    controls: tuple[ControlStatus, ...]
    challenges: ChallengesStatus | None = None

    def as_json(self) -> dict[str, Any]:
        """Return the same under the same names, as `GET /api/status` gives it."""
        return {
            "ready": self.ready,
            "why_not_ready": self.why_not_ready,
            "alive": self.alive,
            "job": None if self.job is None else self.job.as_json(),
            "jobs": [job.as_json() for job in self.jobs],
            "lot": self.lot,
            "waiting": self.waiting,
            "cameras": [asdict(camera) for camera in self.cameras],
            "counts": self.counts.as_json(),
            "alarms": [alarm.as_json() for alarm in self.alarms],
            "last_result": None if self.last_result is None else self.last_result.as_json(),
            "sections": dict(self.sections),
            "controls": [asdict(control) for control in self.controls],
            "challenges": None if self.challenges is None else self.challenges.as_json(),
        }

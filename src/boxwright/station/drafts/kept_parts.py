"""The parts that a draft is tried on: a job's reference parts, and its recent kept ones."""

import hashlib
import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from boxwright.background import give_way
from boxwright.errors import BoxwrightError, NotFoundError
from boxwright.inspection.result import VERDICTS, PartResult
from boxwright.media.images import decode_image
from boxwright.recipes.rules import Rules
from boxwright.recipes.tables import ReferencePart
from boxwright.records.history import History
from boxwright.records.marks import MarksFile
from boxwright.records.originals import ImageFinder
from boxwright.records.query import RecordQuery
from boxwright.records.replay import is_fault_of_the_line
from boxwright.sources.frame import Frame
from boxwright.station.drafts.findings import Findings
from boxwright.station.recent_parts import RecentParts

MOST_PARTS = 1000

# Few PASSes are kept, so the search for them ends after so many records.
_MOST_RECORDS = 10_000
_MOST_ERRORS = 50
_PAGE = 50


@dataclass(eq=False)
class KeptPart:
    """A part whose images can be read again, and what has been worked out about it so far.

    Attributes:
        id: its record's, or one that is made from a reference part's images.
        name: what the operator knows it by.
        verdict: as it is on record, or as a reference part must have it.
        time: when it was judged. A reference part has none.
        images: the name of each image's view, camera or file.
        read: gives its frames, or else a key of `SKIPPED` that says why not.
        arrived_as: its name before any code was read.
        is_on_disk: false if its frames are only in memory, from which they will go.
        memory: belongs to whoever judges it again.
    """

    id: str
    name: str
    verdict: str
    time: datetime | None
    images: tuple[str, ...]
    read: Callable[[], list[Frame] | str] = field(repr=False)
    arrived_as: str = field(default="", repr=False)
    is_reference: bool = False
    is_on_disk: bool = True
    memory: dict[str, Any] = field(default_factory=dict, repr=False)

    def findings_of(self, position: int) -> list[Findings]:
        """Give the list in which the detector's runs on one of its images are kept."""
        known: list[Findings] = self.memory.setdefault("findings", {}).setdefault(position, [])
        return known


def reference_id(part: ReferencePart) -> str:
    """Name a reference part by its images, so that the name outlasts a change to the list."""
    hashes = "".join(image.sha256 for image in part.images)
    return "reference-" + hashlib.sha256(f"{part.verdict}{hashes}".encode()).hexdigest()[:16]


def reference_name(part: ReferencePart) -> str:
    """Name a reference part for people."""
    return " + ".join(PurePosixPath(image.file).name for image in part.images)


class KeptParts:
    """Finds a job's parts. It outlasts a draft, so that no part's detections are found twice.

    Attributes:
        recent: up to `MOST_PARTS`, the newest first. FAILs and PASSes have equal claims to that.
        skipped: how many of the records that were looked at cannot be tried, by keys of `SKIPPED`.
        is_complete: false if the records were still being indexed.
    """

    def __init__(self, job: int, history: History, held: RecentParts, cameras: list[str]) -> None:
        self.recent: tuple[KeptPart, ...] = ()
        self.skipped: Counter[str] = Counter()
        self.is_complete = True
        self.finder = ImageFinder(history.folder)
        self.marks = MarksFile(history.folder)
        self._job, self._history, self._held, self._cameras = job, history, held, cameras
        self._by_verdict: dict[str, list[KeptPart]] = {verdict: [] for verdict in VERDICTS}
        self._newest_seen: dict[str, str] = {}
        self._others: dict[str, KeptPart] = {}
        self._looking = threading.Lock()

    def look_for_new(self) -> None:
        """Take in the parts that have been recorded since the last look."""
        with self._looking:
            self.is_complete = True
            for verdict, known in self._by_verdict.items():
                most = _MOST_ERRORS if verdict == "ERROR" else MOST_PARTS
                held = [part for part in known if part.is_on_disk or self._held.frames(part.id)]
                self.skipped["never_kept"] += len(known) - len(held)
                # A part that was seen before keeps what has been worked out about it.
                by_id = {part.id: part for part in (*self._new_parts(verdict, most), *held)}
                known[:] = list(by_id.values())[:most]
            by_turns = itertools.chain(*itertools.zip_longest(*self._by_verdict.values()))
            chosen = itertools.islice(filter(None, by_turns), MOST_PARTS)
            self.recent = tuple(sorted(chosen, key=lambda part: part.time or 0, reverse=True))

    def references(self, rules: Rules) -> list[KeptPart]:
        """List a recipe's reference parts."""
        parts = []
        for part in rules.reference_parts:
            key = reference_id(part)
            if key not in self._others:
                names = tuple(PurePosixPath(image.file).name for image in part.images)
                read = partial(_frames_of_reference, rules, part)
                self._others[key] = KeptPart(
                    key, reference_name(part), part.verdict, None, names, read, is_reference=True
                )
            parts.append(self._others[key])
        return parts

    def find(self, part_id: str, rules: Rules) -> KeptPart:
        """Return a reference part, or any part on record, or raise."""
        for part in (*self.references(rules), *self.recent):
            if part.id == part_id:
                return part
        return self._kept(self.record(part_id))

    def record(self, record_id: str) -> PartResult:
        """Return the record of one of this job's parts, or raise."""
        result = self._history.by_id(record_id)
        if result is None:
            raise NotFoundError("no record has this id")
        if result.tags.get("job") != self._job:
            raise NotFoundError(f"{result.part} is no part of job {self._job}")
        return result

    def frames_of(self, result: PartResult) -> list[Frame] | str:
        """Read a part's frames as they were judged, or say why that cannot be done."""
        if not result.images:
            return "never_kept"
        return self._held.frames(result.id) or self.finder.frames_of(result)

    def _new_parts(self, verdict: str, most: int) -> list[KeptPart]:
        """A look that fails half way has seen nothing, so that the next one misses no part."""
        parts: list[KeptPart] = []
        newest = None
        for result in itertools.islice(self._new_records(verdict), _MOST_RECORDS):
            newest = newest or result.id
            if is_fault_of_the_line(result):
                self.skipped["fault_of_the_line"] += 1
            elif self.finder.may_have(result) or self._held.frames(result.id):
                parts.append(self._kept(result))
            else:
                self.skipped["never_kept"] += 1
            if len(parts) == most:
                break
        if newest is not None:
            self._newest_seen[verdict] = newest
        return parts

    def _new_records(self, verdict: str) -> Iterator[PartResult]:
        query = RecordQuery.model_validate({"verdict": verdict, "job": self._job})
        seen, before = self._newest_seen.get(verdict), None
        while True:
            give_way()
            page = self._history.page(query, _PAGE, before)
            self.is_complete &= page.is_complete
            for result in page.results:
                if result.id == seen:  # Not by its time, since a clock may be set back.
                    return
                yield result
            if (before := page.next) is None:
                return

    def _kept(self, result: PartResult) -> KeptPart:
        is_filmed = result.tags.get("source") != "submit"
        cameras = self._cameras if is_filmed and len(self._cameras) == len(result.images) else None
        names = tuple(
            image.view_name or (cameras[number] if cameras else image.file)
            for number, image in enumerate(result.images)
        )
        return KeptPart(
            result.id,
            result.part,
            result.verdict,
            result.time,
            names,
            partial(self.frames_of, result),
            result.arrived_as,
            is_on_disk=self.finder.may_have(result),
        )


def _frames_of_reference(rules: Rules, part: ReferencePart) -> list[Frame] | str:
    frames = []
    for image in part.images:
        name = PurePosixPath(image.file).name
        try:
            pixels = decode_image(rules.read_image(image), name)
        except BoxwrightError:
            return "gone"
        frames.append(Frame(0, None, name, "", None, pixels, sha256=image.sha256))
    return frames

"""`Recall`: every part that passed under one recipe and model.

A part that is missing here has been shipped. So the index is not asked: it can lag, and it knows
only the journals that the chain leads back to. Every line of every journal in the folder is held
against its hash, and the numbers of the chain then show exactly which records were not seen.
A chain that was begun anew, or that goes on from a backup, has no such gap. See `recalling`.
"""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Self

from boxwright.background import giving_way
from boxwright.inspection.result import WITHDRAWS, PartResult
from boxwright.records.chain import journals_beside, noted_head
from boxwright.records.joined_journal import JournalChangedError, checksum
from boxwright.records.journal import FILE_NAME, record_text, result_in, whole_link_in
from boxwright.storage.files import open_to_read
from boxwright.storage.journal import MAX_RECORD_BYTES, JournalLine, read_lines

_GAPS_NAMED = 5


class JudgedBy(NamedTuple):
    """One version of a job, as its records name it. Versions that are alike share their parts."""

    job: int
    recipe_sha256: str
    model_sha256: str


class PassedPart(NamedTuple):
    """When a part passed, its lot, and where its record lies."""

    time: datetime
    lot: str | None
    file: Path
    offset: int
    checksum: int


@dataclass(frozen=True)
class Recall:
    """The parts that passed under a version, however often that was put to use.

    Attributes:
        parts: the oldest first. A PASS that the station took back is not among them.
        doubts: why parts may be missing. It is empty only if every record so far was read.
        other_jobs: how many more passed with the same recipe and model, by their job's number.
        first_record: when the oldest of all the folder's chains begins.
    """

    parts: tuple[PassedPart, ...]
    doubts: tuple[str, ...]
    other_jobs: Counter[str]
    first_record: datetime | None

    @classmethod
    def find(cls, folder: Path, version: JudgedBy) -> Self:
        """Read all the records of an output folder. The line may be running."""
        head = noted_head(folder)  # It is read first, so a running line is never behind it.
        search, current = _RecallSearch(version), folder / FILE_NAME
        search.read(current)
        # These are listed only now, in case the journal has been renamed meanwhile.
        for file in journals_beside(current):
            search.read(file)
        parts = [part for key, part in search.passed.items() if key not in search.withdrawn]
        return cls(
            tuple(sorted(parts, key=lambda part: part.time)),
            tuple(search.doubts(0 if head is None else head.number)),
            Counter(search.other_jobs.values()),
            search.first_record(),
        )

    def results(self, which: slice = slice(None)) -> Iterator[PartResult]:
        """Read the parts' records, or raise if one is no longer where it was."""
        for path, parts in itertools.groupby(self.parts[which], lambda part: part.file):
            with open_to_read(path) as file:
                for part in parts:
                    file.seek(part.offset)
                    text = file.readline(MAX_RECORD_BYTES)
                    result = result_in(text, path) if checksum(text) == part.checksum else None
                    if result is None:
                        raise JournalChangedError(path)
                    yield result


@dataclass
class _Stretch:
    """Whole records whose numbers follow one another, and the lines of the first and the last."""

    first: int
    last: int
    first_line: bytes
    last_line: bytes


class _RecallSearch:
    """Takes journals in any order. One that is there twice counts once."""

    def __init__(self, version: JudgedBy) -> None:
        self.passed: dict[str, PassedPart] = {}
        self.withdrawn: set[object] = set()
        self.other_jobs: dict[str, str] = {}
        self._version, self._recipe = version, version.recipe_sha256.encode()
        self._stretches: list[_Stretch] = []
        self._damaged: Counter[str] = Counter()

    def read(self, file: Path) -> None:
        """Take one journal. If it has just been moved away, its records show as a gap."""
        try:
            for line in giving_way(read_lines(file)):
                self._note_number(file, line.text)
                if self._recipe in line.text:
                    self._take(file, line)
        except FileNotFoundError:
            return

    def doubts(self, last_number: int) -> Iterator[str]:
        """Say which records were not seen, of a chain that is known to reach this number."""
        gaps = list(self._gaps(last_number))
        yield from gaps[:_GAPS_NAMED]
        if len(gaps) > _GAPS_NAMED:
            yield f"There are {len(gaps) - _GAPS_NAMED:,} more such gaps."
        for name, lines in self._damaged.items():
            yield f"{lines:,} line(s) of {name} are damaged or were changed."

    def first_record(self) -> datetime | None:
        """Give the time of the oldest record that has a place in a chain."""
        firsts = (result_in(stretch.first_line, Path(FILE_NAME)) for stretch in self._stretches)
        return min((result.time for result in firsts if result is not None), default=None)

    def _note_number(self, file: Path, text: bytes) -> None:
        link = whole_link_in(text) or whole_link_in(record_text(text))
        if link is None:
            result = result_in(text, file)
            is_of_release_0_1 = result is not None and result.chain is None
            if not is_of_release_0_1:
                self._damaged[file.name] += 1
        elif self._stretches and self._stretches[-1].last + 1 == link.number:
            self._stretches[-1].last, self._stretches[-1].last_line = link.number, text
        else:
            self._stretches.append(_Stretch(link.number, link.number, text, text))

    def _take(self, file: Path, line: JournalLine) -> None:
        result, version = result_in(line.text, file, line.number), self._version
        if result is None or (result.recipe_sha256, result.model_sha256) != version[1:]:
            return
        job, lot = result.tags.get("job"), result.tags.get("lot")
        if result.verdict == "ERROR" and WITHDRAWS in result.tags:
            self.withdrawn.add(result.tags[WITHDRAWS])
        elif result.passed and job is not None and str(job) != str(version.job):
            self.other_jobs[result.id] = str(job)
        elif result.passed:
            place = file, line.offset, checksum(line.text)
            self.passed[result.id] = PassedPart(
                result.time, None if lot is None else str(lot), *place
            )

    def _gaps(self, last_number: int) -> Iterator[str]:
        reached, line_before = 0, None
        for stretch in sorted(self._stretches, key=lambda stretch: stretch.first):
            if stretch.first > reached + 1:
                yield _gap_in_words(reached + 1, stretch.first - 1, line_before, stretch.first_line)
            if stretch.last > reached:
                reached, line_before = stretch.last, stretch.last_line
        if last_number > reached:
            yield _gap_in_words(reached + 1, last_number, line_before, None)


def _gap_in_words(
    first: int, last: int, line_before: bytes | None, line_after: bytes | None
) -> str:
    times = [
        f"{side} {result.time:%Y-%m-%d %H:%M:%S}"
        for side, line in (("after", line_before), ("before", line_after))
        if line is not None and (result := result_in(line, Path(FILE_NAME))) is not None
    ]
    when = f" from {' and '.join(times)}" if times else ""
    return f"{last - first + 1:,} record(s){when} are damaged, or no longer in the output folder."

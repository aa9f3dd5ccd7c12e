"""The line's false reject rate, from the marks on a sample of its FAILs."""

import bisect
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from boxwright.analysis.rates import LEVEL, exact_interval
from boxwright.records.history import History
from boxwright.records.marks import MarksFile, count_marks
from boxwright.records.query import RecordQuery, When
from boxwright.records.selection import Selection
from boxwright.storage.files import StrPath

VERSION = 1


class Reviewed(NamedTuple):
    """So many parts of one kind are on record, and so many of them were marked good and bad."""

    parts: int
    good: int = 0
    bad: int = 0

    @property
    def reviewed(self) -> int:
        """The number that have a mark."""
        return self.good + self.bad


@dataclass(frozen=True)
class FalseRejects:
    """The share of good parts that the line fails. A PASS is good unless it was marked bad.

    Attributes:
        fails, doubtful, passes: the FAILs, the doubtful PASSes and the other PASSes.
        errors: the number of ERRORs, which are in no figure here.
        lost_marks: marks on records that have been replaced or moved away.
        unread: notes on the records and marks that could not be read.

    Examples:
        >>> with bw.Inspector("recipe.toml", "plates.onnx", output="line1") as inspector:
        ...     result = inspector.inspect("bad.jpg")
        >>> bw.false_reject_rate("line1").fails.parts
        1
    """

    fails: Reviewed
    doubtful: Reviewed
    passes: Reviewed
    errors: int = 0
    lost_marks: int = 0
    unread: tuple[str, ...] = ()

    @property
    def escapes(self) -> int:
        """The number of PASSes that were marked bad."""
        return self.doubtful.bad + self.passes.bad

    @property
    def rate(self) -> float | None:
        """The estimate, or None while there are FAILs and none has a mark."""
        fails = self.fails
        if fails.parts and not fails.reviewed:
            return None
        rejected = fails.parts * fails.good / max(fails.reviewed, 1)
        good_parts = rejected + self._good_passes
        return rejected / good_parts if good_parts else None

    @property
    def lower(self) -> float:
        """The lower 95% bound, which allows for the FAILs that have no mark."""
        return self._bounds[0]

    @property
    def upper(self) -> float:
        """The upper 95% bound."""
        return self._bounds[1]

    @property
    def notes(self) -> list[str]:
        """What the reader of the rate must know."""
        notes = list(self.unread)
        if 0 < self.fails.reviewed < self.fails.parts:
            notes.append(
                "The marked FAILs are taken as a fair sample of all. They are one if they were "
                "reviewed in random order, up to now, and none was skipped."
            )
        if self.escapes:
            notes.append(f"{self.escapes:,} part(s) that passed were marked bad. Find them.")
        if self.errors:
            notes.append(
                f"{self.errors:,} ERROR(s) are left out, though good parts may be among them."
            )
        if self.lost_marks:
            notes.append(
                f"{self.lost_marks:,} mark(s) are on records that have been replaced or moved "
                "away, and do not count."
            )
        return notes

    def as_json(self) -> dict[str, Any]:
        """Return what `review --rate --json` prints.

        Keys:
            - `version`: 1.
            - `rate`, `lower`, `upper`: the estimate or null, and its 95% bounds.
            - `fails`, `doubtful`, `passes`: each with its `parts`, how many were `reviewed`, and
              how many of those were `good` and `bad`.
            - `errors`, `lost_marks`, `notes`: as the attributes.
        """
        kinds = {"fails": self.fails, "doubtful": self.doubtful, "passes": self.passes}
        counts = {
            name: kind._asdict() | {"reviewed": kind.reviewed} for name, kind in kinds.items()
        }
        left_out = {"errors": self.errors, "lost_marks": self.lost_marks}
        figures = {"rate": self.rate, "lower": self.lower, "upper": self.upper}
        return {"version": VERSION, **figures, **counts, **left_out, "notes": self.notes}

    @property
    def _good_passes(self) -> int:
        return self.doubtful.parts + self.passes.parts - self.escapes

    @cached_property
    def _bounds(self) -> tuple[float, float]:
        """The sample bounds the number of good FAILs, and each such number bounds the rate."""
        least, most = _good_among_all(self.fails)
        passed = self._good_passes
        return exact_interval(least, least + passed)[0], exact_interval(most, most + passed)[1]


def false_reject_rate(
    folder: StrPath,
    *,
    since: When | None = None,
    until: When | None = None,
    day: When | None = None,
    shift: str | None = None,
    lot: str | int | None = None,
    job: str | int | None = None,
) -> FalseRejects:
    """Estimate the share of good parts that a line fails, from the marks of `boxwright review`.

    Args:
        folder: the output folder of a station, an `Inspector` or `inspect`.
        since: only parts from this time on, given as for `summarize_records`.
        until: only parts up to this time.
        day: only parts of this date, or of "today" or "yesterday".
        shift: only parts of this shift.
        lot: only parts of this lot.
        job: only parts of this job.

    Returns:
        The estimate. It has the `rate`, which is None until a FAIL has been reviewed, and its 95%
            bounds `lower` and `upper`. `fails` and `doubtful` say how many such parts there are,
            and how many of them were reviewed.

    Notes:
        Suppose that 9,000 parts passed and 1,000 failed, and that 20 of 100 reviewed FAILs were
        good. Then about 200 good parts failed, and the rate is 200 in 9,200. The bounds allow for
        the FAILs that nobody looked at, by the hypergeometric distribution, and for the number of
        parts. The reviewed FAILs must be a random sample. ERRORs are left out.

        A PASS is doubtful if it has defects that the recipe allows, or a near miss: a detection
        that would have counted at half its threshold. A model's file is run at half the threshold
        for that, which changes no verdict. A function or saved detections show near misses only if
        they keep such scores. With tiles, a model's file shows none under the recipe's lowest
        threshold. Tracked parts and records of release 0.1 have none.

    Examples:
        >>> with bw.Inspector("recipe.toml", "plates.onnx", output="line1") as inspector:
        ...     result = inspector.inspect("bad.jpg")
        >>> found = bw.false_reject_rate("line1")
        >>> found.rate, found.fails.parts, found.fails.reviewed
        (None, 1, 0)
    """
    selection = Selection.find(folder, since, until, day, shift, lot, job)
    with History(selection.folder) as history:
        history.catch_up()
        return estimate_false_rejects(history, selection.query, MarksFile(selection.folder))


def estimate_false_rejects(history: History, query: RecordQuery, marks: MarksFile) -> FalseRejects:
    """Do the same from a history that is open already."""
    parts, marked, lost = count_marks(history, query, marks.latest())
    fails, doubtful, passes = (
        Reviewed(parts[name], marked[name, "good"], marked[name, "bad"])
        for name in ("FAIL", "doubtful", "PASS")
    )
    unread = (*history.notes(), *marks.notes())
    return FalseRejects(fails, doubtful, passes, parts["ERROR"], lost, unread)


def _good_among_all(fails: Reviewed) -> tuple[int, int]:
    """Exact bounds, from the hypergeometric distribution. They meet once every FAIL has a mark."""
    bad = fails._replace(good=fails.bad, bad=fails.good)
    return fails.parts - _most_good(bad), _most_good(fails)


def _most_good(fails: Reviewed) -> int:
    """Find the most good parts among all under which so few in the sample are still likely."""
    from scipy.stats import hypergeom  # It is slow to import.

    def is_too_many(good: int) -> bool:
        return bool(hypergeom.cdf(fails.good, fails.parts, good, fails.reviewed) < (1 - LEVEL) / 2)

    possible = range(fails.good, fails.parts - fails.bad + 1)
    return possible[bisect.bisect_left(possible, True, key=is_too_many) - 1]

"""`summarize_records`: one pass over the records of a period, shift, lot or job."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from boxwright.analysis.production.capability import CheckCourses, CheckSeries
from boxwright.analysis.production.p_chart import Group, Grouper, Grouping
from boxwright.analysis.production.views import (
    DefectMap,
    DefectMaps,
    Drift,
    Drifts,
    KnownRecipe,
    job_of,
)
from boxwright.inspection.result import PartResult
from boxwright.progress import Progress, silent
from boxwright.records.csv_file import write_table
from boxwright.records.query import When
from boxwright.records.selection import Selection
from boxwright.records.tally import ParetoBar, Tally
from boxwright.storage.files import StrPath

VERSION = 1

_PART_HEADINGS = (
    "time",
    "part",
    "verdict",
    "reasons",
    "defects",
    "job",
    "lot",
    "shift",
    "model_sha256",
    "recipe_sha256",
    "id",
    "given_name",
)
_CHECK_HEADINGS = ("time", "part", "verdict", "job", "view", "check", "value", "unit", "min", "max")


@dataclass(kw_only=True)
class SetupTally(Tally):
    """One job with one model and one recipe, and the parts that it judged."""

    job: str | None
    model: str
    model_sha256: str
    recipe_sha256: str
    is_archived: bool
    model_matches_recipe: bool | None
    first: datetime
    last: datetime

    def as_json(self) -> dict[str, Any]:
        """Return it as plain values."""
        return {
            "job": self.job,
            "model": self.model,
            "model_sha256": self.model_sha256,
            "recipe_sha256": self.recipe_sha256,
            "recipe_archived": self.is_archived,
            "model_matches_recipe": self.model_matches_recipe,
            "first": self.first.isoformat(timespec="milliseconds"),
            "last": self.last.isoformat(timespec="milliseconds"),
            "parts": self.parts,
            "yield": self.share_passed,
        }


@dataclass(frozen=True)
class ProductionSummary:
    """The parts of a period, shift, lot or job, each by its latest record.

    Attributes:
        selection: which parts those are. Iterating over it reads their `PartResult`s.
        tally: their number with each verdict.
        by, group_size: how they are grouped. The size is None unless that is by their number.
        groups: the points of the p-chart.
        checks: the course and the capability of each check, for each job and view.
        maps: where the defects lie, for each job and view.
        drifts: the course of each image measure, for each job and view.
        setups: the models and recipes in use.
        notes: what a reader must know.

    Examples:
        >>> with bw.Inspector("recipe.toml", "plates.onnx", output="line1") as inspector:
        ...     result = inspector.inspect("bad.jpg")
        >>> bw.summarize_records("line1").share_passed
        0.0
    """

    selection: Selection
    tally: Tally
    by: Grouping
    group_size: int | None
    groups: tuple[Group, ...]
    checks: tuple[CheckSeries, ...]
    maps: tuple[DefectMap, ...]
    drifts: tuple[Drift, ...]
    setups: tuple[SetupTally, ...]
    notes: tuple[str, ...]

    @property
    def parts(self) -> int:
        """The number of parts."""
        return len(self.selection)

    @property
    def share_passed(self) -> float:
        """The yield. An ERROR is not a pass."""
        return self.tally.share_passed or 0.0

    @property
    def pareto(self) -> tuple[ParetoBar, ...]:
        """The failed checks and rules of FAILs and the causes of ERRORs, the commonest first."""
        return self.tally.pareto

    @property
    def period(self) -> tuple[datetime, datetime]:
        """The times of the first part and of the last."""
        return self.groups[0].first, max(group.last for group in self.groups)

    @property
    def signals(self) -> list[Group]:
        """The groups whose yield lies outside the control limits."""
        return [group for group in self.groups if group.signal]

    def as_json(self) -> dict[str, Any]:
        """Return what `summary --json` prints.

        Keys:
            - `version`: 1.
            - `selection`, `first`, `last`: the chosen parts in words, and their period.
            - `parts`, `pass`, `fail`, `error`, `yield`: the counts, and the share that passed.
            - `by`, `groups`: the p-chart. A group has its name as `group`, `first`, `last`, the
              counts, `lower_limit`, `upper_limit`, and a `signal` of "low", "high" or null.
            - `pareto`: each bar's `label`, `verdict` and `parts`.
            - `checks`: for each `job`, `view`, `name`, `unit`, `min` and `max`: `first`, `last`,
              `results`, `failed`, `missing`, `mean`, `least`, `most`, `deviation`, `cpk`, `ppk` and
              a `remark`.
            - `defect_maps`: for each `job` and `view`: whether it lies `on` the "reference" or the
              "frame", its `size`, `cell_size`, and `cells` with `x`, `y` and counts by `classes`.
            - `measures`: for each `job`, `view` and `measure`, its `groups`. Each has `number`,
              `images`, `mean`, `least`, `most`, `lower_limit` and `upper_limit`.
            - `setups`: for each `job`, `model`, `model_sha256` and `recipe_sha256`:
              `recipe_archived`, `model_matches_recipe`, `first`, `last`, `parts` and `yield`.
            - `notes`: what a reader must know.
        """
        first, last = (moment.isoformat(timespec="milliseconds") for moment in self.period)
        return {
            "version": VERSION,
            "selection": self.selection.title,
            "first": first,
            "last": last,
            **self.tally.counts_as_json(),
            "by": self.by,
            "groups": [group.as_json() for group in self.groups],
            "pareto": [bar._asdict() for bar in self.pareto],
            "checks": [row for series in self.checks for row in series.rows()],
            "defect_maps": [each.as_json() for each in self.maps],
            "measures": [drift.as_json() for drift in self.drifts],
            "setups": [setup.as_json() for setup in self.setups],
            "notes": list(self.notes),
        }

    def write_csv(self, folder: StrPath) -> None:
        """Write `parts.csv`, and a file for each chart. Earlier ones are replaced.

        Those are `yield.csv`, `pareto.csv`, `capability.csv`, `defect_map.csv`, `measures.csv` and
        `setups.csv`. `checks.csv` has every value of every check. Text that a spreadsheet would run
        as a formula gets an apostrophe.
        """
        folder = Path(folder)
        write_table(folder / "parts.csv", _PART_HEADINGS, self._part_rows())
        write_table(folder / "pareto.csv", ParetoBar._fields, self.pareto)
        for name, rows in (("yield", self.groups), ("setups", self.setups)):
            values = [row.as_json() for row in rows]
            write_table(folder / f"{name}.csv", values[0], (row.values() for row in values))
        self._write_checks(folder)
        place = ("job", "view", "on", "x", "y", "cell_size", "class", "defects")
        write_table(folder / "defect_map.csv", place, self._cell_rows())
        spread = ("images", "mean", "least", "most", "lower_limit", "upper_limit")
        headings = ("job", "view", "measure", "group", *spread)
        write_table(folder / "measures.csv", headings, self._measure_rows(spread))

    def _part_rows(self) -> Iterator[tuple[object, ...]]:
        for result in self.selection:
            yield (
                result.time.isoformat(timespec="milliseconds"),
                *(result.part, result.verdict, result.reasons, len(result.defects)),
                *map(result.tags.get, ("job", "lot", "shift")),
                *(result.model_sha256, result.recipe_sha256, result.id, result.given_name),
            )

    def _write_checks(self, folder: Path) -> None:
        rows = [row for series in self.checks for row in series.rows()]
        write_table(folder / "capability.csv", rows[0] if rows else (), map(dict.values, rows))
        write_table(folder / "checks.csv", (*_CHECK_HEADINGS, "passed", "id"), self._check_rows())

    def _check_rows(self) -> Iterator[tuple[object, ...]]:
        for result in self.selection if self.checks else ():
            time = result.time.isoformat(timespec="milliseconds")
            for check in result.checks:
                yield (
                    *(time, result.part, result.verdict, result.tags.get("job")),
                    check.view_name or check.view,
                    *(check.name, check.value, check.unit, check.min, check.max),
                    *(check.passed, result.id),
                )

    def _cell_rows(self) -> Iterator[tuple[object, ...]]:
        for each in self.maps:
            on = "reference" if each.is_on_part else "frame"
            for x, y, classes in each.cells:
                for class_name, count in classes.items():
                    yield each.job, each.view, on, x, y, each.cell_size, class_name, count

    def _measure_rows(self, keys: tuple[str, ...]) -> Iterator[tuple[object, ...]]:
        for drift in self.drifts:
            for group in drift.as_json()["groups"]:
                label = self.groups[group["number"] - 1].label
                yield drift.job, drift.view, drift.measure, label, *map(group.get, keys)


def summarize_records(
    folder: StrPath,
    *,
    since: When | None = None,
    until: When | None = None,
    day: When | None = None,
    shift: str | None = None,
    lot: str | int | None = None,
    job: str | int | None = None,
    by: Grouping = "parts",
    progress: Progress = silent,
) -> ProductionSummary:
    """Sum up a line's parts: yield, causes, checks, where defects lie, drift, what judged them.

    The line may be running. A part is included only if it meets every condition that you give. If
    no part does, this raises.

    Args:
        folder: the output folder of a station, an `Inspector` or `inspect`.
        since: only parts from this time on. It is a `datetime`, a `date`, or text such as
            "2026-03-02 06:00" or "8h".
        until: only parts up to this time, given in the same way. A date includes that whole day.
        day: a date, "today" or "yesterday". With `shift`, the shift that began on it.
        shift: only parts of this shift.
        lot: only parts of this lot.
        job: only parts of this job.
        by: what a point of the charts is: a number of "parts", an "hour", "day", "shift" or "lot".
        progress: a function such as `tqdm`, to show how far the reading is.

    Returns:
        The summary. It has the number of `parts`, the `share_passed`, the commonest reasons in
            `pareto`, and the control chart's `signals`. `write_csv` saves the parts.

    Notes:
        Each part counts once, by its latest record. A record replaces an earlier one only if it has
        the same part's name and the same images, or completes a part that was an ERROR for lack of
        a view. A `live` record replaces none. A PASS that a station took back does not count, and
        neither does a challenge part.

        By "parts", a group is a round number of parts in a row: at least 20, and enough to give at
        most 40 groups. The control limits lie around the yield of all the chosen parts. By the
        binomial distribution, a steady line passes each limit in at most 0.135% of its groups.

        Cpk and Ppk are the distance from the mean to the nearer limit, divided by three standard
        deviations. For Cpk, the deviation is the mean step from one part to the next, divided by
        1.128, so drift hardly shows. For Ppk, it is that of all the values. Both assume a normal
        distribution, which the worst of several sizes does not have. Each pair of limits has its
        own figures. Missing values and those of ERRORs are left out. A count, a code, and values
        that are all equal have no index.

        The map counts the centres of defects. With a fixture it lies on the reference image,
        wherever the part lay. Tracked parts have no map.

    Examples:
        >>> with bw.Inspector("recipe.toml", "plates.onnx", output="line1") as inspector:
        ...     for image in ("good.jpg", "bad.jpg"):
        ...         result = inspector.inspect(image, tags={"lot": "A7"})
        >>> summary = bw.summarize_records("line1", lot="A7")
        >>> summary.share_passed, summary.pareto[0].label
        (0.5, 'pit')
    """
    selection = Selection.find(folder, since, until, day, shift, lot, job)
    return summarize_selection(selection, by, progress)


def summarize_selection(
    selection: Selection, by: Grouping = "parts", progress: Progress = silent
) -> ProductionSummary:
    """Sum up parts that have been looked up already. There must be at least one."""
    grouper, setups = Grouper(by, len(selection)), _Setups(selection.folder)
    tally, checks, maps, drifts = Tally(), CheckCourses(), DefectMaps(), Drifts()
    for result in progress(selection, "Reading", len(selection)):
        recipe, group = setups.add(result), grouper.add(result)
        checks.add(result, recipe, group)
        drifts.add(result, recipe, group)
        maps.add(result, recipe)
        tally.add(result)
    return ProductionSummary(
        selection=selection,
        tally=tally,
        by=by,
        group_size=grouper.size if by == "parts" else None,
        groups=grouper.groups(centre=tally.share_passed or 0.0),
        checks=checks.in_order(),
        maps=maps.in_order(),
        drifts=drifts.in_order(),
        setups=setups.in_order(),
        notes=(*selection.notes, *_notes(setups.in_order(), maps.unplaced)),
    )


class _Setups:
    """Counts parts by what judged them."""

    def __init__(self, output: Path) -> None:
        self._output = output
        self._recipes: dict[str, KnownRecipe] = {}
        self._setups: dict[tuple[str | None, ...], SetupTally] = {}

    def add(self, result: PartResult) -> KnownRecipe:
        """Count a part, and return its recipe."""
        job, sha256 = job_of(result), result.recipe_sha256
        if sha256 not in self._recipes:
            self._recipes[sha256] = KnownRecipe(self._output, sha256)
        recipe = self._recipes[sha256]
        key = job, result.model, result.model_sha256, result.model_setup, sha256
        if key not in self._setups:
            self._setups[key] = SetupTally(
                job=job,
                model=result.model,
                model_sha256=result.model_sha256,
                recipe_sha256=sha256,
                is_archived=recipe.table is not None,
                model_matches_recipe=result.model_matches_recipe,
                first=result.time,
                last=result.time,
            )
        setup = self._setups[key]
        setup.last = result.time
        setup.add(result)
        return recipe

    def in_order(self) -> tuple[SetupTally, ...]:
        """Return them by their first part."""
        return tuple(self._setups.values())


def _notes(setups: Sequence[SetupTally], unplaced: int) -> Iterator[str]:
    judging = [setup for setup in setups if setup.recipe_sha256]
    if len(judging) > 1:
        yield (
            f"{len(judging)} combinations of job, model and recipe judged these parts. The control "
            "limits take them for one process, so a change between them can be a signal."
        )
    if mismatched := sum(setup.parts for setup in setups if setup.model_matches_recipe is False):
        yield f"{mismatched:,} part(s) were judged by a model that their recipe was not tuned for."
    if unplaced:
        yield f"{unplaced:,} defect(s) of tracked parts are on no map, as those parts move."

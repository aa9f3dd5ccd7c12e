"""`replay_records`: judges kept images again, by the engine that judges on the line."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from boxwright.errors import InputError
from boxwright.inspection.causes import Cause
from boxwright.inspection.detectors import Detectors, models_for
from boxwright.inspection.engine import Engine
from boxwright.inspection.parts import Part
from boxwright.inspection.public_recipe import Recipe, rules_of
from boxwright.inspection.result import VERDICTS, PartResult
from boxwright.progress import Progress, silent
from boxwright.recipes.rules import Rules
from boxwright.records.csv_file import write_table
from boxwright.records.originals import ImageFinder
from boxwright.records.query import When
from boxwright.records.recipe_archive import read_archived, read_archived_table
from boxwright.records.selection import Selection
from boxwright.storage.files import StrPath
from boxwright.threads import map_ahead

VERSION = 1

# Why a part is not judged again: the key in `Replay.skipped`, and the same after "N part(s)".
SKIPPED = {
    "never_kept": "had no original",
    "gone": "had an original that is gone",
    "changed": "have an original that is not the image that was judged",
    "fault_of_the_line": "were ERRORs that their images may not explain, such as a lost frame",
    "tracked": "were tracked through a video, of which too few frames are kept",
    "no_recipe": "have no whole recipe in the archive",
}
# Any other ERROR says that the images may be too few, stale or another part's. They could pass.
_CAUSES_IN_THE_IMAGES = {
    Cause.UNREADABLE_IMAGE,
    Cause.WRONG_IMAGE_SIZE,
    Cause.UNFIT_IMAGE,
    Cause.PART_NOT_FOUND,
    Cause.REGION_OUTSIDE_IMAGE,
    Cause.DETECTOR_FAILED,
    Cause.BAD_DETECTIONS,
    Cause.NO_SAVED_DETECTIONS,
}


class VerdictChange(NamedTuple):
    """A part's result as it is on record, and as it would be. The second is on no record."""

    before: PartResult
    after: PartResult

    def as_json(self) -> dict[str, Any]:
        """Return it as plain values."""
        before, after = self
        return {
            "time": before.time.isoformat(timespec="milliseconds"),
            "part": before.part,
            "before": before.verdict,
            "after": after.verdict,
            "reasons_before": before.reasons,
            "reasons_after": after.reasons,
            "images": [image.original or image.file for image in before.images],
            "id": before.id,
        }


@dataclass(frozen=True)
class Replay:
    """The outcome of judging kept images again.

    Attributes:
        changes: the parts whose verdict would change. Those that would newly pass come first.
        recorded: the number of selected parts with each verdict on record.
        verdicts: the number of parts judged again, by their verdict before and after.
        skipped: the number of the others, by why they were not.
        notes: what a reader must know.
        kept: reads the parts' images again.

    Examples:
        >>> with bw.Inspector("recipe.toml", "plates.onnx", output="line1") as inspector:
        ...     result = inspector.inspect("bad.jpg")
        >>> len(bw.replay_records("line1", model="plates.onnx", images=".").changes)
        0
    """

    changes: tuple[VerdictChange, ...]
    recorded: Counter[str]
    verdicts: Counter[tuple[str, str]]
    skipped: Counter[str]
    notes: tuple[str, ...]
    kept: ImageFinder

    def replayed(self, verdict: str) -> int:
        """Return how many of the parts with this verdict on record were judged again."""
        return sum(self.verdicts[verdict, after] for after in VERDICTS)

    def as_json(self) -> dict[str, Any]:
        """Return what `replay --json` prints.

        Keys:
            - `version`: 1.
            - `parts`, `replayed`: how many parts were chosen, and how many were judged again.
            - `skipped`: the others, by the reasons that `replay_records` lists.
            - `verdicts`: for each verdict on record, the parts that were `recorded` and `replayed`,
              and their verdicts `after`.
            - `changes`: each with `time`, `part`, `before`, `after`, `reasons_before`,
              `reasons_after`, `images` and the record's `id`.
            - `notes`: what a reader must know.
        """
        by_verdict = {
            before: {
                "recorded": self.recorded[before],
                "replayed": self.replayed(before),
                "after": {after: self.verdicts[before, after] for after in VERDICTS},
            }
            for before in VERDICTS
        }
        return {
            "version": VERSION,
            "parts": self.recorded.total(),
            "replayed": self.verdicts.total(),
            "skipped": {reason: self.skipped[reason] for reason in SKIPPED},
            "verdicts": by_verdict,
            "changes": [change.as_json() for change in self.changes],
            "notes": list(self.notes),
        }

    def write_csv(self, file: StrPath) -> None:
        """Write a row for each change."""
        headings = ("time", "part", "before", "after", "reasons_before", "reasons_after")
        values = (change.as_json() for change in self.changes)
        rows = ([*map(row.get, headings), "; ".join(row["images"]), row["id"]] for row in values)
        write_table(Path(file), (*headings, "images", "id"), rows)


def replay_records(
    folder: StrPath,
    *,
    model: Detectors | None = None,
    recipe: StrPath | Recipe | None = None,
    images: StrPath | None = None,
    since: When | None = None,
    until: When | None = None,
    day: When | None = None,
    shift: str | None = None,
    lot: str | int | None = None,
    job: str | int | None = None,
    progress: Progress = silent,
) -> Replay:
    """Judge a line's kept images under another recipe or model, and list what would change.

    No record is added or changed. A part is judged only if each of its images has the hash that is
    on record. If no part can be judged, this raises.

    Args:
        folder: the output folder of a station, an `Inspector` or `inspect`.
        model: a model's file, a loaded model, or any callable, as for an `Inspector`. It is called
            from several threads. A job needs none.
        recipe: a recipe's file, a job, or a loaded `Recipe`. By default, each part's own from the
            archive. It is opened with the same guards as on the line.
        images: the folder that was inspected. Only a station keeps originals itself.
        since: only parts from this time on, given as for `summarize_records`.
        until: only parts up to this time.
        day: only parts of this date, or of "today" or "yesterday".
        shift: only parts of this shift.
        lot: only parts of this lot.
        job: only parts of this job.
        progress: a function such as `tqdm`, to show how far the judging is.

    Returns:
        The replay. Its `changes` has the result `before` and `after` for each part whose verdict
            would change, and `skipped` says which parts could not be judged.

    Notes:
        A station keeps only a sample of its PASSes, so one new reject among them stands for many.
        The `notes` give that estimate, or say how many there could be if none was found.

        If an archived recipe is refused, as one of release 0.2 without image limits is, mend a copy
        and give that as `recipe`. Never edit the archive.

        A part is skipped for one of these reasons:

        - `never_kept`, `gone`: one of its views had no original, or that has been deleted.
        - `changed`: an image does not have the hash that is on record.
        - `fault_of_the_line`: it was an ERROR that its images do not explain, such as a lost frame,
          a frozen camera or a missed deadline.
        - `tracked`: it was tracked through a video, of which too few frames are kept.
        - `no_recipe`: the archive has no whole recipe for it, and you gave none.

    Examples:
        >>> from pathlib import Path
        >>> with bw.Inspector("recipe.toml", "plates.onnx", output="line1") as inspector:
        ...     result = inspector.inspect("bad.jpg")
        >>> lax = Path("recipe.toml").read_text().replace("threshold = 0.5", "threshold = 0.999")
        >>> _ = Path("lax.toml").write_text(lax)
        >>> replay = bw.replay_records("line1", recipe="lax.toml", model="plates.onnx", images=".")
        >>> [(change.before.verdict, change.after.verdict) for change in replay.changes]
        [('FAIL', 'PASS')]
    """
    selection = Selection.find(folder, since, until, day, shift, lot, job)
    if len(jobs := sorted(filter(None, selection.jobs))) > 1:
        raise InputError(
            f"these parts are of the jobs {', '.join(jobs)}, and a recipe and its model are for "
            f"one. Choose it, as in `job={jobs[0]}`"
        )
    rules = None if recipe is None else rules_of(recipe)
    engines = _Engines(selection.folder, models_for(rules, model), rules)
    kept = ImageFinder(selection.folder, images)
    recorded: Counter[str] = Counter()
    skipped: Counter[str] = Counter()
    verdicts: Counter[tuple[str, str]] = Counter()
    changes = []

    def work(results: Iterable[PartResult]) -> Iterator[tuple[PartResult, Engine]]:
        for result in results:
            recorded[result.verdict] += 1
            if is_fault_of_the_line(result):
                skipped["fault_of_the_line"] += 1
            elif engines.was_tracked(result):
                skipped["tracked"] += 1
            elif not kept.may_have(result):
                skipped["never_kept"] += 1
            elif engine := engines.engine_for(result):
                yield result, engine
            else:
                skipped["no_recipe"] += 1

    results = progress(selection, "Replaying", len(selection))
    for judged in map_ahead(partial(_judged_again, kept), work(results)):
        if isinstance(judged, str):
            skipped[judged] += 1
            continue
        verdicts[judged.before.verdict, judged.after.verdict] += 1
        if judged.before.verdict != judged.after.verdict:
            changes.append(judged)
    if not verdicts:
        reasons = list(_notes_on_skipped(skipped))
        if skipped["never_kept"]:
            reasons.append("For records of `inspect`, name the folder that it read as `images`.")
        raise InputError(f"no part could be judged again. {' '.join(reasons)}")
    changes.sort(key=lambda change: VERDICTS.index(change.after.verdict))
    notes = [*_notes_on_skipped(skipped), *_notes_on_sample(recorded, verdicts), *selection.notes]
    return Replay(tuple(changes), recorded, verdicts, skipped, tuple(notes), kept)


class _Engines:
    """One engine for the given recipe, or else one for each archived recipe as it is needed."""

    def __init__(self, folder: Path, model: Detectors, rules: Rules | None) -> None:
        self._folder = folder
        self._model = model
        self._given = None if rules is None else self._build(rules)
        self._latest: tuple[str, Engine | None] | None = None  # Each holds a loaded model.
        self._was_tracked: dict[str, bool] = {}

    def was_tracked(self, result: PartResult) -> bool:
        sha256 = result.recipe_sha256
        if sha256 not in self._was_tracked:
            table = read_archived_table(self._folder, sha256)
            self._was_tracked[sha256] = table is not None and bool(table.parts.track_class)
        return self._was_tracked[sha256]

    def engine_for(self, result: PartResult) -> Engine | None:
        if self._given is not None:
            return self._given
        if self._latest is None or self._latest[0] != result.recipe_sha256:
            rules = read_archived(self._folder, result.recipe_sha256)
            self._latest = result.recipe_sha256, None if rules is None else self._archived(rules)
        return self._latest[1]

    def _archived(self, rules: Rules) -> Engine:
        """The guards hold here as on the line, but their cures would edit the archive."""
        try:
            return self._build(rules)
        except InputError as refusal:
            path = rules.file.path
            reason = str(refusal).replace(str(path), "RECIPE")
            raise InputError(
                f"the archived recipe {path} is refused, and must not be edited. Mend the file "
                f"that it came from, or a copy, and give that as `recipe`. {reason}"
            ) from refusal

    def _build(self, rules: Rules) -> Engine:
        if rules.parts.track_class:
            raise InputError(
                "this recipe tracks parts through a video, of which too few frames are kept. "
                "Record a video, and run `boxwright inspect` on that"
            )
        return Engine.open(rules, self._model)


def is_fault_of_the_line(result: PartResult) -> bool:
    """Whether it is an ERROR that its images do not explain. Those of 0.1 have no cause."""
    return result.verdict == "ERROR" and result.cause not in _CAUSES_IN_THE_IMAGES


def _judged_again(kept: ImageFinder, work: tuple[PartResult, Engine]) -> VerdictChange | str:
    before, engine = work
    frames = kept.frames_of(before)
    if isinstance(frames, str):
        return frames
    return VerdictChange(before, engine.inspect(Part(before.arrived_as, frames)).result)


def _notes_on_skipped(skipped: Counter[str]) -> Iterator[str]:
    for reason, words in SKIPPED.items():
        if skipped[reason]:
            yield f"{skipped[reason]:,} part(s) {words}."


def _notes_on_sample(recorded: Counter[str], verdicts: Counter[tuple[str, str]]) -> Iterator[str]:
    replayed = sum(verdicts["PASS", after] for after in VERDICTS)
    rejected, passes = replayed - verdicts["PASS", "PASS"], recorded["PASS"]
    if replayed == passes:
        return
    note = f"The PASSes are only a sample: {replayed:,} of {passes:,} were judged again."
    if not replayed:
        yield f"{note} So nothing is known of new rejects."
    elif rejected:
        yield (
            f"{note} {rejected:,} of those would no longer pass, which stands for about "
            f"{round(rejected / replayed * passes):,} of all."
        )
    else:  # The most that gives none in such a sample once in twenty times.
        share = 1 - 0.05 ** (1 / replayed)
        yield f"{note} All still pass, but up to {share:.1%} of the others may not (at 95%)."

"""`export_reviewed`: writes a line's originals and their marks as a clip project to train on."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from boxwright.datasets.files.folders import ClassNames
from boxwright.errors import InputError, OutputExistsError, did_you_mean
from boxwright.inspection.result import Defect, PartResult
from boxwright.media.images import IMAGE_SUFFIXES
from boxwright.media.png import encode_png
from boxwright.progress import Progress, silent
from boxwright.recipes.tables import RecipeTable
from boxwright.records.index import milliseconds
from boxwright.records.marks import Mark, MarksFile, boxes_of
from boxwright.records.originals import ImageFinder, Original, has_placed_boxes
from boxwright.records.query import When
from boxwright.records.selection import Selection
from boxwright.storage.files import (
    MB,
    StrPath,
    made_unique,
    new_folder,
    read_own_json,
    refuse_to_replace,
    safe_name,
    write_file,
)

MANIFEST_NAME = "review.json"
VERSION = 1

_LONGEST_STEM = 80
_NOTES = {
    "unlabelled": "have no label file, so no trainer takes them for good. Label them",
    "no_original": "were left out, since their originals were not kept, are gone or have changed",
    "repeated": "were left out, since the same image is there already",
    "no_format": "were left out, since no image format holds their pixels",
}


@dataclass(frozen=True)
class ReviewedProject:
    """What was written.

    Attributes:
        path: the project.
        images: their number, as "reviewed", "model-labelled" or "unlabelled".
        left_out: the number of other images, as "no_original", "repeated" or "no_format".
        clips, class_names: those of the project.
        notes: what the reader must know.

    Examples:
        >>> with bw.Inspector("recipe.toml", "plates.onnx", output="line1") as inspector:
        ...     result = inspector.inspect("bad.jpg")
        >>> bw.export_reviewed("line1", "new", images=".", unreviewed=True).path.name
        'new'
    """

    path: Path
    images: Counter[str]
    left_out: Counter[str]
    clips: list[str]
    class_names: list[str]
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        """Return what `review --export --json` prints.

        Keys:
            - `version`: 1.
            - `path`, `images`, `left_out`, `clips`, `class_names`, `notes`: as the attributes.
        """
        return {"version": VERSION, **vars(self), "path": str(self.path)}


def export_reviewed(
    folder: StrPath,
    output: StrPath,
    *,
    by: Literal["lot", "day"] = "lot",
    images: StrPath | None = None,
    names: StrPath | None = None,
    unreviewed: bool = False,
    force: bool = False,
    since: When | None = None,
    until: When | None = None,
    day: When | None = None,
    shift: str | None = None,
    lot: str | int | None = None,
    job: str | int | None = None,
    progress: Progress = silent,
) -> ReviewedProject:
    """Write the reviewed parts of a line as a clip project, with their original images and labels.

    The project's `review.json` says which labels were reviewed and which are model-labelled. A bad
    part without a box gets no label file, so it is never taken for a good one.

    Args:
        folder: the output folder of a station, an `Inspector` or `inspect`.
        output: the folder for the new project.
        by: each lot or each day becomes a clip. A part without a lot goes by its day.
        images: the folder that was inspected. Only a station keeps originals itself.
        names: a file of class names, whose ids the labels then have.
        unreviewed: also write the parts without a mark, with the model's labels.
        force: replace a project that this function wrote earlier, unless it has been edited.
        since: only parts from this time on, given as for `summarize_records`.
        until: only parts up to this time.
        day: only parts of this date, or of "today" or "yesterday".
        shift: only parts of this shift.
        lot: only parts of this lot.
        job: only parts of this job.
        progress: a function such as `tqdm`, to show how far the writing is.

    Returns:
        What was written. It has the project's `path`, the number of `images` by kind of label, the
            number that were `left_out` by reason, and `notes`.

    Notes:
        | The part | Its labels | They are called |
        |---|---|---|
        | good | the right boxes, usually none | `reviewed` |
        | bad, each box marked | the right boxes | `reviewed` |
        | bad, some boxes not marked | those too | `model-labelled` |
        | bad, and no box is left or a defect has none | no label file | `unlabelled` |
        | no mark | the defects that counted | `model-labelled` |
        | no mark, and a near miss or a FAIL without a box | no label file | `unlabelled` |

        A bad part's view without boxes gets empty labels only if a box in another view is right.
        Frames of tracked parts are unlabelled, and so are images in which a count check found
        something. Records hold no boxes of required or ignored classes, so those get no labels. An
        image that came twice is written once, and is never labelled good if it was ever marked bad.

        `review.json` has `version` (1) and `files`. Each file has its `image`, what its `labels`
        are called, the same for each line in `boxes`, `why_unlabelled`, `part`, `record`,
        `verdict`, `model_sha256`, and the mark's `quality` and `by`.

    Examples:
        >>> with bw.Inspector("recipe.toml", "plates.onnx", output="line1") as inspector:
        ...     result = inspector.inspect("bad.jpg")
        >>> project = bw.export_reviewed("line1", "relabelled", images=".", unreviewed=True)
        >>> project.images["reviewed"], project.images["model-labelled"]
        (0, 1)
    """
    if by not in ("lot", "day"):
        raise InputError(f'by is {by!r}. Give "lot" or "day"')
    selection = Selection.find(folder, since, until, day, shift, lot, job)
    path, finder = Path(output), ImageFinder(selection.folder, images)
    _check_output(path, force, [selection.folder, *([Path(images)] if images else [])])
    class_names = None if names is None else ClassNames.from_files([str(names)]).names
    marks_file = MarksFile(selection.folder)
    marks = marks_file.latest()
    with new_folder(path) as partial:
        writer = _ProjectWriter(partial, finder, by, class_names, marks.values())
        for result, mark in progress(_parts(selection, marks, unreviewed), "Exporting", None):
            writer.add(result, mark)
        if not writer.images.total():
            raise InputError(_why_nothing(selection, writer))
        manifest = writer.finish()
        (partial / MANIFEST_NAME).write_text(json.dumps(manifest, indent=1))
    counts = writer.images + writer.left_out
    notes = [f"{counts[key]:,} image(s) {words}." for key, words in _NOTES.items() if counts[key]]
    notes += [*writer.notes, *selection.notes, *marks_file.notes()]
    return ReviewedProject(
        path, writer.images, writer.left_out, writer.clips, writer.class_names, notes
    )


def _check_output(path: Path, force: bool, sources: list[Path]) -> None:
    refuse_to_replace(path, force)
    holds_source = any(source.resolve().is_relative_to(path.resolve()) for source in sources)
    is_filled = path.is_dir() and any(path.iterdir())
    if holds_source or (is_filled and not (path / MANIFEST_NAME).is_file()):
        raise OutputExistsError(
            f"{path} holds more than an earlier export of marks, so it is not replaced. "
            "Choose another folder"
        )
    if is_filled and (own_file := _first_edited_file(path)):
        raise OutputExistsError(
            f"{own_file} was added or changed after the export, so {path} is not replaced. "
            "Choose another folder"
        )


def _first_edited_file(project: Path) -> Path | None:
    """People draw the missing boxes in an export. Its manifest was the last file that we wrote."""
    manifest = project / MANIFEST_NAME
    ours, exported_ns = {MANIFEST_NAME, "classes.names"}, manifest.stat().st_mtime_ns
    for entry in read_own_json(manifest, 1000 * MB, VERSION, {"files"})["files"]:
        image = Path(entry["image"])
        ours.add(image.as_posix())
        if entry["labels"] != "unlabelled":
            ours.add(f"{image.parts[0]}/labels/{image.stem}.txt")
    for file in filter(Path.is_file, project.rglob("*")):
        if (
            file.relative_to(project).as_posix() not in ours
            or file.stat().st_mtime_ns > exported_ns
        ):
            return file
    return None


def _parts(
    selection: Selection, marks: dict[str, Mark], unreviewed: bool
) -> Iterator[tuple[PartResult, Mark | None]]:
    """An image is written once, so bad parts come first, and then the latest marks."""
    may_be_marked = np.isin(
        selection.times_ms, [milliseconds(m.record_time) for m in marks.values()]
    )
    marked = [(r, marks[r.id]) for r in selection.results(may_be_marked) if r.id in marks]
    yield from sorted(
        marked, key=lambda pair: (pair[1].quality != "bad", -pair[1].time.timestamp())
    )
    for verdict in ("FAIL", "PASS") if unreviewed else ():
        for result in selection:
            if result.verdict == verdict and result.id not in marks:
                yield result, None


def _why_nothing(selection: Selection, writer: "_ProjectWriter") -> str:
    if writer.left_out.total():
        return (
            "no original of these parts was found. Only a station keeps originals: for "
            "`inspect`, name the folder that it read as `images`"
        )
    return (
        f"no part of {selection.title} has a mark. Make some with `boxwright review "
        f"{selection.folder}`, or take the model's labels with `unreviewed=True`"
    )


class _LabelBox(NamedTuple):
    """A box, and whether somebody marked it right."""

    box: Defect
    is_reviewed: bool


class _ViewLabels(NamedTuple):
    """One view's labels and their source. An unlabelled one gets no file, and says `why`."""

    source: Literal["reviewed", "model-labelled", "unlabelled"]
    labels: tuple[_LabelBox, ...] = ()
    why: str | None = None


def _labels_of(result: PartResult, mark: Mark | None, *, is_tracked: bool) -> list[_ViewLabels]:
    """Decide on each view. No labels say that it shows no defect, so doubt leaves it unlabelled."""
    labels = _kept_boxes(result, mark)
    why = _why_unlabelled(result, mark, labels, is_tracked)
    if why is not None:
        return [_ViewLabels("unlabelled", why=why)] * len(result.images)
    views = []
    for image in result.images:
        own = tuple(label for label in labels if label.box.image == image.file)
        if mark is None or not all(label.is_reviewed for label in own):
            views.append(_ViewLabels("model-labelled", own))
        elif own or mark.quality == "good":
            views.append(_ViewLabels("reviewed", own))
        elif any(label.is_reviewed for label in labels):
            # The defect is in another view, and only the model says that this one has none.
            views.append(_ViewLabels("model-labelled"))
        else:
            views.append(
                _ViewLabels("unlabelled", why="the part is bad, and no box was marked right")
            )
    return views


def _kept_boxes(result: PartResult, mark: Mark | None) -> list[_LabelBox]:
    """A box without a mark stays if it counted, unless it failed a part that is good."""
    boxes = boxes_of(result)
    words = (None,) * len(boxes) if mark is None else mark.boxes
    is_false_reject = mark is not None and mark.quality == "good" and not result.passed
    return [
        _LabelBox(box, word == "right")
        for box, word in zip(boxes, words, strict=False)
        if word == "right" or (word is None and box is not result.near_miss and not is_false_reject)
    ]


def _why_unlabelled(
    result: PartResult, mark: Mark | None, labels: list[_LabelBox], is_tracked: bool
) -> str | None:
    if is_tracked:
        return "the frame of a tracked part may show other parts too"
    if any(check.is_count and check.value for check in result.checks):
        # Without their boxes, the screws in their holes would be taught as background.
        return "the record has no boxes of what its checks counted"
    if labels and not has_placed_boxes(result):
        return "the record does not say which frame each box is in"
    if mark is None:
        if result.near_miss is not None:
            return "it passed with a near miss, and was not reviewed"
        return None if labels or result.passed else "it failed without a box"
    if mark.missed:
        return "a defect has no box"
    # The boxes that counted on a PASS were allowed, so they are not what makes it bad.
    shows_why = any(label.is_reviewed or not result.passed for label in labels)
    if mark.quality == "bad" and not shows_why:
        return "the part is bad, and no box was marked right"
    return None


class _ProjectWriter:
    """Writes the files of a clip project, one recorded part at a time.

    Without `class_names`, they are the recipes' classes of defects, and then any others.
    """

    def __init__(
        self,
        root: Path,
        finder: ImageFinder,
        by: str,
        class_names: list[str] | None,
        marks: Iterable[Mark],
    ) -> None:
        self.images = Counter({"reviewed": 0, "model-labelled": 0, "unlabelled": 0})
        self.left_out = Counter(no_original=0, repeated=0, no_format=0)
        self.class_names = list(class_names or [])
        self.notes: dict[str, None] = {}
        self._root, self._finder, self._by = root, finder, by
        self._has_given_names = class_names is not None
        self._clips: dict[str, str] = {}
        self._hashes: set[str | None] = set()
        self._bad_hashes = {h for mark in marks if mark.quality == "bad" for h in mark.images}
        self._entries: list[dict[str, Any]] = []

    @property
    def clips(self) -> list[str]:
        """The clips so far."""
        return sorted(self._clips.values())

    def add(self, result: PartResult, mark: Mark | None) -> None:
        """Write each view of a part whose original can be found."""
        recipe = self._finder.recipe_of(result)
        is_tracked = recipe is not None and bool(recipe.parts.track_class)
        views = _labels_of(result, mark, is_tracked=is_tracked)
        is_bad = mark is not None and mark.quality == "bad"
        if not is_bad and any(image.sha256 in self._bad_hashes for image in result.images):
            why = "the same image was marked bad on another record"
            views = [_ViewLabels("unlabelled", why=why)] * len(views)
        for number, (image, view) in enumerate(zip(result.images, views, strict=True)):
            if image.sha256 in self._hashes:
                self.left_out["repeated"] += 1
            elif (original := self._finder.find(image)) is None:
                self.left_out["no_original"] += 1
            elif original.suffix == ".npy":
                self.left_out["no_format"] += 1
            else:
                self._hashes.add(image.sha256)
                self._learn_from(recipe)
                file = self._write(result, number, original, view)
                self._entries.append(_entry(file, result, mark, view))

    def finish(self) -> dict[str, Any]:
        """Write the names, and return the manifest. A key `images` would make it look like COCO."""
        if self.class_names:
            write_file(self._root / "classes.names", "".join(f"{n}\n" for n in self.class_names))
        return {"version": VERSION, "files": sorted(self._entries, key=lambda e: e["image"])}

    def _write(self, result: PartResult, number: int, original: Original, view: _ViewLabels) -> str:
        clip = self._clip_of(result)
        name = result.part.removesuffix(Path(result.images[number].file).suffix)
        stem = f"{safe_name(name[:_LONGEST_STEM]).lstrip('.')}_{safe_name(result.id[:12])}_{number}"
        if original.suffix in IMAGE_SUFFIXES:
            file, content = f"{clip}/images/{stem}{original.suffix}", original.content
        else:
            file, content = f"{clip}/images/{stem}.png", encode_png(original.pixels)
        write_file(self._root / file, content)
        (self._root / clip / "labels").mkdir(exist_ok=True)
        if view.source != "unlabelled":
            lines = [self._line(label.box, original) for label in view.labels]
            write_file(self._root / clip / "labels" / f"{stem}.txt", "".join(lines))
        self.images[view.source] += 1
        return file

    def _clip_of(self, result: PartResult) -> str:
        """The word in front keeps a lot called "val" or "images" from meaning something else."""
        lot = result.tags.get("lot") if self._by == "lot" else None
        title = f"day_{result.time:%Y-%m-%d}" if lot in (None, "") else f"lot_{lot}"
        if title not in self._clips:
            self._clips[title] = made_unique([*self._clips.values(), safe_name(title)])[-1]
        return self._clips[title]

    def _learn_from(self, recipe: RecipeTable | None) -> None:
        if recipe is None:
            return
        for view in recipe.views:
            self._learn_from(recipe.as_view(view))
        for name, table in sorted(recipe.classes.items(), key=lambda item: item[1].id or 0):
            if table.required or table.ignore:
                self.notes[f"Records hold no boxes of {name}, so that class has no labels."] = None
            elif not self._has_given_names:
                self._class_id(name)
        if recipe.regions:
            self.notes["What lies outside the inspected regions has no labels."] = None
        if recipe.model.bayer is not None:
            self.notes["The images are raw Bayer frames. Develop them before training."] = None

    def _class_id(self, name: str) -> int:
        if name not in self.class_names:
            if self._has_given_names:
                hint = did_you_mean(name, self.class_names)
                raise InputError(f"the file of names lacks the records' class {name!r}. {hint}")
            self.class_names.append(name)
        return self.class_names.index(name)

    def _line(self, box: Defect, original: Original) -> str:
        size = np.array(original.pixels.shape[1::-1])
        if box.corners is not None:
            values = np.clip(np.array(box.corners) / size, 0, 1).ravel()
        else:
            # A box keeps a pixel inside the image, so that no reader drops it as empty.
            start = np.clip(box.xyxy[:2], 0, size - 1)
            end = np.clip(box.xyxy[2:], start + 1, size)
            values = np.concatenate([(start + end) / 2 / size, (end - start) / size])
        return f"{self._class_id(box.class_name)} {' '.join(f'{v:.8g}' for v in values)}\n"


def _entry(file: str, result: PartResult, mark: Mark | None, view: _ViewLabels) -> dict[str, Any]:
    return {
        "image": file,
        "labels": view.source,
        "boxes": ["reviewed" if label.is_reviewed else "model-labelled" for label in view.labels],
        "why_unlabelled": view.why,
        "part": result.part,
        "record": result.id,
        "verdict": result.verdict,
        "model_sha256": result.model_sha256,
        "quality": None if mark is None else mark.quality,
        "by": None if mark is None else mark.by,
    }

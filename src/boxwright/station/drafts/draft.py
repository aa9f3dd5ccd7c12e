"""`Draft`: a change to a job that judges no part until it is released."""

import itertools
import threading
from collections import deque
from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from boxwright.errors import FileError, InputError, NotFoundError
from boxwright.media.images import IMAGE_SUFFIXES
from boxwright.media.png import encode_png
from boxwright.recipes.editor import RecipeEditor
from boxwright.recipes.tables import Region
from boxwright.records.pictures import encoded_picture
from boxwright.records.replay import SKIPPED
from boxwright.sources.frame import Frame
from boxwright.station.drafts.canvas import DraftImage
from boxwright.station.drafts.edits import KeptFile, with_reference_part, with_settings
from boxwright.station.drafts.findings import Findings
from boxwright.station.drafts.kept_parts import KeptPart, KeptParts, reference_id
from boxwright.station.drafts.preview import Preview, Previewer
from boxwright.station.jobs import Job
from boxwright.station.releases.differences import Difference
from boxwright.station.releases.versions import JobVersion

if TYPE_CHECKING:
    from boxwright.station.station import StationCore

_MOST_UNDONE = 100
_MOST_LIVE_IMAGES = 4
_PICTURE_SIDE = 960
_LIVE = "live-"

# No two drafts have a revision in common, so a screen cannot edit one that it has not seen.
_revisions = itertools.count(1)


class _LiveImage(NamedTuple):
    frame: Frame
    position: int
    known: list[Findings]


class Draft:
    """Edits of one job. Get it from `station.jobs.draft`. An edit that is refused changes nothing.

    Attributes:
        base: the job as it was released.
        rules: the recipe with the edits.
        revision: another number after each edit.
        lock: hold it to make an edit depend on `revision`.

    Examples:
        >>> with bw.Station("station.toml") as station:
        ...     draft = station.jobs.draft(1).set(threshold=0.4)
        ...     if draft.preview().can_release:
        ...         version = draft.release("Faint pits got through", by="Line 1")
        >>> version.number, version.kind
        (2, 'release')
    """

    def __init__(self, station: "StationCore", base: Job, kept: KeptParts) -> None:
        self.base, self.rules, self.revision = base, base.rules, next(_revisions)
        self.lock = threading.RLock()
        self._station, self._kept = station, kept
        self._previewer = Previewer(base, kept, station.supervisor, station.jobs.check_fits)
        self._earlier: deque[str] = deque(maxlen=_MOST_UNDONE)
        self._last_edit: Hashable = None
        self._live: dict[str, _LiveImage] = {}

    @property
    def number(self) -> int:
        """The job's number."""
        return self.base.table.number

    @property
    def has_changes(self) -> bool:
        """Whether its text differs from that of the version that it was made from."""
        return self.rules.sha256 != self.base.rules.sha256

    @property
    def is_stale(self) -> bool:
        """Whether the job has got a newer version, which a release of this draft would undo."""
        return self._station.jobs.current_version(self.number) != self.base.version

    @property
    def can_undo(self) -> bool:
        """Whether it has an edit to take back."""
        return bool(self._earlier)

    @property
    def difference(self) -> Difference:
        """The keys and the lines that it changes."""
        return Difference.between(self.base.rules.file.text, self.rules.file.text)

    # Edits

    def set(self, view: str | None = None, **settings: Any) -> Self:
        """Change some settings, and keep the recipe's comments.

        Args:
            view: whose table to change. By default it is the top, which holds for all views.
            **settings: any of `threshold`, `classes`, `regions` and `checks`, as a recipe has them.
                The keys of a class, as in `classes={"pit": {"min_area_px": 20}}`, are set one by
                one, and None deletes one. A list of regions or of checks replaces the table's own.
        """
        keys = [(name, *keys) for name, keys in (settings.get("classes") or {}).items()]
        is_slider = not settings.keys() & {"regions", "checks"}
        with self.lock:
            names = self.base.class_names(view)
            edit = (view, *settings, *keys) if is_slider else None
            return self._take(with_settings(self.rules, view, names, settings), edit)

    def ignore(self, image: DraftImage, detection: int) -> Self:
        """Add a region in which a false alarm does not count, for its class and its view alone.

        Args:
            image: from `image` or `live_image`.
            detection: its place in the image's `detections`.
        """
        region: dict[str, Any] = {"mode": "ignore", "box": image.box_over(detection)}
        name = image.detections[detection].class_name
        with self.lock:
            own = self.rules.named_view(image.view) if image.view else self.rules
            if name in (own.classes or self.base.class_names(image.view)):
                region["classes"] = [name]
            if image.view is None and self._has_several_images(image):
                region["views"] = [image.position]
            table = self.rules.table.views[image.view] if image.view else self.rules.table
            added = Region.checked(**region, name=f"false {name}")
            return self.set(image.view, regions=[*table.regions, added])

    def add_reference_part(self, record_id: str, verdict: str | None = None) -> Self:
        """Keep a recorded part with the recipe, to be judged whenever that is opened.

        Args:
            record_id: the `id` of the part's result.
            verdict: "FAIL" for a bad part, and "PASS" for a good one. By default, its review's.
        """
        result, mark = self._kept.record(record_id), self._kept.marks.latest().get(record_id)
        reviewed = None if mark is None else "FAIL" if mark.quality == "bad" else "PASS"
        if verdict is None and reviewed is None:
            raise InputError(f"{result.part} has not been reviewed. Mark it good or bad first")
        if reviewed is not None and verdict not in (None, reviewed):
            raise InputError(f"{result.part} was reviewed as a part that must {reviewed}")
        if self.rules.parts.track_class:
            raise InputError("a job that tracks parts has no reference parts")
        part = self._kept.find(record_id, self.rules)
        frames = self._frames_of(part)
        files = []
        for record, frame in zip(result.images, frames, strict=True):
            original = self._kept.finder.find(record)
            if original is not None and original.suffix in IMAGE_SUFFIXES:
                files.append(KeptFile(original.content, original.suffix))
            elif frame.image is not None and frame.image.dtype.name in ("uint8", "uint16"):
                files.append(KeptFile(encode_png(frame.image), ".png"))
            else:
                raise InputError(f"{record.file} of {result.part} cannot be kept as an image file")
        with self.lock:
            # What it shows is taken from the draft, unless only the released version finds that.
            as_reference = replace(part, is_reference=True)
            outcome = self._previewer.rejudge.inspect(as_reference, frames, remember=False)
            if outcome.result.verdict != "FAIL" and (verdict or reviewed) == "FAIL":
                outcome = self._previewer.released.inspect(as_reference, frames, remember=False)
            stated = str(verdict or reviewed)
            return self._take(
                with_reference_part(self.rules, result.part, stated, outcome.images, files)
            )

    def can_remove(self, reference_part: str) -> bool:
        """Whether a reference part may be dropped. A bad one that has been released may not."""
        bad = (part for part in self.base.rules.reference_parts if part.is_bad)
        return reference_part not in map(reference_id, bad)

    def remove_reference_part(self, reference_part: str) -> Self:
        """Drop a reference part, which is given by its `id` among `parts`."""
        with self.lock:
            parts = self.rules.reference_parts
            others = [part for part in parts if reference_id(part) != reference_part]
            if len(others) == len(parts):
                raise NotFoundError("the draft has no such reference part")
            if not self.can_remove(reference_part):
                raise InputError(
                    "a bad reference part is what proves a draft, so no draft can drop it. Go back "
                    "to a version without it, or delete its table in the recipe's file"
                )
            return self._take(RecipeEditor(self.rules.file.text).set_reference_parts(others).text)

    def teach(self, frames: int = 20, *, widen: bool = False) -> list[str]:
        """Learn the image limits from the next parts or, if the line stands, from what is in view.

        Args:
            frames: how many images of each camera to learn from.
            widen: replace the limits even by wider ones, as after a change of lamp.

        Returns:
            Sentences that say what was learnt, and which limits were not widened.
        """
        from boxwright.station.drafts.live_teaching import teach_live  # SciPy is slow to import.

        self._check_is_in_use("its limits cannot be taught")
        teaching = teach_live(self._station, self.rules, frames, widen=widen)
        self._check_is_in_use("its limits cannot be taught")
        with self.lock:
            editor = RecipeEditor(self.rules.file.text).set_image_limits(teaching.limits)
            if teaching.bits and not self.rules.views and not self.rules.model.bits:
                raise InputError(
                    "the camera gives 16 bits. State `bits` under the recipe's [model]"
                )
            self._take(editor.text)
        return [teaching.sentences[0], *teaching.notes]

    def undo(self) -> Self:
        """Take back the last edit. Moves of one threshold in a row count as one."""
        with self.lock:
            if not self._earlier:
                raise InputError("the draft has no edit to take back")
            self._use(self._earlier[-1])
            self._earlier.pop()
            self._last_edit = None
            return self

    # What it would change

    def parts(self) -> list[KeptPart]:
        """List the parts to draw on: the kept ones from the newest, then the reference parts."""
        self._kept.look_for_new()
        return [*self._kept.recent, *self._kept.references(self.rules)]

    def image(self, part: str, position: int = 0) -> DraftImage:
        """Show an image of a kept part or of a reference part, which is given by its `id`."""
        kept, rejudge = self._kept.find(part, self.rules), self._previewer.rejudge
        frames = self._frames_of(kept, position)
        known = kept.findings_of(position)
        image_id = f"{part}.{position}"
        return DraftImage.of(image_id, kept.name, rejudge, frames[position], position, known)

    def live_image(self, camera: str | None = None) -> DraftImage:
        """Show what a camera sees, or without cameras the image that was last handed in."""
        self._check_is_in_use("the camera does not show its parts")
        frame = self._station.live_frame(camera)
        if frame is None:
            raise NotFoundError("there is no image yet. Inspect a part to get one")
        names = [each.name for each in self._station.cameras]
        image_id = f"{_LIVE}{next(_revisions)}"
        live = _LiveImage(frame, 0 if camera is None else names.index(camera), [])
        self._live = dict([*self._live.items(), (image_id, live)][-_MOST_LIVE_IMAGES:])
        return self.image_again(image_id)

    def image_again(self, image_id: str) -> DraftImage:
        """Show an earlier image as the draft sees it now. Only the last few live ones are held."""
        if live := self._live.get(image_id):
            return DraftImage.of(image_id, None, self._previewer.rejudge, *live)
        part, _, position = image_id.rpartition(".")
        if image_id.startswith(_LIVE) or not (position.isascii() and position.isdecimal()):
            raise NotFoundError("this image is no longer held. Take a new one")
        return self.image(part, int(position[:9]))

    def preview(self, *, wait: bool = True) -> Preview:
        """Judge the reference parts and up to 1,000 kept ones again, and list what would change.

        Args:
            wait: with False, return what is known at once. The work goes on, so ask again.
        """
        if wait:
            self._previewer.look_for_new_parts()
        preview = self._previewer.preview(wait=wait)
        hindrance = self._station.jobs.hindrance(self.base, self.rules)
        return replace(preview, blockers=(*preview.blockers, *filter(None, [hindrance])))

    def picture(self, part: str, position: int = 0, *, released: bool | None = None) -> bytes:
        """Draw a JPEG of a part's image with its regions and what counts.

        Args:
            part: its `id`.
            position: which of its images.
            released: as the released version sees it, or as the draft does. By default, as the
                one of the two that fails it.
        """
        kept, previewer = self._kept.find(part, self.rules), self._previewer
        try:
            frames = self._frames_of(kept, position)
        except NotFoundError:  # Its frames may have been let go since it was tried.
            if as_recorded := self._station.picture(part, position):
                return as_recorded
            raise
        rejudge = previewer.released if released else previewer.rejudge
        result, images = rejudge.inspect(kept, frames, remember=False)
        if released is None and result.verdict != "FAIL":
            earlier = previewer.released.inspect(kept, frames, remember=False)
            if earlier.result.verdict == "FAIL":
                result, images = earlier
        if images[position].frame.image is None:
            raise NotFoundError(f"image {position} of {kept.name} cannot be read")
        return encoded_picture(images[position], result, _PICTURE_SIDE)

    # Its end

    def release(self, note: str, *, by: str) -> JobVersion:
        """Make it the job's next version. If the job is in use, that judges the next part.

        It raises, and the old version stays, if a bad reference part would not fail, if a guard
        refuses the recipe, or if the job has got a newer version since the draft was opened.

        Args:
            note: why the job is changed.
            by: who releases it.
        """
        with self.lock:
            if not str(note).strip():
                raise InputError("a release needs a `note` that says why")
            version = self._station.jobs.release(self.base, self.rules, note, by=by)
        self.discard()
        return version

    def discard(self) -> None:
        """Throw it away."""
        self._previewer.close()
        self._station.jobs.forget(self)

    def _take(self, text: str, edit: Hashable = None) -> Self:
        before = self.rules.file.text
        if text.splitlines() != before.rstrip().splitlines():
            self._use(text)
            if edit is None or edit != self._last_edit:
                self._earlier.append(before)
            self._last_edit = edit
        return self

    def _use(self, text: str) -> None:
        base = self.base.rules
        try:
            is_as_released = text.rstrip().splitlines() == base.file.text.rstrip().splitlines()
            rules = base if is_as_released else base.with_text(text)
            self._previewer.try_rules(rules)
        except FileError as error:  # Its file and line are of no use to one who never sees them.
            raise InputError(f"{error.cause}. {error.cure}") from error
        self.rules, self.revision = rules, next(_revisions)

    def _frames_of(self, part: KeptPart, position: int = 0) -> list[Frame]:
        frames = part.read()
        if isinstance(frames, str):
            raise NotFoundError(f"{part.name} is one of the parts that {SKIPPED[frames]}")
        if not 0 <= position < len(frames):
            raise NotFoundError(f"{part.name} has no image {position}")
        return frames

    def _has_several_images(self, image: DraftImage) -> bool:
        if self.rules.parts.track_class:
            return False
        part = None if image.part is None else image.id.rpartition(".")[0]
        shown = 0 if part is None else len(self._kept.find(part, self.rules).images)
        return max(shown, len(self._station.cameras), self.rules.parts.images or 0) > 1

    def _check_is_in_use(self, so: str) -> None:
        if self._station.job_number != self.number:
            raise InputError(f"{self.base.table.title} is not in use, so {so}. Choose it first")

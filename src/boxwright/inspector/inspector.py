"""`Inspector`: from the images of a part to PASS, FAIL or ERROR, on record."""

import itertools
import logging
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypeAlias

from boxwright.cluster import Mapper, on_ray
from boxwright.errors import InputError, WrongTypeError
from boxwright.frozen_mapping import FrozenMapping
from boxwright.inspection.causes import Cause, Fault
from boxwright.inspection.detectors import Detectors
from boxwright.inspection.engine import Engine, Outcome
from boxwright.inspection.guards import RepeatedFrames, require_image_count
from boxwright.inspection.parts import Part, View, group_into_parts
from boxwright.inspection.public_recipe import rules_of
from boxwright.inspection.result import PartResult, TagValue, checked_tags
from boxwright.inspection.stages import InspectedImage
from boxwright.progress import Progress, silent
from boxwright.recipes.rules import Rules
from boxwright.records.chain import newest_first
from boxwright.records.keeping import Keeping
from boxwright.records.recorder import Recorder
from boxwright.sources.files import Source, Still, given_views
from boxwright.sources.frame import Frame
from boxwright.storage.files import MB, StrPath
from boxwright.threads import map_ahead

logger = logging.getLogger(__name__)

Callback: TypeAlias = Callable[[PartResult], object]

# Each warning is logged once. Past this many different ones they are only in the records.
_MAX_LOGGED_WARNINGS = 100
# A frozen camera replays its few buffers, so the latest records have all that it can give.
_RECORDS_READ_AT_START = 200
_ORIGINALS_BUDGET = 10_000 * MB


class Inspector:
    """Judges parts by a recipe, with any detector. It is safe from several threads.

    It does not start unless the recipe's guards allow verdicts with this model. After that,
    whatever is wrong with an image or with the detector gives an ERROR, never a PASS or an
    exception. Only a record that cannot be written raises, so no verdict is given without one.

    Args:
        recipe: a recipe's file, a `.job` file, or a loaded `Recipe`.
        model: a model's file, a loaded model, or any callable from an RGB or grey image to
            `Detections`. A callable must keep scores down to the recipe's `lowest_threshold`.
            Where the recipe's views have different models, a dict of them by the views' names.
            A job needs none.
        output: the folder for records and pictures. Without it nothing is written.
        tags: text or numbers for every record, such as `{"lot": "A7"}`.
        on_result: a function, or several, to call with each result once it is on record.
        live: the images come from a running camera, so each part is a new one, even if it has no
            name or one that was used before. Pixels that another part has shown are an ERROR.
        keep_originals: also keep the images of each FAIL and ERROR, without loss, for `replay` and
            `review`. Past 10,000 MB, those that are older than 30 days make room.

    Notes:
        A callable gets a copy of one image at a time, or one tile if the recipe has `tile`. It is
        first run on the recipe's reference parts. A part is an ERROR if the callable raises, or
        returns anything but `Detections`. It is also an ERROR if scores are missing or outside 0 to
        1, or if a confident box is inside out, outside the image or not in pixels.

        A callable's attribute `sha256` goes on record, and must be the hash that the recipe names.
        Without it, records have a hash of the callable's name.

        An exception in `on_result` is logged to the logger `boxwright`, and changes no verdict.

    Examples:
        >>> with bw.Inspector("recipe.toml", "plates.onnx", output="line1") as inspector:
        ...     inspector.inspect(bw.read_image("bad.jpg"), part="SN-1042")
        <FAIL SN-1042 (pit: 1 found, 0 allowed)>

        Any function can be the detector:

        >>> def find_nothing(image):
        ...     return bw.Detections.empty()
        >>> with bw.Inspector("recipe.toml", find_nothing) as inspector:
        ...     inspector.inspect("good.jpg")
        <PASS good.jpg>
    """

    def __init__(
        self,
        recipe: StrPath | Rules,
        model: Detectors | None = None,
        output: StrPath | None = None,
        *,
        tags: Mapping[str, TagValue] | None = None,
        on_result: Callback | Iterable[Callback] = (),
        live: bool = False,
        keep_originals: bool = False,
    ) -> None:
        rules = rules_of(recipe)
        self._tags = checked_tags(tags)
        if keep_originals and output is None:
            raise InputError("`keep_originals` needs a folder to keep them in. Give `output`")
        self._callbacks = [on_result] if callable(on_result) else list(on_result)
        if not all(map(callable, self._callbacks)):
            raise WrongTypeError("on_result must be a function, or a list of functions")
        self._engine = Engine.open(rules, model)
        self._is_live = live
        codes = [code for view in rules.each_view.values() for code in view.checks.codes]
        self._is_named_by_code = any(code.names_part for code in codes)
        self._repeats = RepeatedFrames(names_are_parts=not live)
        self._logged_warnings: set[str] = set()
        keeping = Keeping(_ORIGINALS_BUDGET, pass_share=0) if keep_originals else None
        self._recorder = None if output is None else Recorder(Path(output).absolute(), keeping)
        if self._recorder is not None:
            self._recorder.recipes.expect(rules)
        if live and output is not None:  # A camera may have been frozen since before this start.
            recent = itertools.islice(newest_first(Path(output)), _RECORDS_READ_AT_START)
            images = (image for result in recent if result.live for image in result.images)
            self._repeats.remember(image.sha256 for image in images)
        # This also runs at exit, so a program that forgets to close loses no picture.
        self._close_once = weakref.finalize(self, _close_recorder, self._recorder)

    def inspect(
        self,
        images: Any,
        part: str | int | None = None,
        *,
        tags: Mapping[str, TagValue] | None = None,
        bgr: bool = False,
    ) -> PartResult:
        """Judge one part, and return its result once that is on record.

        Args:
            images: an array, a PIL image or a path; or a list of them, or a dict by name, for the
                views of one part. Arrays are copied, so a camera may reuse its buffer.
            part: the part's name, such as a serial number. The default is the file's name, or for
                an array a new name. Pixels that came under another name before are an ERROR.
            tags: more tags for this record. They override the inspector's tags of the same name.
            bgr: colour arrays are in OpenCV's channel order. The detector still gets RGB.

        Examples:
            >>> views = {"top": "good.jpg", "bottom": "bad.jpg"}
            >>> with bw.Inspector("recipe.toml", "plates.onnx") as inspector:
            ...     inspector.inspect(views, part="SN-1042", tags={"lot": "A7"}).verdict
            'FAIL'
        """
        self._check_is_open()
        if self._engine.rules.parts.track_class:
            raise InputError("this recipe tracks parts through a video, so use inspect_all")
        own_tags, views = checked_tags(tags), given_views(images, bgr=bgr)
        # An image that gets no part's name, and comes from no camera, is only looked at.
        is_a_part = self._is_live or part is not None or self._is_named_by_code
        repeats = self._repeats if is_a_part else None
        if part is None:
            part = views[0].name if views and isinstance(views[0], Still) else uuid.uuid4().hex[:12]
        outcome = self._engine.inspect(Part(str(part), views), repeats)
        return self._deliver(outcome, self._is_live, own_tags)

    def inspect_all(
        self,
        source: StrPath | Source,
        *,
        resume: bool = False,
        ray: str | None = None,
        progress: Progress = silent,
    ) -> Iterator[PartResult]:
        """Yield the result of each part of a folder, a dataset or a video, as `inspect` does.

        Args:
            source: the path of the folder, dataset or video. Its images are grouped into parts as
                the recipe's `[parts]` says.
            resume: skip the parts that this model and recipe have on record already. A callable
                is known for the same model only by an attribute `sha256`.
            ray: "local", or the address of a Ray cluster, to spread the work over.
            progress: a function such as `tqdm`, to show how far the judging is.

        Notes:
            With `track_class`, each track of that class is a part named `<source>#part<id>`, and
            each clip is tracked by itself. A detection belongs to the part whose box holds its
            centre. If no box does, it belongs to every part whose edge it is near. Sightings at
            about the same place on a part are one defect. A required count must be reached in
            `min_frames` frames. These are ERRORs:

            - A track that was seen in fewer than `min_frames` frames.
            - A frame without a result, every part that was being tracked then, and a part that is
              first seen within `patience` frames of it.
            - A part of which one side never came into view, unless it has a defect and so FAILs. A
              part may fill the view across the belt. To let it reach only one of those two borders,
              waive `image`.
            - Defects that lie on no part for `min_frames` frames.
            - A clip in which no part is found.

        Examples:
            >>> with bw.Inspector("recipe.toml", "plates.onnx") as inspector:
            ...     results = list(inspector.inspect_all("project/monday"))
            >>> len(results), sum(result.passed for result in results)
            (8, 4)
        """
        self._check_is_open()
        opened = source if isinstance(source, Source) else Source(source)
        with on_ray(ray) as mapper:
            resume_from = self._recorder if resume else None
            for outcome in _Batch(self._engine, opened, progress, mapper, resume_from).outcomes():
                yield self._deliver(outcome, live=False)

    def watch(
        self,
        folder: StrPath,
        *,
        stop: threading.Event | None = None,
        idle_exit: float | None = None,
        poll: bool = False,
        rejudge: bool = False,
    ) -> Iterator[PartResult]:
        """Yield the result of each part that is in a folder or comes, as `inspect --watch` does.

        Args:
            folder: where a camera drops its images. Those that are on record are skipped.
            stop: set this to end the watch after the part in hand.
            idle_exit: end it after this many seconds without work.
            poll: look at the folder in turns, as on a network share, in place of file events.
            rejudge: also judge the images that another model or recipe has on record.

        Notes:
            On Linux, a file is taken once its writer has closed it. Elsewhere, and when polling, it
            is taken once it has not changed for half a second, or for 10 seconds if it ends in
            zeros. On Linux, network shares are recognised and polled.

            A part is an ERROR if its file stays open or undecodable for 10 seconds, or if it still
            lacks images after 10 seconds. So is an image of a kind that cannot be read, such as
            HEIC. So is an image that is removed before it is taken, unless the folder is polled.

            A file that is rewritten is judged again, as a new part, but not if only its times
            change. Polling finds a new name at once. It checks at most 2,000 old files a second, so
            it may take longer to notice a changed file. An image that is overwritten before it is
            taken gets no record.
        """
        from boxwright.inspector.watching import RecordedFiles, Watch

        self._check_is_open()
        recorded = RecordedFiles(self._engine, self._recorder, rejudge)
        watch = Watch(Path(folder), recorded, stop or threading.Event(), idle_exit, poll)
        return watch.results(self._deliver)

    def close(self) -> None:
        """Finish the pictures, and let go of the output folder."""
        self._close_once()

    def _check_is_open(self) -> None:
        if not self._close_once.alive:
            raise InputError("this Inspector has been closed")

    def _deliver(
        self, outcome: Outcome, live: bool, tags: Mapping[str, TagValue] | None = None
    ) -> PartResult:
        """Put a result on record, and only then tell anybody."""
        result = replace(
            outcome.result, tags=FrozenMapping({**self._tags, **(tags or {})}), live=live
        )
        if self._recorder is not None:
            result = self._recorder.record(Outcome(result, outcome.images))
        for warning in set(result.warnings) - self._logged_warnings:
            if len(self._logged_warnings) < _MAX_LOGGED_WARNINGS:
                self._logged_warnings.add(warning)
                logger.warning("%s: %s", result.part, warning)
        for callback in self._callbacks:
            try:
                callback(result)
            except Exception:
                logger.exception("A callback failed on the result of %s", result.part)
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self.close()


def _close_recorder(recorder: Recorder | None) -> None:
    if recorder is not None:
        recorder.close()


@dataclass(frozen=True)
class _Batch:
    """One run over a folder, a dataset or a video, with several frames in flight.

    Attributes:
        ray: maps over Ray's workers. Without it, threads are used.
        resume_from: where to look for parts that have been judged already, which are skipped.
    """

    engine: Engine
    source: Source
    progress: Progress
    ray: Mapper | None = None
    resume_from: Recorder | None = None

    def outcomes(self) -> Iterator[Outcome]:
        """Judge each part, in the order of the source."""
        if self.engine.rules.parts.track_class:
            outcomes = self._tracked_parts()
        elif self.source.fps:
            outcomes = self._parts_of_video()
        else:
            yield from self._parts_of_stills()
            return
        # Which parts a video holds is known only once it has been inspected.
        for outcome in outcomes:
            if not self._is_on_record(outcome.result.arrived_as, [i.frame for i in outcome.images]):
                yield outcome

    def _parts_of_stills(self) -> Iterator[Outcome]:
        if self.engine.rules.parts.by == "clip":
            require_image_count(self.engine.rules)
        parts = group_into_parts(self.engine.rules.parts, self.source.stills)
        if self.resume_from is not None:
            parts = [part for part in parts if not self._is_on_record(part.name, part.views)]
        examined = self._examined(pair for part in parts for pair in enumerate(part.views))
        for part in self.progress(parts, "Inspecting", len(parts)):
            yield self.engine.conclude(part.name, itertools.islice(examined, len(part.views)))

    def _parts_of_video(self) -> Iterator[Outcome]:
        rule, frames = self.engine.rules.parts, self._video_frames()
        if rule.pattern:
            raise InputError(
                "the recipe's parts.pattern would be ignored on a video, whose frames have no names"
            )
        if rule.by == "clip":
            yield self.engine.conclude(self.source.path.name, self._examined(enumerate(frames)))
            return
        for image in self._examined((0, frame) for frame in frames):
            yield self.engine.conclude(image.frame.name, [image])

    def _tracked_parts(self) -> Iterator[Outcome]:
        """Each clip has a tracker of its own, or a part would inherit what another showed."""
        from boxwright.inspection.tracked_parts import follow_parts  # SciPy is slow to import.

        clips: dict[str, list[View]] = {}
        for still in self.source.stills:
            clips.setdefault(still.clip, []).append(still)
        views: Iterable[View]
        if self.source.fps:
            views = self._video_frames()
        else:
            stills = itertools.chain.from_iterable(clips.values())
            views = self.progress(stills, "Inspecting", self.source.count)
        examined = self._examined((0, view) for view in views)
        for clip, images in itertools.groupby(examined, lambda image: image.frame.clip):
            name = clip if len(clips) > 1 else self.source.path.name
            has_parts = False
            for part in follow_parts(self.engine.rules, name, images):
                has_parts = True
                yield self.engine.conclude(part.name, part.images, part.fault)
            if not has_parts:  # The detector may be blind to them, so the clip goes on record.
                message = f"no {self.engine.rules.parts.track_class} was found in it"
                yield self.engine.conclude(name, [], Fault(Cause.PART_NOT_FOUND, message))

    def _video_frames(self) -> Iterator[Frame]:
        for frame in self.progress(self.source.frames(), "Inspecting", self.source.count):
            yield replace(frame, name=f"{frame.name}#{frame.index}")

    def _examined(self, numbered_views: Iterable[tuple[int, View]]) -> Iterator[InspectedImage]:
        """Examine views side by side, and yield them in order."""
        if self.ray is None:
            return map_ahead(_Examine(self.engine), numbered_views)
        return self.ray(_Examine(self.engine, is_remote=True), numbered_views)

    def _is_on_record(self, part: str, views: Iterable[View]) -> bool:
        """Whether this model and recipe gave the latest record. If so, restore its pictures."""
        if self.resume_from is None:
            return False
        frames = [view if isinstance(view, Frame) else view.read(decode=False) for view in views]
        earlier = self.resume_from.history.latest_of_part(part, [frame.sha256 for frame in frames])
        if earlier is None or not self.engine.has_judged(earlier):
            return False
        self.resume_from.pictures.draw_missing(earlier, frames, self.engine.rules)
        return True


@dataclass(frozen=True)
class _Examine:
    """What a thread or a worker does. A worker does not send back what a file holds."""

    engine: Engine
    is_remote: bool = False

    def __call__(self, numbered_view: tuple[int, View]) -> InspectedImage:
        number, view = numbered_view
        image = self.engine.examine(view, number)
        return image.without_pixels() if self.is_remote and image.frame.has_own_file else image

"""`PictureWriter`: draws the pictures of failing parts into `failed/`, between the verdicts."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from boxwright.background import give_way, giving_way
from boxwright.inspection.engine import MAX_PICTURES
from boxwright.inspection.result import ImageRecord, PartResult
from boxwright.inspection.stages import InspectedImage
from boxwright.recipes.rules import Rules
from boxwright.records.chain import newest_first
from boxwright.records.chores import Chore, Chores
from boxwright.records.image_folder import ImageFolder
from boxwright.records.originals import read_original
from boxwright.records.pictures import (
    FOLDER_NAME,
    as_recorded,
    encoded_picture,
    stored_picture,
    views_to_show,
)
from boxwright.sources.frame import Frame
from boxwright.storage.files import MB, mark_as_pictures, safe_name
from boxwright.workers import Supervisor

# While the queue holds so many pixels, a picture that has an original waits without its own.
_LET_GO_BYTES = 64 * MB
# Past either limit, a picture without an original waits for room, and one that has an original is
# left to be drawn when somebody looks.
_MAX_HELD_BYTES = 256 * MB
_MAX_WAITING = 1000
_CLOSING_SECONDS = 5.0


class PictureWriter:
    """Draws into `failed/`. With a `budget` in bytes, the oldest pictures make room."""

    def __init__(self, output: Path, budget: int | None, supervisor: Supervisor) -> None:
        self._output, self._has_budget = output, budget != 0
        self._folder = ImageFolder(output / FOLDER_NAME, "*_*_*.jpg", budget)
        mark_as_pictures(self._folder.path)
        self._chores = Chores("the pictures", supervisor, self._folder.look_again)

    def path_of(self, picture: str) -> Path:
        """Return where a record's picture lies. No record can name a file outside the folder."""
        return self._folder.path / Path(picture).name

    def with_names(self, result: PartResult, images: Sequence[InspectedImage]) -> PartResult:
        """Name the pictures of a failing part: its first image, and a few that show something."""
        if result.verdict != "FAIL":
            return result
        drawable = [
            number
            for number in views_to_show(result)
            if (image := images[number]).frame.can_be_drawn
            and (number == 0 or image.counted or image.checks)
        ]
        # The mark tells apart two parts of one name, and two judgements of one part.
        mark = result.id[:8]
        records = list(result.images)
        for number in drawable[:MAX_PICTURES]:
            if records[number].original is None or len(self._chores) < _MAX_WAITING:
                name = f"{FOLDER_NAME}/{safe_name(result.part)}_{mark}_{number}.jpg"
                records[number] = replace(records[number], picture=name)
        return replace(result, images=tuple(records))

    def draw(self, result: PartResult, images: Sequence[InspectedImage]) -> None:
        """Queue the pictures that a new record names."""
        for record, image in zip(result.images, images, strict=True):
            if record.picture:
                self._queue(self.path_of(record.picture), record, image, result)

    def draw_missing(self, result: PartResult, frames: Sequence[Frame], rules: Rules) -> None:
        """Queue the pictures that an earlier record names and that a kill kept from being drawn."""
        by_content = {(frame.name, frame.sha256): frame for frame in frames}
        for view, record in enumerate(result.images):
            frame = by_content.get((record.file, record.sha256))
            if record.picture and frame and not (path := self.path_of(record.picture)).exists():
                self._queue(path, record, as_recorded(frame, result, view, rules.table), result)

    def catch_up_from_originals(self) -> None:
        """Have the pictures drawn that the run before this one named, and had no time for."""
        if self._has_budget:
            failure = "The pictures that the last run left could not be drawn"
            self._chores.add(Chore(partial(self._catch_up, datetime.now().astimezone()), failure))

    def wait_until_drawn(self) -> None:
        """Wait until every picture so far has been written."""
        self._chores.wait_until_done()

    def close(self) -> None:
        """Finish the pictures. Those that have an original get five seconds in all."""
        self._chores.close(_CLOSING_SECONDS)

    def _queue(
        self, path: Path, record: ImageRecord, image: InspectedImage, result: PartResult
    ) -> None:
        frame, size = image.frame, 0 if image.frame.image is None else image.frame.image.nbytes
        image = image.without_pixels()
        if record.original is not None and self._chores.size + size > _LET_GO_BYTES:
            draw, size = partial(self._draw_from_original, path, record, image, result), 0
        else:
            draw = partial(self._draw, path, replace(image, frame=frame), result)
        if record.original is None:
            self._chores.wait_until(self._has_room)
        self._chores.add(Chore(draw, f"{path} could not be written", size))

    def _has_room(self) -> bool:
        return len(self._chores) < _MAX_WAITING and self._chores.size < _MAX_HELD_BYTES

    def _draw(self, path: Path, image: InspectedImage, result: PartResult) -> None:
        give_way()
        self._folder.put(path, encoded_picture(image, result))

    def _draw_from_original(
        self, path: Path, record: ImageRecord, image: InspectedImage, result: PartResult
    ) -> None:
        if self._chores.is_out_of_time:
            return
        give_way()
        frame = read_original(self._output, record)
        if frame is not None:
            self._draw(path, replace(image, frame=frame), result)

    def _catch_up(self, started: datetime) -> None:
        """Pictures are drawn in order, so those that are missing are the newest."""
        failed = []
        for result in giving_way(itertools.islice(newest_first(self._output), _MAX_WAITING)):
            named = [self.path_of(image.picture) for image in result.images if image.picture]
            if named and result.time < started:
                if all(path.exists() for path in named):
                    break
                failed.append(result)
        for result in reversed(failed):
            for view, image in enumerate(result.images):
                if self._chores.is_out_of_time:
                    return
                if image.picture and not (path := self.path_of(image.picture)).exists():
                    self._draw_stored(path, result, view)

    def _draw_stored(self, path: Path, result: PartResult, view: int) -> None:
        if picture := stored_picture(self._output, result, view):
            self._folder.put(path, picture)

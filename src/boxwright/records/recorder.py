"""`Recorder`: puts results on record in an output folder."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from boxwright.errors import InputError
from boxwright.inspection.engine import Outcome
from boxwright.inspection.result import ImageRecord, PartResult
from boxwright.inspection.stages import InspectedImage
from boxwright.records.chain import ChainedJournal
from boxwright.records.history import History
from boxwright.records.keeping import Keeping, NewOriginal
from boxwright.records.original_keeper import OriginalKeeper
from boxwright.records.picture_writer import PictureWriter
from boxwright.records.recipe_archive import RecipeArchive
from boxwright.storage.files import MB
from boxwright.workers import Supervisor

# Originals of this size take a millisecond or two. A verdict waits for no more than that.
_WRITTEN_FIRST_BYTES = 1 * MB


class _UnfinishedPart(NamedTuple):
    """A part that has its record, and originals that are yet to be written."""

    result: PartResult
    images: Sequence[InspectedImage]
    originals: list[NewOriginal]


class Recorder:
    """Puts each result and its originals on record. Pictures and the index follow.

    It is safe from several threads. One process at a time may record in a folder. Tell `recipes`
    to expect each recipe before a result names it.

    Args:
        folder: the output folder.
        keeping: which of the images themselves to keep, if any.
        picture_budget: limits the bytes in `failed/`.
        supervisor: starts the threads for the pictures, the originals and the index.
        durable: whether each record is flushed to the disk.
        verdict_first: leave large originals to `finish_part`, so that no verdict waits for them.
            All others are written before their record, which then never names a missing file.
        images_first: draw a part's pictures before its record too, so that not even a kill leaves
            a record that names one which was never drawn. Use it where no line is waiting.

    Notes:
        A recipe is flushed before the first record that names it, and a record before anybody
        learns its verdict. A line that a kill or a full disk cut off is dropped. While the folder's
        volume is unmounted, nothing is written on the disk beneath.

        Pictures are drawn between verdicts. Those that a kill prevented are drawn by the next run,
        if their images or originals are still there. No picture is dropped for lack of time unless
        its original is kept: if 256 MB of frames wait to be drawn, the verdict waits.
    """

    def __init__(
        self,
        folder: Path,
        keeping: Keeping | None = None,
        picture_budget: int | None = None,
        *,
        supervisor: Supervisor | None = None,
        durable: bool = True,
        verdict_first: bool = False,
        images_first: bool = False,
    ) -> None:
        supervisor = supervisor or Supervisor()
        self._verdict_first, self._images_first = verdict_first, images_first
        self._unfinished: _UnfinishedPart | None = None
        self._lock = threading.Lock()
        self._is_closed = False
        self.recipes = RecipeArchive(folder)
        self.originals: OriginalKeeper | None = None
        with ExitStack() as stack:
            self._journal = ChainedJournal(folder, durable=durable)
            stack.callback(self._journal.close)
            self.history = stack.enter_context(History(folder, supervisor))
            self.pictures = PictureWriter(folder, picture_budget, supervisor)
            stack.callback(self.pictures.close)
            if keeping is not None:
                self.originals = OriginalKeeper(folder, keeping, supervisor, durable=durable)
                stack.callback(self.originals.close)
                self.pictures.catch_up_from_originals()
            self._closing = stack.pop_all()

    def record(self, outcome: Outcome, files: Mapping[int, bytes] | None = None) -> PartResult:
        """Return the result as it was recorded, once it is on the disk. Raise if it cannot be.

        `files` has the bytes of the images that came as files, by their place in the part.
        """
        result, images = outcome
        with self._lock:
            self._prepare(result)
            originals: list[NewOriginal] = []
            if self.originals is not None:
                result, originals = self.originals.with_names(result, images, files or {})
            if self.originals is None or not originals:
                return self._append_with_pictures(result, images)
            if self._verdict_first and sum(each.size for each in originals) > _WRITTEN_FIRST_BYTES:
                result = self._append(self.pictures.with_names(result, images))
                self._unfinished = _UnfinishedPart(result, images, originals)
                return result
            written = self.originals.write(originals)
            try:
                return self._append_with_pictures(_naming_only(written, result), images)
            finally:
                self.originals.settle(written)

    def finish_part(self) -> None:
        """Queue the originals that the latest record left. Call it once the verdict is out."""
        with self._lock:
            self._finish_part()

    def record_alone(self, result: PartResult) -> None:
        """Put a result on record whose images are no longer at hand."""
        with self._lock:
            self._prepare(result)
            self._append(result)

    def close(self) -> None:
        """Finish the images, and let go of the folder."""
        with self._lock:
            self._finish_part()
            self._is_closed = True
            closing = self._closing.pop_all()
        closing.close()

    def _finish_part(self) -> None:
        part, self._unfinished = self._unfinished, None
        if part is not None and self.originals is not None:
            draw = partial(self.pictures.draw, part.result, part.images)
            self.originals.write_later(part.originals, then=draw)

    def _prepare(self, result: PartResult) -> None:
        self._finish_part()
        if self._is_closed:
            raise InputError("the output has been closed, so the part cannot be recorded")
        self._journal.volume.check()
        self.recipes.keep(result.recipe_sha256)

    def _append(self, result: PartResult) -> PartResult:
        recorded = self._journal.append(result)
        self.history.catch_up_later()
        return recorded

    def _append_with_pictures(
        self, result: PartResult, images: Sequence[InspectedImage]
    ) -> PartResult:
        result = self.pictures.with_names(result, images)
        if not self._images_first:
            result = self._append(result)
            self.pictures.draw(result, images)
            return result
        self.pictures.draw(result, images)
        self.pictures.wait_until_drawn()
        return self._append(replace(result, images=tuple(map(self._if_drawn, result.images))))

    def _if_drawn(self, image: ImageRecord) -> ImageRecord:
        is_drawn = image.picture is None or self.pictures.path_of(image.picture).exists()
        return image if is_drawn else replace(image, picture=None)


def _naming_only(originals: Sequence[str], result: PartResult) -> PartResult:
    if all(image.original in (None, *originals) for image in result.images):
        return result
    images = (
        image if image.original in originals else replace(image, original=None)
        for image in result.images
    )
    return replace(result, images=tuple(images))

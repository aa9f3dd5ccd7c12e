"""Inspecting the parts of a source with a model, or with detections saved earlier."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from boxwright.cluster import Mapper
from boxwright.datasets.groups import part_names
from boxwright.detections.container import Detections
from boxwright.errors import BoxwrightError
from boxwright.inspection import counting
from boxwright.inspection.public_recipe import RecipeModel
from boxwright.inspection.recipe.rules import Rules
from boxwright.inspection.verdicts import (
    Inspected,
    ModelId,
    Record,
    Shot,
    identity,
    identity_of,
    inspected,
    pixel_hash,
)
from boxwright.media.images import decode_image
from boxwright.progress import Progress
from boxwright.sources.files import Source, Still
from boxwright.sources.frame import Frame
from boxwright.storage.files import MB, read_bytes
from boxwright.threads import read_ahead

MAX_IMAGE_BYTES = 4000 * MB
_MAX_PICTURES = 8


class Loaded(NamedTuple):
    """A frame, and the hash of the very bytes that it was decoded from."""

    frame: Frame
    sha256: str | None


def load(still: Still, *, decode: bool = True) -> Loaded:
    """Read one file, once."""
    digest = image = error = None
    try:
        content = read_bytes(still.path, MAX_IMAGE_BYTES)
        digest = hashlib.sha256(content).hexdigest()
        image = decode_image(content, still.path) if decode else None
    except BoxwrightError as failure:
        error = str(failure)
    return Loaded(Frame(0, Path(still.path), still.name, still.clip, None, image, error), digest)


@dataclass
class Inspector:
    """`detect` gives a frame's detections."""

    recipe: Rules
    detect: Callable[[Frame], Detections]
    model: ModelId
    # `replace` leaves these behind, so they are not sent to workers.
    _done: set[bytes] = field(default_factory=set, init=False)
    _names: set[int] = field(default_factory=set, init=False)

    @classmethod
    def with_model(cls, detector: RecipeModel) -> Self:
        """One that runs a model."""
        pipeline, model = detector._pipeline, detector._pipeline.model
        model_id = ModelId.of(model.sha256, model.class_names, model.size_wh, model.layout)
        return cls(detector._rules, lambda frame: pipeline(np.asarray(frame.image)), model_id)

    def parts_of(self, stills: Iterable[Still]) -> dict[str, list[Still]]:
        """The images of each part, by the part's name."""
        listed, rule, parts = list(stills), self.recipe.parts, defaultdict(list)
        names = part_names(
            [still.name for still in listed],
            [still.clip for still in listed],
            rule.by,
            rule.pattern,
        )
        for name, still in zip(names, listed, strict=True):
            parts[name].append(still)
        return parts

    def skip(self, records: Iterable[Record]) -> None:
        """Do not repeat these inspections."""
        for record in records:
            self._done.add(identity_of(record))
            self._names.add(hash(record["part"]))

    def is_done(self, part: str, stills: list[Still]) -> bool:
        """Whether these very files have been recorded with this model and recipe."""
        if hash(part) not in self._names:  # A new part's files need not be read twice.
            return False
        hashes = [load(still, decode=False).sha256 for still in stills]
        return identity(part, hashes, self.model, self.recipe.sha256) in self._done

    def inspect_source(
        self, source: Source, progress: Progress, mapper: Mapper | None = None
    ) -> Iterator[Inspected]:
        """Each part that is not done."""
        if source.fps is None and not self.recipe.parts.track_class:
            return self._inspect_stills(self.parts_of(source.stills), progress, mapper)
        frames = progress(source.frames(), "Inspecting", source.count)
        if source.fps:
            frames = (replace(frame, name=f"{frame.name}#{frame.index}") for frame in frames)
        results: Iterator[Inspected]
        worker, spread = replace(self), mapper or map
        if self.recipe.parts.track_class:
            from boxwright.inspection.tracked_parts import inspect_tracks  # Needs SciPy.

            shots = spread(worker.shot, (Loaded(frame, None) for frame in frames))
            results = inspect_tracks(source.path.name, shots, self.recipe, self.model)
        elif self.recipe.parts.by == "clip":
            whole = (Loaded(frame, pixel_hash(frame.image)) for frame in frames)
            results = iter([self.inspect_part(source.path.name, whole)])
        else:
            results = spread(worker._inspect_frame, frames)
        return (result for result in results if identity_of(result.record) not in self._done)

    def _inspect_frame(self, frame: Frame) -> Inspected:
        return self.inspect_part(frame.name, [Loaded(frame, pixel_hash(frame.image))])

    def _inspect_files(self, part: tuple[str, list[Still]]) -> Inspected:
        """On a worker, which sends back only the pixels that will be drawn."""
        record, shots = self.inspect_part(part[0], map(load, part[1]))
        return Inspected(
            record, shots if record["rules"] else [s._replace(image=None) for s in shots]
        )

    def _inspect_stills(
        self, parts: dict[str, list[Still]], progress: Progress, mapper: Mapper | None
    ) -> Iterator[Inspected]:
        """Images are decoded ahead, and few are held at a time."""
        wanted = {part: stills for part, stills in parts.items() if not self.is_done(part, stills)}
        if mapper:
            results = mapper(replace(self)._inspect_files, wanted.items())
            yield from progress(results, "Inspecting", len(wanted))
            return
        loaded = read_ahead((load(still) for stills in wanted.values() for still in stills), 2)
        for part, stills in progress(wanted.items(), "Inspecting", len(wanted)):
            yield self.inspect_part(part, (next(loaded) for _ in stills))

    def inspect_part(self, part: str, images: Iterable[Loaded]) -> Inspected:
        """One part from all its images."""
        shots: list[Shot] = []
        pictures = 0
        for loaded in images:
            shot = self.shot(loaded)
            # A clip can be thousands of frames. Only the first few that show something are drawn.
            is_drawn = pictures < _MAX_PICTURES and (bool(shot.counted) or not shots)
            pictures += is_drawn
            shots.append(shot if is_drawn else shot._replace(image=None))
        expected = self.recipe.parts.images
        error = (
            f"it has {len(shots)} image(s), and the recipe expects {expected}"
            if expected not in (None, len(shots))
            else None
        )
        return inspected(part, shots, self.recipe, self.model, error)

    def shot(self, loaded: Loaded) -> Shot:
        """What counts in one image. Whatever goes wrong becomes an error, never a pass."""
        frame = loaded.frame
        if frame.error:
            return Shot(frame.name, loaded.sha256, None, None, frame.error)
        try:
            assert frame.image is not None
            counting.check_image(self.recipe, frame.image.shape)
            counted = counting.counted_among(self.recipe, self.detect(frame))
            return Shot(frame.name, loaded.sha256, frame.image, counted)
        except Exception as error:
            return Shot(frame.name, loaded.sha256, None, None, str(error) or type(error).__name__)

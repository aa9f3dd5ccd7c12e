"""`teach`: measure ordinary images, and write the limits that they keep into a recipe."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from boxwright.analysis.teaching.learning import learn_ranges
from boxwright.analysis.teaching.recipe_edit import with_image_limits
from boxwright.analysis.teaching.result import Outlier, Teaching, cautions, view_label
from boxwright.analysis.teaching.views import find_views, positions_in_parts
from boxwright.errors import InputError
from boxwright.inspection.fitness.check import WHOLE_FRAME
from boxwright.inspection.fitness.limits import FrameLimits, ImageLimits
from boxwright.inspection.fitness.measures import ImageMeasures
from boxwright.inspection.recipe.rules import Rules
from boxwright.inspection.recipe.tables import Parts
from boxwright.media.bayer import demosaic
from boxwright.media.images import full_scale
from boxwright.models.settings import DetectorSettings
from boxwright.progress import Progress, silent
from boxwright.sources.files import Source, Still
from boxwright.sources.frame import Frame
from boxwright.storage.files import StrPath, write_file
from boxwright.storage.toml_file import TomlFile
from boxwright.threads import map_ahead

# Fewer images say too little of how much ordinary ones vary.
MIN_IMAGES = 10
_ADVISED_IMAGES = 50

F = TypeVar("F", bound=FrameLimits)


@dataclass(frozen=True)
class _Measured:
    """One image. `view` is the place of its limits in `ImageLimits.frames`."""

    name: str
    view: int
    size_wh: tuple[int, int]
    bits: int | None
    measures: dict[str, ImageMeasures]


def teach(
    images: StrPath, recipe: StrPath, *, split: str | None = None, progress: Progress = silent
) -> Teaching:
    """Learn image limits from ordinary images, and write them into a recipe as its `[image]`.

    The recipe's comments, and the regions and views that `[image]` has, are kept. Earlier limits
    are replaced. Images that are unlike the rest are named in the result, and widen no limit.

    Args:
        images: a folder, a dataset or a video, taken with a sound lamp and lens. The parts may be
            good or bad, and need no labels.
        recipe: the recipe file to edit.
        split: only the images of this split of a dataset, such as "val".
        progress: a function such as `tqdm`, to show how far the reading is.

    Returns:
        What was learnt. It has the `limits` that were written, and the `outliers` among the images.

    Examples:
        >>> taught = bw.teach("project", "recipe.toml")
        >>> taught.limits.size
        (960, 600)
        >>> dark = bw.read_image("bad.jpg") // 5
        >>> with bw.Inspector("recipe.toml", "plates.onnx") as inspector:
        ...     inspector.inspect(dark).verdict
        'ERROR'
    """
    rules = Rules.read(recipe)
    source = Source(images, split)
    if source.stills:
        teaching = learn_from_stills(source.stills, rules.parts, rules.image, rules.model, progress)
    else:
        teaching = _learn_from_video(source, rules, progress)
    # The file is read again, since it may have been edited while a long video was measured.
    text = TomlFile.read(recipe).text
    write_file(Path(recipe).resolve(), with_image_limits(text, teaching.limits))
    return teaching


def learn_from_stills(
    stills: Sequence[Still],
    parts: Parts,
    stated: ImageLimits | None = None,
    model: DetectorSettings | None = None,
    progress: Progress = silent,
) -> Teaching:
    """Learn from image files. If `stated` has no views, those of the parts are found.

    `model` says how the frames are read: their depth, and their pattern if they are raw.
    """
    settings = model or DetectorSettings()
    layout = stated or ImageLimits()
    positions = positions_in_parts(stills, parts)
    if not layout.views:
        layout = layout.model_copy(update={"views": find_views(stills, parts)})

    def read_frame(index: int) -> Frame:
        return _developed(stills[index].read(index), settings.bayer)

    def read_frames() -> Iterator[tuple[int, Frame]]:
        frames = map_ahead(read_frame, range(len(stills)))
        return zip(positions, progress(frames, "Measuring", len(stills)), strict=True)

    return learn_from_frames(read_frames, layout, settings.bits)


def _developed(frame: Frame, bayer: str | None) -> Frame:
    """Limits are learnt on what they are checked on, which for a raw frame is its colour image."""
    if bayer is None or frame.image is None:
        return frame
    try:
        return replace(frame, image=demosaic(frame.image, bayer))
    except InputError as error:
        return replace(frame, image=None, error=f"{frame.name}: {error}")


def _learn_from_video(source: Source, rules: Rules, progress: Progress) -> Teaching:
    def read_frames() -> Iterator[tuple[int, Frame]]:
        for frame in progress(source.frames(), "Measuring", source.count):
            position = frame.index if rules.parts.by == "clip" else 0
            named = replace(frame, name=f"{frame.name}#{frame.index}")
            yield position, _developed(named, rules.model.bayer)

    return learn_from_frames(read_frames, rules.image or ImageLimits(), rules.model.bits)


def learn_from_frames(
    read_frames: Callable[[], Iterable[tuple[int, Frame]]], layout: ImageLimits, bits: int | None
) -> Teaching:
    """Learn limits for the regions and views of `layout`.

    `read_frames` gives each frame with its position in its part. It is called a second time if
    the depth of 16-bit frames has to be found.
    """
    warnings: list[str] = []
    measured = _measure_all(read_frames, layout, bits, warnings)
    limits = _learn_limits(layout, measured)
    learnt_frames = limits.frames
    outliers = []
    for image in measured:
        check = learnt_frames[image.view].compare(image.measures)
        if not check.is_fit:
            outliers.append(Outlier(image.name, check.message))
    fewest = min(Counter(image.view for image in measured).values())
    if fewest < _ADVISED_IMAGES:
        warnings.append(
            f"Limits from {fewest} images may refuse ordinary ones. Teach with {_ADVISED_IMAGES} "
            "or more, from several hours and batches."
        )
    warnings += cautions(limits, len(measured), len(outliers))
    return Teaching(limits, len(measured), outliers, warnings)


def _measure_all(
    read_frames: Callable[[], Iterable[tuple[int, Frame]]],
    layout: ImageLimits,
    bits: int | None,
    warnings: list[str],
) -> list[_Measured]:
    tables = layout.frames
    measured = []
    unreadable = []
    for position, frame in read_frames():
        if frame.image is None:
            unreadable.append(frame.error)
            continue
        view = layout.view_of(position, frame.name)
        if view is None:
            raise InputError(
                f"no table under [[image.views]] covers {frame.name} at position {position}. "
                "Add one for it, or take the image out"
            )
        if frame.image.dtype == np.uint16 and not (tables[view].bits or bits):
            bits = _least_depth(frame for _, frame in read_frames())
            warnings.append(
                f"The 16-bit images were taken to have {bits} bits, which holds their brightest "
                "pixel. If the camera gives more, correct `bits` under [image] and teach again."
            )
        measured.append(_measure(frame, view, tables[view], bits))
    if unreadable and not measured:
        raise InputError(f"no image could be read. The first: {unreadable[0]}")
    if unreadable:
        warnings.append(f"{len(unreadable):,} image(s) could not be read. First: {unreadable[0]}")
    return measured


def _measure(frame: Frame, view: int, limits: FrameLimits, bits: int | None) -> _Measured:
    assert frame.image is not None
    try:
        measures = limits.measure(frame.image, bits)
    except InputError as error:
        raise InputError(f"{frame.name}: {error}") from None
    height, width = frame.image.shape[:2]
    return _Measured(
        name=frame.name,
        view=view,
        size_wh=(width, height),
        bits=(limits.bits or bits) if frame.image.dtype == np.uint16 else None,
        measures=measures,
    )


def _least_depth(frames: Iterable[Frame]) -> int:
    """The least sensor depth that holds every 16-bit frame."""
    images = (frame.image for frame in frames if frame.image is not None)
    return max(full_scale(image) for image in images if image.dtype == np.uint16).bit_length()


def _learn_limits(layout: ImageLimits, measured: list[_Measured]) -> ImageLimits:
    if not layout.views:
        return _learn_frame(layout, measured)
    views = [
        _learn_frame(view, [image for image in measured if image.view == number])
        for number, view in enumerate(layout.views)
    ]
    shared = _learn_regions(layout, measured).with_ranges({})
    return shared.model_copy(update={"views": views, "size": None})


def _learn_frame(table: F, measured: list[_Measured]) -> F:
    """The table with the size, the depth and the ranges of these images."""
    label = view_label(table)
    which = f" of {label}" if label else ""
    if len(measured) < MIN_IMAGES:
        raise InputError(
            f"there are {len(measured)} image(s){which}, and limits are learnt from at least "
            f"{MIN_IMAGES}. Give {_ADVISED_IMAGES} or more if you can"
        )
    sizes = Counter(image.size_wh for image in measured).most_common()
    if len(sizes) > 1:
        example = {image.size_wh: image.name for image in reversed(measured)}
        kinds = [f"{n:,} of {w}x{h}, such as {example[w, h]}" for (w, h), n in sizes[:3]]
        raise InputError(
            f"the images{which} have {len(sizes):,} sizes: {'; '.join(kinds)}. Teach with those "
            "of one camera, or give each camera a table under [[image.views]]"
        )
    bits = next((image.bits for image in measured if image.bits), table.bits)
    ranges = learn_ranges([image.measures[WHOLE_FRAME] for image in measured])
    learnt = _learn_regions(table, measured).with_ranges(ranges)
    return learnt.model_copy(update={"size": sizes[0][0], "bits": bits})


def _learn_regions(table: F, measured: list[_Measured]) -> F:
    regions = [
        region.with_ranges(learn_ranges([image.measures[region.name] for image in measured]))
        for region in table.regions
    ]
    return table.model_copy(update={"regions": regions})

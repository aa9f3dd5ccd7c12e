"""Learning a recipe's image limits from ordinary images. `teach` and `tune` both call this."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from boxwright.analysis.teaching.blind_spots import Coverage, try_faults
from boxwright.analysis.teaching.presence import learn_presence
from boxwright.analysis.teaching.ranges import learn_ranges
from boxwright.analysis.teaching.samples import (
    FrameReader,
    ViewSample,
    find_views,
    frames_of_stills,
    limits_for_views,
    take_samples,
)
from boxwright.errors import InputError
from boxwright.models.settings import DetectorSettings
from boxwright.progress import Progress, silent
from boxwright.quality.limits import (
    SIZE_KEYS,
    FrameLimits,
    ImageLimits,
    PresenceLimits,
    Range,
    RangeTable,
)
from boxwright.quality.presence import CELL_MEASURES
from boxwright.quality.refusals import WHOLE_FRAME
from boxwright.recipes.check_kinds import CountCheck
from boxwright.recipes.editor import RecipeEditor
from boxwright.recipes.rules import Rules
from boxwright.recipes.tables import Parts
from boxwright.sources.files import Still

# Fewer images say too little of how much ordinary ones vary.
MIN_IMAGES = 10
_ADVISED_IMAGES = 50
# Past this share of outliers, the images are probably of two kinds.
_MANY_OUTLIERS = 0.05
# Images with less contrast than this, in % of white, show nothing.
_BLANK_CONTRAST = 3
# Over this brightness, in % of white, the bright areas are cut off.
_CUT_OFF_BRIGHTNESS = 98
# Up to this many sizes are listed. Beyond it, any size is allowed that is near those taught.
_MOST_SIZES = 8
_SIZE_MARGIN = 0.1
# A large frame is sampled in so many patches. More would cost a millisecond of each part's time.
_PATCHES = 1024
_PIXELS_PER_PATCH = 400

F = TypeVar("F", bound=FrameLimits)
R = TypeVar("R", bound=RangeTable)


class Outlier(NamedTuple):
    """An image that the limits were not widened for, and why they refuse it."""

    name: str
    reason: str


@dataclass(frozen=True)
class Teaching:
    """The limits that were learnt, and how far to trust them.

    Attributes:
        limits: the recipe's `[image]` table, with an attribute for each of its keys.
        images: how many were measured.
        outliers: those of them that the limits refuse.
        warnings: what makes the limits protect less, or refuse more, than one would think.
        refuses: the faults that were put into some of the images, and always refused.
        blind_to: the other faults that were tried.
        kept: the recipe's earlier limits that are tighter than the images ask for, and stay.
        notes: what was done about the places, the model and the reference parts.
        checks: the count checks that were added to the recipe.

    Examples:
        >>> bw.teach("project", "recipe.toml").limits.size
        (960, 600)
    """

    limits: ImageLimits
    images: int
    outliers: list[Outlier]
    warnings: list[str]
    refuses: list[str]
    blind_to: list[str]
    kept: list[str]
    notes: tuple[str, ...] = ()
    checks: tuple[CountCheck, ...] = ()

    @property
    def bits(self) -> int | None:
        """The depth of the images, if they have 16 bits."""
        return max((frame.bits for frame in self.limits.frames if frame.bits), default=None)

    @property
    def sentences(self) -> list[str]:
        """What was learnt, and what the limits are blind to."""
        lines = [
            f"Image limits were learnt from {self.images:,} images, "
            f"and would refuse {len(self.outliers):,} of them."
        ]
        if self.kept:
            lines.append(f"These were in the recipe, and were not widened: {', '.join(self.kept)}.")
            if self.outliers:
                lines[-1] += " To replace them, run `boxwright teach --force`."
        if self.refuses:
            lines.append(f"In simulated trials they refused {'; '.join(self.refuses)}.")
        blind_to = [*self.blind_to, "smaller faults, and a cover that looks just like the part"]
        return [*lines, f"This recipe is blind to {'; '.join(blind_to)}.", *self.notes]

    def written_into(self, recipe_text: str) -> str:
        """Return the recipe with these limits as its `[image]`, and their depth under `[model]`."""
        editor = RecipeEditor(recipe_text)
        if self.bits and not editor.has_views:  # Views have stated theirs.
            editor = editor.set("model", "bits", self.bits)
        return editor.set_image_limits(self.limits).text

    def as_json(self) -> dict[str, Any]:
        """Return what `teach --json` prints.

        Keys:

        - `images`, `refuses`, `blind_to`, `kept`, `notes`, `warnings`: as the attributes.
        - `limits`: the `[image]` table, as it was written.
        - `outliers`: the `name` and the `reason` of each image that the limits refuse.
        - `checks`: the table of each count check that was added.
        """
        return {
            "images": self.images,
            "limits": self.limits.model_dump(mode="json", exclude_defaults=True),
            "outliers": [outlier._asdict() for outlier in self.outliers],
            "refuses": self.refuses,
            "blind_to": self.blind_to,
            "kept": self.kept,
            "checks": [check.model_dump(mode="json", exclude_none=True) for check in self.checks],
            "notes": list(self.notes),
            "warnings": self.warnings,
        }


def learn_limits(
    stills: Sequence[Still],
    *,
    parts: Parts | None = None,
    model: DetectorSettings | None = None,
    rules: Rules | None = None,
    widen: bool = False,
    progress: Progress = silent,
) -> Teaching:
    """Learn limits from image files.

    Args:
        stills: ordinary images, of good and bad parts alike.
        parts: how they are grouped, from which their views are found. By default, as `rules` say.
        model: their depth, and their pattern if they are raw. By default, as `rules` say.
        rules: the recipe as it is. Its views, regions and fixture are used.
        widen: replace the recipe's limits. By default, those that are tighter stay.
        progress: a function such as `tqdm`, to show how far the reading is.
    """
    settings = model or (rules.model if rules else DetectorSettings())
    parts = parts or (rules.parts if rules else Parts())
    stated = (rules and rules.image) or ImageLimits()
    if not stated.views:
        # One of the recipe's views may stand for several cameras, which each need their own.
        views = max(limits_for_views(rules) if rules else [], find_views(stills, parts), key=len)
        stated = stated.model_copy(update={"views": views})
    return learn_from_frames(
        frames_of_stills(stills, parts, settings.bayer, rules, progress),
        stated,
        settings.bits,
        rules=rules,
        has_one_part=not parts.track_class,
        widen=widen,
    )


def learn_from_frames(
    read_frames: FrameReader,
    stated: ImageLimits,
    bits: int | None,
    *,
    rules: Rules | None = None,
    has_one_part: bool = True,
    widen: bool = False,
) -> Teaching:
    """Learn limits for the views and regions of `stated`, with the fixtures of the `rules`.

    Presence is learnt only if each frame `has_one_part`, which is not so where parts are tracked.
    """
    if widen:
        stated = _each_table(stated, _without_limits)
    if not any(stated.labelled_ranges()):  # Limits hold only for the patches that they came from.
        stated = stated.model_copy(update={"patches": _PATCHES})
    samples, warnings = take_samples(read_frames, stated, bits, rules, has_one_part)
    kept: list[str] = []
    limits = _learn_views(stated, samples, kept)
    outliers = [
        outlier
        for frame, sample in zip(limits.frames, samples, strict=True)
        for outlier in _outliers(frame, sample)
    ]
    images = sum(len(sample.images) for sample in samples)
    if kept and 2 * len(outliers) > images:
        raise _would_widen(f"refuse {len(outliers):,} of these {images:,} images", outliers[0])
    limits, coverage = _with_blind_spots(limits, samples)
    warnings += _cautions(limits, samples, len(outliers), bool(kept))
    return Teaching(limits, images, outliers, warnings, *coverage, kept)


def _each_table(limits: ImageLimits, change: Callable[[Any], Any]) -> ImageLimits:
    changed: ImageLimits = change(limits)
    return changed.model_copy(update={"views": [change(view) for view in limits.views]})


def _without_limits(table: F) -> F:
    regions = [region.with_ranges({}) for region in table.regions]
    cleared = dict.fromkeys((*SIZE_KEYS, "presence", "patches"))
    return table.with_ranges({}).model_copy(update=cleared | {"sizes": [], "regions": regions})


def _would_widen(finding: str, example: Outlier | None = None) -> InputError:
    such_as = f" The first is {example.name}: {example.reason}." if example else ""
    return InputError(
        f"the limits that the recipe has {finding}, and teaching does not widen them.{such_as} If "
        "the camera, the lamp or the part was changed on purpose, teach with `force=True`"
    )


def _learn_views(stated: ImageLimits, samples: list[ViewSample], kept: list[str]) -> ImageLimits:
    if not stated.views:
        limits = _learn_frame(stated, stated, samples[0], kept)
    else:
        views = [
            _learn_frame(view, whole, sample, kept)
            for view, whole, sample in zip(stated.views, stated.frames, samples, strict=True)
        ]
        shared = _learn_regions(stated, samples, kept)
        # Each view now has its own of all that they shared.
        limits = _without_limits(stated).model_copy(
            update={"views": views, "regions": shared.regions, "patches": stated.patches}
        )
    largest = max(np.prod(image.size_wh) for sample in samples for image in sample.images)
    if limits.patches == _PATCHES and largest < _PATCHES * _PIXELS_PER_PATCH:
        return limits.model_copy(update={"patches": None})  # It would change nothing.
    return limits


def _learn_frame(table: F, earlier: FrameLimits, sample: ViewSample, kept: list[str]) -> F:
    """Fill in a view's table. `earlier` is all that applied to the view, shared keys included."""
    if len(sample.images) < MIN_IMAGES:
        which = f" of {table.label}" if table.label else ""
        raise InputError(
            f"there are {len(sample.images)} image(s){which}, and limits are learnt from at least "
            f"{MIN_IMAGES}. Give {_ADVISED_IMAGES} or more if you can"
        )
    lead = f"{table.label}: " if table.label else ""
    sizes = {key: value for key in SIZE_KEYS if (value := getattr(earlier, key))}
    if not all(earlier.check_size(image.size_wh) for image in sample.images):
        kept.append(f"{lead}size")
    ranges = learn_ranges([image.measures[WHOLE_FRAME] for image in sample.images])
    presence = _presence(sample, FrameLimits().with_ranges(ranges))
    learnt = _learn_regions(table, [sample], kept).with_ranges(
        _no_wider(ranges, earlier, lead, kept)
    )
    changes = sizes or _learn_sizes([image.size_wh for image in sample.images])
    changes["bits"] = sample.bits or table.bits
    changes["presence"] = _no_wider_presence(presence, earlier.presence, lead, kept)
    return learnt.model_copy(update=changes)


def _learn_regions(table: F, samples: Sequence[ViewSample], kept: list[str]) -> F:
    regions = []
    for region in table.regions:
        measures = [image.measures[region.name] for sample in samples for image in sample.images]
        ranges = _no_wider(learn_ranges(measures), region, f"{region.name}.", kept)
        regions.append(region.with_ranges(ranges))
    return table.model_copy(update={"regions": regions})


def _learn_sizes(sizes_wh: list[tuple[int, int]]) -> dict[str, Any]:
    """A size that only one image has is taken for a cut frame, unless there are many such."""
    counts = Counter(sizes_wh)
    usual = sorted(size for size, count in counts.items() if count > 1)
    if len(usual) > _MOST_SIZES or len(counts) - len(usual) > max(1, 0.01 * len(sizes_wh)):
        least = np.min(sizes_wh, axis=0) * (1 - _SIZE_MARGIN)
        most = np.max(sizes_wh, axis=0) * (1 + _SIZE_MARGIN)
        return {"min_size": tuple(map(int, least)), "max_size": tuple(map(int, most))}
    return {"size": usual[0]} if len(usual) == 1 else {"sizes": usual}


def _presence(sample: ViewSample, quality: FrameLimits) -> PresenceLimits | None:
    """Learn from the images that are of ordinary `quality`."""
    thumbnails = [
        thumbnail
        for number, thumbnail in sample.thumbnails
        if quality.compare(sample.images[number].measures)
    ]
    if sample.presence is None or len(thumbnails) < MIN_IMAGES:
        return None
    is_cut_off = (quality.ranges["brightness"].usual or 0) >= _CUT_OFF_BRIGHTNESS
    learnt = learn_presence(
        thumbnails, sample.presence, sample.cells_off_the_part, is_white_cut_off=is_cut_off
    )
    return learnt if learnt.ranges else None


def _no_wider(
    learnt: dict[str, Range], earlier: RangeTable, lead: str, kept: list[str]
) -> dict[str, Range]:
    """Each end is the tighter of the learnt one and the recipe's. Note those of the recipe."""
    ranges = earlier.ranges
    for name, allowed in learnt.items():
        ranges[name] = tighter = allowed.tightened_by(ranges.get(name))
        if tighter != allowed:
            kept.append(lead + name)
        if allowed.usual is not None and tighter.limit_passed_by(allowed.usual) is not None:
            raise _would_widen(f"refuse these images' usual {lead}{name} of {allowed.usual:g}%")
    return ranges


def _no_wider_presence(
    learnt: PresenceLimits | None, earlier: PresenceLimits | None, lead: str, kept: list[str]
) -> PresenceLimits | None:
    """Two maps cannot be compared, so the earlier one stays, unless the fixture is another."""
    if learnt is None or earlier is None or learnt.box != earlier.box:
        return learnt or earlier
    if earlier.cells in (None, learnt.cells):
        return learnt.with_ranges(_no_wider(learnt.ranges, earlier, lead, kept))
    kept.append(f"{lead}presence")
    of_view = {name: each for name, each in learnt.ranges.items() if name not in CELL_MEASURES}
    return earlier.with_ranges(_no_wider(of_view, earlier, lead, kept))


def _outliers(limits: FrameLimits, sample: ViewSample) -> Iterator[Outlier]:
    thumbnails = dict(sample.thumbnails)
    for number, image in enumerate(sample.images):
        check = limits.check_size(image.size_wh) and limits.compare(image.measures)
        if check and limits.presence and number in thumbnails:
            check = limits.presence.compare(limits.presence.measure(thumbnails[number]))
        if not check or image.not_located:
            yield Outlier(image.name, check.message or f"it was not located: {image.not_located}")


def _with_blind_spots(
    limits: ImageLimits, samples: Sequence[ViewSample]
) -> tuple[ImageLimits, Coverage]:
    """Try faults on each view, and write what they showed into its table."""
    whole = Coverage([], [])
    by_view = []
    for frame, sample in zip(limits.frames, samples, strict=True):
        coverage = try_faults(frame, list(sample.examples))
        by_view.append({"blind_to": coverage.blind_to})
        place = f" in {frame.label}" if frame.label else ""
        whole.refused.extend(fault + place for fault in coverage.refused)
        whole.blind_to.extend(fault + place for fault in coverage.blind_to)
    if not limits.views:
        return limits.model_copy(update=by_view[0]), whole
    views = [view.model_copy(update=new) for view, new in zip(limits.views, by_view, strict=True)]
    return limits.model_copy(update={"views": views, "blind_to": []}), whole


def _cautions(
    limits: ImageLimits, samples: Sequence[ViewSample], outliers: int, has_kept: bool
) -> Iterator[str]:
    counts = [len(sample.images) for sample in samples]
    if min(counts) < _ADVISED_IMAGES:
        yield (
            f"Limits from {min(counts)} images may refuse ordinary ones. Teach with "
            f"{_ADVISED_IMAGES} or more, from several hours and batches."
        )
    if outliers > _MANY_OUTLIERS * sum(counts):
        cure = "as from a second camera, give them a table under [[image.views]] and teach again"
        yield (
            f"{outliers:,} of {sum(counts):,} images are unlike the rest. If they are ordinary, "
            + ("teach with `force=True`, which may widen the limits." if has_kept else f"{cure}.")
        )
    loose = []
    for label, allowed in limits.labelled_ranges():
        if allowed.min is None or allowed.usual is None or label.endswith(("saturation", "border")):
            continue
        if label.endswith("contrast") and allowed.usual < _BLANK_CONTRAST:
            yield (
                f"The images show almost nothing ({label} is under {_BLANK_CONTRAST}%), so the "
                "limits accept a blank image. Check the lamp and the lens, and teach again."
            )
        if allowed.min <= allowed.usual / 2:
            loose.append(label)
    if loose:
        yield (
            f"These can fall to half their usual value and not be refused: {', '.join(loose)}. "
            "The images vary that much, or have no edges. Add a table under [[image.regions]] "
            "for a place that looks the same in all of them, and teach again."
        )

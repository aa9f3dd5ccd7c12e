"""The tables of a recipe file, key by key. `docs/keys.md` is made from their docstrings."""

import re
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

from pydantic import Field, model_validator

from boxwright.errors import InputError, did_you_mean
from boxwright.locating.table import FixtureTable
from boxwright.metrology.calibration import Calibration
from boxwright.models.settings import DetectorSettings
from boxwright.quality.limits import ImageLimits
from boxwright.recipes.challenge_table import ChallengesTable
from boxwright.recipes.check_kinds import CountCheck
from boxwright.recipes.checklist import Checks, check_together
from boxwright.recipes.regions import Outline, Views
from boxwright.sources.frame import ViewName, check_pattern, names_view
from boxwright.storage.tables import (
    ONE_OR_MANY,
    Amount,
    Box,
    Count,
    Flag,
    Line,
    Point,
    PositiveCount,
    SettingError,
    Share,
    Table,
    Text,
    between,
    one_of,
    with_cure,
)

VERSION = 1

# The guards that a recipe's `unguarded` line can waive.
Guard: TypeAlias = Literal["image", "model", "repeats", "shrink"]
GUARDS: tuple[Guard, ...] = get_args(Guard)

_HASH_CURE = "Write the SHA-256 of the file: 64 digits and small letters, in quotes"

# Just over 1 is how a threshold says that no score rejects.
Threshold: TypeAlias = Annotated[float, between(0, 1.001)]

_SIZE_KEYS = (
    ("min_length_px", "min_length_mm"),
    ("min_width_px", "min_width_mm"),
    ("min_area_px", "min_area_mm2"),
)
_CHOICE = ("pattern", "position")
_COUNT_KEYS = ("allowed", "required", "ignore")
# It can be written on a command line, before an equals sign.
VIEW_NAME = re.compile(r"\w[\w .-]{0,63}")


class ClassTable(Table):
    """`[classes.NAME]`: when a detection of one class counts, and how many may or must.

    Attributes:
        threshold: this class's own threshold.
        id: the class id. It is used only for detections that have no class names.
        allowed: how many may be on a good part. By default none, or any number if the class is
            required or ignored. If a count check counts the class, this is for those outside its
            places.
        required: how many must be on a good part at least, such as 4 screws.
        ignore: any number may be on a good part.
        min_length_px: a shorter detection does not count. Length is the longer side of the box, or
            of the smallest rectangle around a mask or an oriented box.
        min_length_mm: the same in millimetres.
        min_width_px: a narrower detection does not count. Width is the shorter side.
        min_width_mm: the same in millimetres.
        min_area_px: a detection whose mask or box has a smaller area does not count. If several
            least sizes are given, a detection must reach them all.
        min_area_mm2: the same in square millimetres.
    """

    threshold: Threshold | None = None
    id: Count | None = None
    allowed: Count | None = None
    required: Count = 0
    ignore: Flag = False
    min_length_px: Amount | None = None
    min_length_mm: Amount | None = None
    min_width_px: Amount | None = None
    min_width_mm: Amount | None = None
    min_area_px: Amount | None = None
    min_area_mm2: Amount | None = None

    @property
    def states_counts(self) -> bool:
        """Whether it says how many may or must be there."""
        return not self.model_fields_set.isdisjoint(_COUNT_KEYS)

    def over(self, other: "ClassTable") -> "ClassTable":
        """Give this table, with the other's keys wherever it is silent on the matter."""
        own = self.model_dump(exclude_unset=True)
        matters = [keys for keys in (*_SIZE_KEYS, _COUNT_KEYS) if own.keys() & keys]
        replaced = {key for keys in matters for key in keys}
        return ClassTable.checked(**other.model_dump(exclude_unset=True, exclude=replaced) | own)

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        if self.allowed is not None and self.allowed < self.required:
            cure = f"Write a whole number from {self.required}, since so many are required"
            raise SettingError(f"is {self.allowed}", cure, "allowed")
        return self


_Scale: TypeAlias = Annotated[float, between(1e-9)]


class Region(Outline):
    """`[[regions]]`: an outline that is inspected or ignored, for some classes and views.

    Regions end at pixel 1,000,000. A detection past that makes its part an ERROR.

    Attributes:
        mode: with `"inspect"`, nothing outside such regions counts. With `"ignore"`, nothing inside
            this region counts.
        classes: the classes that it applies to. By default all.
        views: the images of a part that it applies to, by default all. A number is a position from
            0. Text is a regular expression that is looked for in the name of the file or camera, so
            `'top'` also fits `top2`. If the part lacks such an image, a region to inspect makes it
            an ERROR, and a region to ignore gives a warning.
        name: a note for the reader.
    """

    mode: Annotated[Literal["inspect", "ignore"], one_of("inspect", "ignore")]
    classes: Annotated[list[Text], ONE_OR_MANY] = Field(default_factory=list)
    views: Views = Field(default_factory=list)
    name: object = None


class Parts(Table):
    """`[parts]`: a part is an image, a clip, the images that share a pattern, or a track.

    Attributes:
        by: whether each `"image"` or each `"clip"` is one part.
        pattern: a regular expression. Images of one clip are one part if its first group finds the
            same text in their names.
        images: how many images a part has. A part with another number is an ERROR. Grouping files
            by `pattern` or by clip needs this key or `min_images`.
        min_images: in place of `images`, if the number varies. A part with fewer is an ERROR.
        views_overlap: `true` if a part's images show the same things, so that one image must show
            all that is `required`. With `false` they are summed. Without the key, a count that is
            reached only by summing is an ERROR.
        track_class: the class of the part itself. Each track of it in a video is one part. The keys
            above cannot be used with it, and the keys below need it.
        min_frames: a track with fewer frames is an ERROR, and a `required` count must be reached in
            this many. If you write the key, a defect too counts only once it is seen in this many
            frames, or in half of its part's frames.
        patience: for how many frames a part may go unseen before its track ends.
        belt: the belt's motion as `[dx, dy]`, in pixels per frame.
    """

    by: Annotated[Literal["image", "clip"], one_of("image", "clip")] = "image"
    pattern: Line | None = None
    images: PositiveCount | None = None
    min_images: PositiveCount | None = None
    views_overlap: Flag | None = None
    track_class: Text | None = None
    min_frames: PositiveCount = 3
    patience: Count = 4
    belt: Point | None = None

    @model_validator(mode="after")
    def _check_one_count(self) -> Self:
        if self.images and self.min_images:
            raise SettingError("cannot be used with images", "Remove one of the two", "min_images")
        return self


class ModelTable(DetectorSettings):
    """`[model]`: how the model is run, and the hash of the one that the recipe was tuned for.

    Attributes:
        sha256: the hash of the model that the thresholds are for. Any other model is refused.
            `tune` and `teach` write it.
        names: the class names in the order of their ids, if the model's file has none or other
            ones.
    """

    sha256: Text | None = None
    names: Annotated[list[Text], ONE_OR_MANY] | None = None

    @property
    def sampling(self) -> str:
        """The settings that decide how far a frame is shrunk, in words."""
        size = "{}x{}".format(*self.size) if self.size else "of the model"
        return f"size {size}, " + ("tiles {}x{}".format(*self.tile) if self.tile else "no tiles")


class KeptDetection(Table):
    """A detection that counted in a reference image. A mask is kept as its smallest rectangle.

    Attributes:
        name: its class.
        score: its confidence.
        box: `[x1, y1, x2, y2]`.
        corners: four `[x, y]`, for an oriented box or a mask.
    """

    name: Text
    score: Share
    box: Box
    corners: Annotated[list[Point], Field(min_length=4, max_length=4)] | None = None


class ReferenceImage(Table):
    """`[[reference_parts.images]]`: one image of a reference part.

    Attributes:
        file: its path from the recipe's folder.
        sha256: the hash of that file. The recipe is refused if the file is missing or changed.
        found: what the detector found. It stands in for the detector where there is none to run, as
            with saved detections.
    """

    file: Line
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$"), with_cure(_HASH_CURE)]
    found: list[KeptDetection] | None = None


class ReferencePart(Table):
    """`[[reference_parts]]`: a part whose verdict is known.

    Attributes:
        verdict: `"FAIL"` or `"PASS"`.
        found_with: the input size and tiles with which its images' `found` were made.
        images: its images, in order.
    """

    verdict: Annotated[Literal["PASS", "FAIL"], one_of("PASS", "FAIL")]
    found_with: Text | None = None
    images: Annotated[list[ReferenceImage], ONE_OR_MANY, Field(min_length=1)]

    @property
    def is_bad(self) -> bool:
        """Whether it must FAIL."""
        return self.verdict == "FAIL"


class _ViewKeys(Table):
    """The keys that the top of a recipe has for all views, and that each may have for itself.

    Attributes:
        threshold: a detection counts from this score. It is needed unless every class has its own.
        mm_per_pixel: the camera's scale, which lets sizes be given and recorded in millimetres.
            With several cameras, each view has its own.
        calibration: the camera's perspective and lens, in place of `mm_per_pixel`. `calibrate`
            writes it.
        classes: the rules for each class. List every class of the model, or none.
        regions: where defects count, and where they do not.
        checks: what is counted, measured or read on every part.
        model: how the model is run, and which model it must be.
        fixture: finds the part in each image, so that regions and checks follow it.
    """

    threshold: Threshold | None = None
    mm_per_pixel: _Scale | None = None
    calibration: Calibration | None = None
    classes: dict[str, ClassTable] = Field(default_factory=dict)
    regions: Annotated[list[Region], ONE_OR_MANY] = Field(default_factory=list)
    checks: Checks = Field(default_factory=list)
    model: ModelTable = Field(default_factory=ModelTable)
    fixture: FixtureTable | None = None


class ViewTable(_ViewKeys):
    """`[views.NAME]`: which of a part's images these are, and what holds for them alone.

    Attributes:
        threshold: replaces the top's thresholds, those of its classes too.
        classes: replace the top's list, so name every class of this view's model. Each keeps the
            top's keys that it does not state. A class that states `allowed`, `required` or `ignore`
            here, or that only this view has, is counted apart from the other views.
        regions: are added to the top's.
        checks: are added to the top's.
        model: replaces the top's table, of which only `combine_gap` is kept.
        fixture: replaces the top's table.
        pattern: a regular expression that is looked for in the name of the file or camera. By
            default NAME is looked for, as a whole word. `'.'` fits every image.
        position: in place of a pattern, the image's position in its part, from 0.
    """

    pattern: Line | None = None
    position: Count | None = None

    @property
    def goes_by_name(self) -> bool:
        """Whether its own name tells its images."""
        return self.position is None and not self.pattern

    def chosen_by(self, name: str) -> ViewName:
        """Give its position or its pattern. By default its name is looked for, as a whole word."""
        if self.position is not None:
            return self.position
        return self.pattern or rf"(?i)(\b|_){re.escape(name)}(\b|_)"

    @model_validator(mode="after")
    def _check_choice(self) -> Self:
        if self.pattern is not None and self.position is not None:
            raise SettingError("cannot be used with a pattern", "Keep one of the two", "position")
        check_pattern(self.pattern or "", "pattern")
        if any(region.views for region in self.regions):
            raise SettingError("are for this view already", "Remove their key views", "regions")
        return self


class RecipeTable(_ViewKeys):
    """The whole file.

    Attributes:
        unguarded: the guards that the recipe waives: any of `"image"`, `"model"`, `"repeats"` and
            `"shrink"`.
        views: the settings that differ from camera to camera.
        parts: which images make one part. By default each image is a part.
        image: the image limits. `teach` and `tune` write them.
        reference_parts: kept images of parts whose verdict is known. `teach` and `tune` write them.
        challenges: known bad parts that must fail before a station is ready.
    """

    unguarded: Annotated[list[Annotated[Guard, one_of(*GUARDS)]], ONE_OR_MANY] = Field(
        default_factory=list
    )
    views: dict[str, ViewTable] = Field(default_factory=dict)
    parts: Parts = Field(default_factory=Parts)
    image: ImageLimits | None = None
    reference_parts: Annotated[list[ReferencePart], ONE_OR_MANY] = Field(default_factory=list)
    challenges: ChallengesTable | None = None

    def view_of(self, position: int, name: str) -> str:
        """Name the view that an image is, or raise unless that is exactly one."""
        fitting = [
            key
            for key, view in self.views.items()
            if names_view(view.chosen_by(key), position, name)
        ]
        if len(fitting) > 1:  # "7_top_left.png" is of the view "top_left", and not of "top".
            by_name = [key for key in fitting if self.views[key].goes_by_name]
            within = {a for a in by_name for b in by_name if len(a) < len(b) and a in b}
            fitting = [key for key in fitting if key not in within]
        if len(fitting) != 1:
            fits = f"both {fitting[0]} and {fitting[1]}" if fitting else "none"
            raise InputError(
                f"the image {name!r} at position {position} fits {fits} of the recipe's views "
                f"({', '.join(self.views)}). Name it after one, or give each a pattern or position"
            )
        return fitting[0]

    def as_view(self, name: str | None) -> "RecipeTable":
        """Give the recipe as it is for one view: the top, with that view's table laid over it."""
        if name is None or name not in self.views:
            return self
        view = self.views[name]
        own: dict[str, Any] = {
            key: getattr(view, key) for key in view.model_fields_set if key not in _CHOICE
        }
        own |= {"regions": self.regions + view.regions, "checks": self.checks + view.checks}
        if view.model.combine_gap is None and "model" in own:  # It is a rule, for any model.
            own["model"] = view.model.model_copy(update={"combine_gap": self.model.combine_gap})
        # The top's threshold for a class is for another model or camera, and so are its ids.
        dropped = {"threshold"} if view.threshold is not None else set()
        dropped |= {"id"} if any(each.id is not None for each in view.classes.values()) else set()
        shared = {
            key: table.model_copy(update=dict.fromkeys(dropped))
            for key, table in self.classes.items()
        }
        own["classes"] = {
            key: table.over(shared[key]) if key in shared else table
            for key, table in view.classes.items()
        } or shared
        return self.model_copy(update=own | {"views": {}})

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_challenges()
        if not self.views:
            self._check_one_view()
            return self
        self._check_views()
        for name in self.views:
            try:
                self.as_view(name)._check_one_view()
            except SettingError as mistake:
                raise self._placed(mistake, name) from None
        return self

    def _check_challenges(self) -> None:
        """A reason that no part can fail for would keep the station from ever being ready."""
        for number, part in enumerate(self.challenges.parts if self.challenges else ()):
            place = "challenges", "parts", number
            if part.view is not None and part.view not in self.views:
                cure = did_you_mean(part.view, list(self.views))
                raise SettingError(f"is {part.view!r}, which is no view", cure, *place, "view")
            views = [self.as_view(name) for name in ([part.view] if part.view else self.views)]
            views = views or [self]
            reasons = [check.name for view in views for check in view.checks]
            counted = {c.class_name for v in views for c in v.checks if isinstance(c, CountCheck)}
            for name, table in (each for view in views for each in view.classes.items()):
                is_limited = table.allowed is not None or not (table.ignore or table.required)
                is_counted = name in counted
                reasons += [name] if is_limited or is_counted else []
                reasons += [f"{name} missing"] if table.required else []
            # Without [classes], only the model knows them.
            if all(view.classes for view in views) and part.reason not in reasons:
                cause = f"is {part.reason!r}, which no part can fail for"
                raise SettingError(cause, did_you_mean(part.reason, reasons), *place, "reason")

    def _check_one_view(self) -> None:
        self._check_thresholds()
        self._check_units()
        self._check_class_names()
        self._check_one_part_in_view()
        self._check_views_of_regions()

    def _placed(self, mistake: SettingError, view: str) -> SettingError:
        """Point to where a view's mistake is written: in its own table, or at the top."""
        key, *rest = mistake.place
        is_own = key in self.views[view].model_fields_set
        if key in ("regions", "checks") and rest and isinstance(rest[0], int):
            rest[0] -= len(getattr(self, str(key)))
            is_own = rest[0] >= 0
        if is_own:
            return SettingError(mistake.cause, mistake.cure, "views", view, key, *rest)
        return SettingError(f"{mistake.cause} for the view {view}", mistake.cure, *mistake.place)

    def _check_views(self) -> None:
        if self.parts.track_class:
            cure = "A tracked part is seen by one camera, so remove one of the two"
            raise SettingError("cannot be used with track_class", cure, "views")
        for key in ("mm_per_pixel", "calibration"):
            if getattr(self, key) is not None:
                cure = "A scale is one camera's, so give each view its own"
                raise SettingError("cannot be used with views", cure, key)
        images = self.parts.images
        if images and images < len(self.views):
            cause = f"is {images}, and there are {len(self.views)} views"
            raise SettingError(cause, "A part has an image of each view", "parts", "images")
        named_checks: set[str] = set()
        for name, view in self.views.items():
            if not VIEW_NAME.fullmatch(name):
                cure = "Use up to 64 letters, digits, spaces, dots and dashes"
                raise SettingError("is no name for a view", cure, "views", name)
            if images and (view.position or 0) >= images:
                cause = f"is {view.position}, and a part has {images} image(s)"
                raise SettingError(cause, "Count from 0", "views", name, "position")
            if twice := named_checks & {check.name for check in view.checks}:
                cause = f"has {twice.pop()!r}, as another view has"
                raise SettingError(cause, "Give each its own name", "views", name, "checks")
            named_checks |= {check.name for check in view.checks}
        for name in self.classes:
            if all(view.classes and name not in view.classes for view in self.views.values()):
                cure = f"Add [views.NAME.classes.{name}] to those that show it, or remove it"
                raise SettingError("is in no view's classes", cure, "classes", name)

    def _check_thresholds(self) -> None:
        if self.threshold is not None:
            return
        if not self.classes:
            raise SettingError("is missing", "Add a line such as threshold = 0.5", "threshold")
        for name, table in self.classes.items():
            if table.threshold is None:
                cure = "Give it one, or give one for all at the top"
                raise SettingError("has no threshold", cure, "classes", name)

    def _check_units(self) -> None:
        if self.calibration and self.mm_per_pixel:
            cure = "The calibration gives the scale, so remove the other"
            raise SettingError("cannot be used with mm_per_pixel", cure, "calibration")
        has_scale = bool(self.mm_per_pixel or self.calibration)
        check_together(self.checks, has_scale=has_scale)
        for name, table in self.classes.items():
            for in_pixels, in_millimetres in _SIZE_KEYS:
                if getattr(table, in_millimetres) is None:
                    continue
                if not has_scale or getattr(table, in_pixels) is not None:
                    cure = "Give mm_per_pixel, and each size in one unit"
                    raise SettingError("cannot be used", cure, "classes", name, in_millimetres)

    def _check_class_names(self) -> None:
        for number, region in enumerate(self.regions):
            for name in region.classes:
                self._check_is_class(name, "regions", number, "classes")
        for number, check in enumerate(self.checks):
            if isinstance(check, CountCheck) and self.classes:
                self._check_is_class(check.class_name, "checks", number, "class")
        if self.parts.track_class:
            self._check_is_class(self.parts.track_class, "parts", "track_class")

    def _check_one_part_in_view(self) -> None:
        if self.fixture is not None and self.parts.track_class:
            cure = "A fixture locates one part in each image, so remove one of the two"
            raise SettingError("cannot be used with track_class", cure, "fixture")
        if self.checks and self.parts.track_class:
            cure = "A tracked part moves through any place, so take one image of it on a trigger"
            raise SettingError("cannot be used with track_class", cure, "checks")

    def _check_views_of_regions(self) -> None:
        for number, region in enumerate(self.regions):
            place = "regions", number, "views"
            if region.views and self.parts.track_class:
                cure = "A tracked part is seen by one camera, so remove one of the two"
                raise SettingError("cannot be used with track_class", cure, *place)
            for view in region.views:
                if isinstance(view, int) and self.parts.images and view >= self.parts.images:
                    cause = f"has {view}, and a part has {self.parts.images} image(s)"
                    raise SettingError(cause, "Count the positions from 0", *place)

    def _check_is_class(self, name: str, *place: str | int) -> None:
        if name not in self.classes:
            cause = f"names {name!r}, which is not under [classes]"
            raise SettingError(cause, did_you_mean(name, list(self.classes)), *place)

"""A recipe's rules as they are applied, with every default filled in."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from boxwright.arrays import Array
from boxwright.errors import BoxwrightError, FileError, InputError, as_typed, did_you_mean
from boxwright.locating.table import FixtureTable
from boxwright.media.bayer import demosaic
from boxwright.media.images import decode_image, read_image_bytes
from boxwright.metrology.calibration import Calibration
from boxwright.models.settings import DetectorSettings
from boxwright.quality.limits import FrameLimits, ImageLimits
from boxwright.recipes.checklist import Checklist
from boxwright.recipes.job_file import RECIPE_MEMBER, JobFile, is_job_file, refuse_to_edit_job
from boxwright.recipes.regions import PlacedRegion
from boxwright.recipes.ruler import Ruler
from boxwright.recipes.tables import (
    GUARDS,
    VERSION,
    Guard,
    ModelTable,
    Parts,
    RecipeTable,
    ReferenceImage,
    ReferencePart,
)
from boxwright.sources.frame import ViewName
from boxwright.storage.files import StrPath
from boxwright.storage.tables import SettingError
from boxwright.storage.toml_file import TomlFile

if TYPE_CHECKING:
    from boxwright.locating.fixture import Fixture


@dataclass(frozen=True, eq=False)
class Reference:
    """The good part's image that `[fixture]` names. It is read once, so hash and fixture agree.

    Attributes:
        path: its file.
        content: the bytes of that file.
        sha256: their hash.
        fixture: finds the part in a frame.
        outline: the x, y corners of the part, or None if nothing says where it ends.
    """

    path: Path
    content: bytes = field(repr=False)
    sha256: str
    fixture: "Fixture"
    outline: Array | None

    @classmethod
    def read(
        cls,
        table: FixtureTable,
        recipe: TomlFile,
        bayer: str | None = None,
        path: Path | None = None,
        view: str | None = None,
        job: JobFile | None = None,
    ) -> Self:
        """Read the image, from the recipe's folder or from its job. It may be a raw frame."""
        # It loads SciPy, which a recipe without a fixture should not wait for.
        from boxwright.locating.fixture import Fixture
        from boxwright.locating.pattern import TooLooseError

        path = path or recipe.path.parent / table.reference
        try:
            content = read_image_bytes(path) if job is None else job.read_image(table.reference)
            pixels = decode_image(content, path)
            if bayer is not None and pixels.ndim == 2:
                pixels = demosaic(pixels, bayer)
            fixture = Fixture(
                pixels,
                region=table.region,
                max_angle=table.max_angle,
                max_shift=table.max_shift,
                min_score=table.min_score,
                tolerance=table.tolerance,
            )
        except BoxwrightError as error:
            cause = f"cannot be used: {str(error).rstrip('.')}"
            cure = "Name a good part's image, by its path from the recipe's folder"
            key = "reference"
            if isinstance(error, TooLooseError):
                cure, key = "Delete it, and let `boxwright teach` learn it", "tolerance"
            place = ("views", view, "fixture") if view else ("fixture",)
            raise recipe.error(SettingError(cause, cure, *place, key)) from None
        return cls(
            path, content, hashlib.sha256(content).hexdigest(), fixture, fixture.part_outline
        )


@dataclass(frozen=True)
class ClassRule:
    """When a detection of one class counts, and how many may or must be on a part.

    The least length, width and area are in `least_px` and `least_mm`, where 0 is no limit. An
    `allowed` of None allows any number.
    """

    threshold: float
    id: int | None = None
    least_px: tuple[float, float, float] = (0, 0, 0)
    least_mm: tuple[float, float, float] = (0, 0, 0)
    allowed: int | None = 0
    required: int = 0

    @property
    def is_defect(self) -> bool:
        """Whether the class is neither required nor ignored."""
        return not self.required and self.allowed is not None

    @property
    def has_least_size(self) -> bool:
        """Whether a detection can be too small to count."""
        return any(self.least_px) or any(self.least_mm)


@dataclass(frozen=True)
class Rules:
    """A whole recipe, or one of its views. It has a rule for every class of the model, or for none.

    Where there are `views`, each image is measured by its view's rules. The top's are then left
    with what concerns the whole part.

    Attributes:
        file: its file, as it was when it was read.
        table: its keys, as they are written.
        folder: where the paths of its reference parts start.
        reference: the image that its `[fixture]` names.
        archive: the folder in which its reference parts lie under their hashes, if it is archived.
        job: the packed job that it is from, which then holds its images and its models.
        view: the name of the view that these rules are for, if they are for one.
        own_counts: the classes whose counts that view states for itself.
        of_views: the fields that each view replaces.
    """

    file: TomlFile
    table: RecipeTable = field(repr=False)
    folder: Path
    threshold: float | None
    mm_per_pixel: float | None
    classes: dict[str, ClassRule]
    regions: tuple[PlacedRegion, ...]
    model: ModelTable
    parts: Parts
    image: ImageLimits | None
    reference: Reference | None = None
    unguarded: tuple[Guard, ...] = ()
    reference_parts: tuple[ReferencePart, ...] = ()
    archive: Path | None = None
    calibration: Calibration | None = None
    checks: Checklist = field(default_factory=Checklist)
    job: JobFile | None = field(default=None, repr=False)
    view: str | None = None
    own_counts: frozenset[str] = frozenset()
    of_views: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)

    @classmethod
    def read(cls, path: StrPath, stand_ins: Mapping[int, Path] | None = None) -> Self:
        """Read and check a recipe or a job. `stand_ins` replace the files of its `references`."""
        if is_job_file(path):
            return cls.of_job(JobFile.read(path))
        return cls.parse(TomlFile.read(path), stand_ins)

    @classmethod
    def of_job(cls, job: JobFile) -> Self:
        """Check a job's recipe."""
        return cls.parse(job.recipe, job=job)

    def with_text(self, text: str) -> Self:
        """Check another text for this recipe, whose images lie where this one's do."""
        file = TomlFile.draft(self.file.path, text)
        # A fixture is slow to learn, so one that has not changed is used again.
        is_same = _fixtures_in(file.parse(RecipeTable, VERSION)) == _fixtures_in(self.table)
        rules = self.parse(file, self.references if is_same else None, self.job)
        return replace(rules, archive=self.archive)

    @classmethod
    def parse(
        cls,
        file: TomlFile,
        stand_ins: Mapping[int, Path | Reference] | None = None,
        job: JobFile | None = None,
    ) -> Self:
        """Check a recipe's text, which need not be on the disk yet."""
        recipe = file.parse(RecipeTable, VERSION)
        top = _fields_of(recipe, file, job, (stand_ins or {}).get(0))
        of_views = {}
        for number, (name, view) in enumerate(recipe.views.items(), 1):
            stand_in = (stand_ins or {}).get(number if view.fixture else 0)
            stated = frozenset(key for key, table in view.classes.items() if table.states_counts)
            own = _fields_of(
                recipe.as_view(name), file, job, stand_in, name if view.fixture else None
            )
            of_views[name] = own | {"view": name, "own_counts": stated, "of_views": {}}
        return cls(
            file=file,
            table=recipe,
            folder=file.path.resolve().parent,
            parts=recipe.parts,
            image=recipe.image,
            unguarded=tuple(guard for guard in GUARDS if guard in recipe.unguarded),
            reference_parts=tuple(recipe.reference_parts),
            job=job,
            of_views=of_views,
            **top,
        )

    @cached_property
    def views(self) -> dict[str, Self]:
        """The rules of each of its `[views]`, by name."""
        return {name: replace(self, **own) for name, own in self.of_views.items()}

    @property
    def each_view(self) -> dict[str | None, Self]:
        """The same as `views`. A recipe without any is its own only view, which has no name."""
        return {own.view: own for own in self.views.values() or [self]}

    def with_each_view(self, change: Callable[["Rules"], "Rules"]) -> "Rules":
        """Make one change, such as leaving some checks out, to the top and to each view."""
        changed = {name: vars(change(view)) for name, view in self.views.items()}
        of_views = {
            name: {key: changed[name][key] for key in own} for name, own in self.of_views.items()
        }
        return replace(change(self), of_views=of_views)

    def for_view(self, position: int, name: str) -> Self:
        """Return the rules for one of a part's images, or raise unless it is of one view."""
        return self.views[self.table.view_of(position, name)] if self.of_views else self

    def rules_of_image(self, position: int, name: str) -> Self:
        """Do the same, but give the top's rules for an image of no view, which cannot pass."""
        try:
            return self.for_view(position, name)
        except InputError:
            return self

    def named_view(self, name: str | None) -> Self:
        """Return the rules of the view that a caller names, as is needed if there are views."""
        if name is None and self.views:
            raise InputError(f"{self.file.path} has views. Give `view`: {' or '.join(self.views)}")
        if name is not None and name not in self.views:
            hint = did_you_mean(str(name), list(self.views))
            raise InputError(f"{self.file.path} has no table [views.{name}]. {hint}")
        return self if name is None else self.views[name]

    @property
    def references(self) -> dict[int, Reference]:
        """The images of its fixtures: the top's under 0, and the first view's own under 1."""
        own = [
            self.views[name].reference if self.table.views[name].fixture else None
            for name in self.views
        ]
        return {number: each for number, each in enumerate([self.reference, *own]) if each}

    @property
    def frames(self) -> list[FrameLimits]:
        """The limits on its frames. A view has those that are plainly for it, or else all."""
        if self.image is None:
            return []
        if self.view is None or not self.image.views:
            return self.image.frames
        chosen_by = self.table.views[self.view].chosen_by(self.view)
        position = chosen_by if isinstance(chosen_by, int) else -1
        pairs = zip(self.image.views, self.image.frames, strict=True)
        own = [frame for table, frame in pairs if table.name == self.view]
        own += filter(None, [self.image.frame_for(position, self.view)])
        return own[:1] or self.image.frames

    @property
    def ruler(self) -> Ruler:
        """The way to millimetres. It is false if there is neither a scale nor a calibration."""
        return Ruler(self.mm_per_pixel, self.calibration)

    def path_of(self, image: ReferenceImage) -> Path:
        """Say where an image of a loose recipe's reference part lies. A job's have no path."""
        if self.archive is None:
            refuse_to_edit_job(self.file.path)
            return self.folder / image.file
        return self.archive / archived_name(image)

    def read_all_images(self) -> dict[str, bytes]:
        """Read the files of its reference parts and fixtures, by the paths that it has for them."""
        contents = {
            image.file: self.read_image(image)
            for part in self.reference_parts
            for image in part.images
        }
        for own in (self, *self.views.values()):
            fixture = self.table.as_view(own.view).fixture
            if fixture and own.reference:
                contents[fixture.reference] = own.reference.content
        return contents

    def read_image(self, image: ReferenceImage) -> bytes:
        """Give the file of a reference part's image. Raise unless it is the one that was kept."""
        try:
            if self.job is not None:
                content = self.job.read_image(image.file)
            else:
                content = read_image_bytes(self.path_of(image))
        except (BoxwrightError, OSError):
            state = "cannot be read"
        else:
            if hashlib.sha256(content).hexdigest() == image.sha256:
                return content
            state = "has been changed"
        cause = f"has the reference image {image.file}, which {state}"
        cure = f"Copy the recipe together with that folder, {or_new_parts(self.file.path)}"
        raise FileError(self.file.path, cause, cure)

    @property
    def sha256(self) -> str:
        """The recipe's identity: the hash of its file, or of that and its references together."""
        return recipe_hash(self.file.sha256, [each.sha256 for each in self.references.values()])

    @property
    def lowest_threshold(self) -> float:
        """The confidence that a model must be run at, or under, for this recipe."""
        if self.views:
            return min(view.lowest_threshold for view in self.views.values())
        rules = self.classes.values() or [self.rule_for("")]
        return min(1.0, *(rule.threshold for rule in rules))

    @property
    def sampling(self) -> str:
        """The settings that decide how far each view's frames are shrunk, in words."""
        return "; ".join(dict.fromkeys(own.model.sampling for own in self.each_view.values()))

    @property
    def needs_every_class(self) -> bool:
        """Whether a box's best class could fail to count, and so hide another that would."""
        rules = self.classes.values()
        has_harmless_class = any(not rule.is_defect or rule.allowed for rule in rules)
        sizes_differ = len({(rule.least_px, rule.least_mm) for rule in rules}) > 1
        regions_differ = bool(self.checks.counts) or any(each.classes for each in self.regions)
        if self.parts.track_class or has_harmless_class or sizes_differ or regions_differ:
            return True
        if self.model.every_class is not None:
            return self.model.every_class
        return len({rule.threshold for rule in rules}) > 1

    @property
    def views_of_regions(self) -> list[ViewName]:
        """The positions and patterns that regions are limited to."""
        return list(dict.fromkeys(view for region in self.regions for view in region.views))

    @property
    def states_frame_size(self) -> bool:
        """Whether a frame of another size than the usual one is refused."""
        return self.image is not None and all(frame.size for frame in self.image.frames)

    @property
    def has_only_thresholds(self) -> bool:
        """Whether scores alone decide, with no rule on sizes, places or counts."""
        if self.regions or self.checks or self.parts.track_class:
            return False
        return all(rule == ClassRule(rule.threshold, rule.id) for rule in self.classes.values())

    @property
    def detector_settings(self) -> DetectorSettings:
        """How a model is run for this recipe. Developing and combining are stages of their own."""
        changes = {"every_class": self.needs_every_class, "combine_gap": None, "bayer": None}
        return DetectorSettings.checked(
            **self.model.model_dump(exclude={"sha256", "names"}) | changes
        )

    def check_classes(self, class_names: Sequence[str]) -> None:
        """Raise unless the recipe's classes are the model's."""
        for name in (*self.classes, *(check.class_name for check in self.checks.counts)):
            if class_names and name not in class_names:
                hint = did_you_mean(name, list(class_names))
                raise InputError(f"the model lacks the recipe's class {name!r}. {hint}")
        for name in class_names:
            if name:
                self.rule_for(name)
        reasons = [*class_names, *(check.name for check in self.checks)]
        for part in self.table.challenges.parts if self.table.challenges else ():
            is_mine = part.view == self.view and class_names and not self.classes
            if is_mine and part.reason not in reasons:
                raise InputError(
                    f"the challenge part {part.name!r} must fail for {part.reason!r}, which is no "
                    f"class of the model and no check. {did_you_mean(part.reason, reasons)}"
                )

    def rule_for(self, name: str) -> ClassRule:
        """Return one class's rule, or raise if the recipe overlooks the class."""
        if name in self.classes:
            return self.classes[name]
        if self.classes or self.threshold is None:
            hint = did_you_mean(name, list(self.classes))
            has_own = self.view is not None and self.table.views[self.view].classes
            table = f"views.{self.view}.classes" if has_own else "classes"
            raise InputError(f"the recipe has no table [{table}.{name}]. {hint}")
        return ClassRule(self.threshold)


def recipe_hash(file_sha256: str, references: Sequence[str]) -> str:
    """Return the hash that records know a recipe by, from those of its file and its references."""
    if not references:
        return file_sha256
    return hashlib.sha256("".join([file_sha256, *references]).encode()).hexdigest()


def archived_name(image: ReferenceImage) -> str:
    """Name a reference image by its content, so that all recipes of an archive can share it."""
    return image.sha256 + PurePosixPath(image.file).suffix.lower()


def _fixtures_in(recipe: RecipeTable) -> list[object]:
    """List all that the fixtures of the top and of each view are made from."""
    tables = (recipe.as_view(name) for name in (None, *recipe.views))
    return [(table.fixture, table.model.bayer) for table in tables]


def _fields_of(
    recipe: RecipeTable,
    file: TomlFile,
    job: JobFile | None,
    stand_in: Path | Reference | None,
    fixture_of: str | None = None,
) -> dict[str, Any]:
    """Give those fields of `Rules` in which views can differ."""
    reference = None
    if isinstance(stand_in, Reference):
        reference = stand_in
    elif recipe.fixture is not None:
        reference = Reference.read(
            recipe.fixture, file, recipe.model.bayer, stand_in, fixture_of, job
        )
    regions = tuple(
        PlacedRegion(each.mode, np.array(each.points), tuple(each.classes), tuple(each.views))
        for each in recipe.regions
    )
    checks = Checklist(tuple(recipe.checks))
    if not (recipe.views or any(each.views for each in regions)) and (
        hidden := checks.hidden_place(regions)
    ):
        raise FileError(file.path, f"cannot be used: {hidden}", "Move the place or the region")
    of_part = Checklist(
        tuple(c for table in (recipe, *recipe.views.values()) for c in table.checks)
    )
    return {
        "threshold": recipe.threshold,
        "mm_per_pixel": recipe.mm_per_pixel,
        "calibration": recipe.calibration,
        "classes": {name: _class_rule(recipe, name, of_part) for name in recipe.classes},
        "regions": regions,
        "checks": checks,
        "model": recipe.model,
        "reference": reference,
    }


def _class_rule(recipe: RecipeTable, name: str, checks: Checklist) -> ClassRule:
    table = recipe.classes[name]
    threshold = recipe.threshold if table.threshold is None else table.threshold
    if threshold is None:  # Then each view has one, and the top's rule only counts.
        threshold = 0
    allowed = table.allowed
    if name == recipe.parts.track_class:  # The part itself is no defect.
        allowed = None
    elif allowed is None and not (table.required or table.ignore):
        allowed = 0
    elif allowed is None and not table.ignore and name in {c.class_name for c in checks.counts}:
        allowed = table.required  # To require some is not to allow a loose one.
    least_px = (table.min_length_px or 0, table.min_width_px or 0, table.min_area_px or 0)
    least_mm = (table.min_length_mm or 0, table.min_width_mm or 0, table.min_area_mm2 or 0)
    return ClassRule(threshold, table.id, least_px, least_mm, allowed, table.required)


def command_to_teach(recipe: StrPath) -> str:
    """Spell the command that gives a recipe its guards. A job has to be unpacked for it."""
    if is_job_file(recipe):
        unpack = f"`boxwright unpack {as_typed(recipe)} -o FOLDER`"
        return f"{unpack} and {command_to_teach(f'FOLDER/{RECIPE_MEMBER}')}"
    return f"`boxwright teach IMAGES --recipe {as_typed(recipe)} --model MODEL`"


def or_new_parts(recipe: StrPath) -> str:
    """End a cure with the way to other reference parts."""
    return f"or choose new reference parts with {command_to_teach(recipe)}"

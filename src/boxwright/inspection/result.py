"""`PartResult`: the verdict on one part with its evidence, and the one schema of a record.

The fields of these classes are the keys of `verdicts.jsonl`. pydantic reads and writes them, and
describes them to HTTP clients, so a new key is one new field. Give it a default, which is what the
records of earlier releases then have.
"""

import hashlib
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import (
    AfterValidator,
    AwareDatetime,
    ConfigDict,
    Field,
    PlainSerializer,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
    with_config,
)

from boxwright.arrays import Array
from boxwright.errors import InputError
from boxwright.frozen_mapping import FrozenMapping
from boxwright.locating.pose import Pose

VERSION = 1
VERDICTS = ("PASS", "FAIL", "ERROR")
# The tag of an ERROR that takes back a PASS. It holds the id of that record.
WITHDRAWS = "withdraws"

VerdictWord: TypeAlias = Literal["PASS", "FAIL", "ERROR"]
TagValue: TypeAlias = str | int | float | bool | None


def time_text(moment: datetime) -> str:
    """Write a time as records have it: ISO 8601 to the millisecond, with the UTC offset."""
    return moment.isoformat(timespec="milliseconds")


Time: TypeAlias = Annotated[
    AwareDatetime,
    PlainSerializer(time_text),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
_ClassName: TypeAlias = Annotated[str, Field(alias="class")]
_Numbers: TypeAlias = Annotated[
    Mapping[str, float], AfterValidator(FrozenMapping), PlainSerializer(dict, dict[str, float])
]
_Tags: TypeAlias = Annotated[
    Mapping[str, TagValue],
    AfterValidator(FrozenMapping),
    PlainSerializer(dict, dict[str, TagValue]),
]
_Pose: TypeAlias = Annotated[Pose, PlainSerializer(Pose.as_json)]
_LEFT_OUT_IF_NONE = Field(exclude_if=lambda value: value is None)


@dataclass(frozen=True)
class BrokenRule:
    """A class of which more were found than are allowed, or fewer than are required.

    Attributes:
        class_name: the class whose rule was broken.
        rule: "allowed" if too many were found, and "required" if too few.
        limit: the number that the recipe allows or requires.
        found: the number that counted.
        view_name: the view, if that view was counted by itself.

    Examples:
        >>> with bw.Inspector("recipe.toml", "plates.onnx", output="line1") as inspector:
        ...     result = inspector.inspect("bad.jpg")
        >>> print(result.rules[0])
        pit: 1 found, 0 allowed
    """

    class_name: _ClassName
    rule: Literal["allowed", "required"]
    limit: int
    found: int
    view_name: Annotated[str | None, _LEFT_OUT_IF_NONE] = None

    @property
    def label(self) -> str:
        """The rule's name in a Pareto chart, such as "scratch" or "screw missing"."""
        if self.rule == "required":
            return f"{self.class_name} missing"
        return self.class_name

    def __str__(self) -> str:
        where = f" in {self.view_name}" if self.view_name else ""
        return f"{self.class_name}{where}: {self.found} found, {self.limit} {self.rule}"


class BrokenRules(tuple[BrokenRule, ...]):
    """The rules that a part broke. They also equal the list that its record has of them."""

    def __eq__(self, other: object) -> bool:
        if isinstance(other, list):
            return _RULES.dump_python(self, mode="json", by_alias=True) == other
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


@dataclass(frozen=True)
class CheckResult:
    """What one of the recipe's checks measured in one image, and whether that is within its limits.

    Attributes:
        name: the check's name.
        value: a number or a code's text, or null if there was nothing to measure.
        unit: the value's unit, such as "mm". It is empty for a count and for a code.
        min: the least value that passes, or null.
        max: the greatest value that passes, or null.
        passed: whether the check passed. A check without a value never passes.
        view: the position of the check's image in `images`, from 0. A record leaves out 0.
        reason: why the check failed, in words. Only a failed check has it.
        outline: where the check failed, as points x, y in its image.
        view_name: the name of that image's view, if the recipe has `[views]`.

    Examples:
        >>> print(bw.CheckResult("hole B", 0, "", 1, 1, False, reason="0 screws, 1 wanted"))
        hole B: 0 screws, 1 wanted
    """

    name: str
    value: int | float | str | None
    unit: str
    min: int | float | None
    max: int | float | None
    passed: bool
    view: Annotated[int, Field(exclude_if=lambda view: view == 0)] = 0
    reason: Annotated[str | None, _LEFT_OUT_IF_NONE] = None
    outline: Annotated[tuple[tuple[float, ...], ...] | None, _LEFT_OUT_IF_NONE] = None
    view_name: Annotated[str | None, _LEFT_OUT_IF_NONE] = None

    @property
    def title(self) -> str:
        """The check's name, with that of its view."""
        return f"{self.name} in {self.view_name}" if self.view_name else self.name

    @property
    def is_count(self) -> bool:
        """Whether the value is a number of detections. Every other number is a float."""
        return isinstance(self.value, int)

    @property
    def value_text(self) -> str:
        """The value with its unit. A text is quoted if it could be mistaken or break a line."""
        if isinstance(self.value, str):
            return self.value if re.fullmatch(r"[\w./-]+", self.value) else repr(self.value)
        return "" if self.value is None else f"{self.value:.10g} {self.unit}".rstrip()

    def __str__(self) -> str:
        return f"{self.title}: {self.reason or self.value_text}"


@dataclass(frozen=True)
class Defect:
    """A detection that counted. It has sizes in millimetres if the recipe has a scale.

    Attributes:
        image: the `file` of the image that shows the defect.
        class_name: the defect's class.
        confidence: the model's score.
        xyxy: the left, top, right and bottom of its box, in pixels.
        length_px: its length in pixels.
        width_px: its width in pixels.
        area_px: its area in square pixels.
        length_mm: its length in millimetres, if the recipe has a scale.
        width_mm: its width in millimetres, if the recipe has a scale.
        area_mm2: its area in square millimetres, if the recipe has a scale.
        corners: four points x, y, if the model gave an oriented box.

    Examples:
        >>> with bw.Inspector("recipe.toml", "plates.onnx", output="line1") as inspector:
        ...     result = inspector.inspect("bad.jpg")
        >>> result.defects[0].class_name
        'pit'
    """

    image: str
    class_name: _ClassName
    confidence: float
    xyxy: tuple[float, ...]
    length_px: float
    width_px: float
    area_px: float
    length_mm: Annotated[float | None, _LEFT_OUT_IF_NONE] = None
    width_mm: Annotated[float | None, _LEFT_OUT_IF_NONE] = None
    area_mm2: Annotated[float | None, _LEFT_OUT_IF_NONE] = None
    corners: Annotated[tuple[tuple[float, ...], ...] | None, _LEFT_OUT_IF_NONE] = None


class Defects(tuple[Defect, ...]):
    """The detections that counted."""

    @property
    def data(self) -> dict[str, Array]:
        """Their `class_name`, and their `length`, `width` and `area` in pixels, as columns."""
        return {
            "class_name": np.array([defect.class_name for defect in self], str),
            "length": np.array([defect.length_px for defect in self]),
            "width": np.array([defect.width_px for defect in self]),
            "area": np.array([defect.area_px for defect in self]),
        }


@dataclass(frozen=True)
class ImageRecord:
    """One image of a part.

    Attributes:
        file: the image's name in its source.
        sha256: the SHA-256 of its file. Without a file, it is that of the pixels, row by row.
        picture: the path of its picture in the output folder, or null. The file may be gone.
        measures: its brightness, sharpness and so on, if the recipe has `[image]`.
        pose: where the part lay, if the recipe has `[fixture]` and the part was located. A record
            adds the 2x3 `matrix` that takes x, y, 1 from the reference to this image.
        original: the path of its original in the output folder, if one was kept. The file may
            be gone.
        original_sha256: the SHA-256 of the original's pixels, if the image's file had been
            overwritten before it could be kept.
        view_name: the name of its view, if the recipe has `[views]`.
        model: the name of the model that judged this view, if the recipe has `[views]`.
        model_sha256: the hash of that model.
        camera: the name of the station's camera that took the image, if a camera did.
    """

    file: str
    sha256: str | None
    picture: str | None = None
    measures: Annotated[_Numbers | None, _LEFT_OUT_IF_NONE] = None
    pose: Annotated[_Pose | None, _LEFT_OUT_IF_NONE] = None
    original: Annotated[str | None, _LEFT_OUT_IF_NONE] = None
    original_sha256: Annotated[str | None, _LEFT_OUT_IF_NONE] = None
    view_name: Annotated[str | None, _LEFT_OUT_IF_NONE] = None
    model: Annotated[str | None, _LEFT_OUT_IF_NONE] = None
    model_sha256: Annotated[str | None, _LEFT_OUT_IF_NONE] = None
    camera: Annotated[str | None, _LEFT_OUT_IF_NONE] = None


@dataclass(frozen=True)
class ChainLink:
    """A record's place in the chain.

    Attributes:
        number: the record's number, from 1.
        previous: the `sha256` of the record before, or null for the first record.
        sha256: the SHA-256 of all the bytes of the record's line before this value.
    """

    number: int
    previous: str | None
    sha256: str


@with_config(ConfigDict(json_schema_serialization_defaults_required=True))
@dataclass(frozen=True, kw_only=True)
class PartResult:
    """The verdict on one part. It is true only for a PASS, so `if result:` is safe.

    Attributes:
        version: the version of the record's format, which is 1.
        id: the record's own name, which no other record has.
        part: the part's name.
        given_name: the name that the part came with, if a code check has renamed it.
        challenge: the name of the challenge part, if it is one. Leave such records out of a yield.
        verdict: "PASS", "FAIL" or "ERROR".
        time: when the part was judged, in ISO 8601 with the UTC offset.
        rules: the rules that the part broke.
        checks: what each of the recipe's checks measured, for a PASS too.
        defects: the detections that counted, allowed ones included.
        near_miss: for a PASS, the best detection that would have counted at half its threshold,
            or null. It has the keys of a defect.
        error: why the part is an ERROR, in words, or null.
        cause: the same for a program, such as "unreadable_image". `bw.Cause` lists them all.
        images: the images that the part was judged on.
        model: the name of the model's file, or of the function. If the views have different
            models, it names them all.
        model_sha256: the hash of the model, or of the saved detections. If the views have
            different models, it is a hash of their hashes.
        model_setup: a hash of the class names, input size and layout that the model was run with.
        model_matches_recipe: whether this is the model that the recipe names, or null if either
            hash is unknown.
        recipe_sha256: the SHA-256 of the recipe's file. With fixtures, it is the SHA-256 of that
            hash and those of their reference images, joined as hexadecimal text.
        unguarded: the guards that the recipe waives, such as "image".
        live: whether the images came from a running camera. A live record never replaces another.
        tags: what the caller attached. A station sets `job`, `source`, `lot` and `shift`. An ERROR
            that takes back a late PASS has the `id` of that PASS as `withdraws`.
        warnings: doubts that did not change the verdict.
        timings_ms: the time in each stage, summed over the images, and their `total`.
        chain: the link to the record before. It is null in a result that is not on record.

    Notes:
        Records of release 0.1 lack `id`, `near_miss`, `cause`, `model`, `model_matches_recipe`,
        `live`, `tags`, `warnings`, `timings_ms` and `chain`. Those of 0.1 and 0.2 lack `unguarded`
        and `checks`. `from_json` reads a record of any release.

    Examples:
        >>> with bw.Inspector("recipe.toml", "plates.onnx") as inspector:
        ...     result = inspector.inspect("bad.jpg", part="SN-1042")
        >>> if not result:
        ...     print(result.part, result.verdict, result.reasons)
        SN-1042 FAIL pit: 1 found, 0 allowed
    """

    version: Literal[1] = 1
    id: str = ""
    part: str
    given_name: Annotated[str | None, _LEFT_OUT_IF_NONE] = None
    challenge: Annotated[str | None, _LEFT_OUT_IF_NONE] = None
    verdict: VerdictWord
    time: Time
    rules: Annotated[tuple[BrokenRule, ...], AfterValidator(BrokenRules)]
    checks: tuple[CheckResult, ...] = ()
    defects: Annotated[tuple[Defect, ...], AfterValidator(Defects)]
    near_miss: Defect | None = None
    error: str | None
    cause: str | None = None
    images: tuple[ImageRecord, ...]
    model: str = ""
    model_sha256: str
    model_setup: str = ""
    model_matches_recipe: bool | None = None
    recipe_sha256: str
    unguarded: tuple[str, ...] = ()
    live: bool = False
    tags: _Tags = field(default_factory=FrozenMapping)
    warnings: tuple[str, ...] = ()
    timings_ms: _Numbers = field(default_factory=FrozenMapping)
    # This stays the last field, since its hash is of all that comes before it.
    chain: ChainLink | None = None

    @property
    def passed(self) -> bool:
        """Whether the part is good."""
        return self.verdict == "PASS"

    @property
    def result(self) -> VerdictWord:
        """The same as `verdict`."""
        return self.verdict

    @property
    def is_doubtful(self) -> bool:
        """Whether it passed with a near miss, or with defects that the recipe allows."""
        return self.passed and (self.near_miss is not None or bool(self.defects))

    @property
    def arrived_as(self) -> str:
        """The part's name before any code was read: that of its trigger, its caller or its file."""
        return self.part if self.given_name is None else self.given_name

    @property
    def failed_checks(self) -> list[CheckResult]:
        """The checks that did not pass."""
        return [check for check in self.checks if not check.passed]

    @property
    def reasons(self) -> str:
        """Why the part did not pass, in words. It is empty for a PASS."""
        return self.error or "; ".join(dict.fromkeys(map(str, [*self.failed_checks, *self.rules])))

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        reasons = f" ({self.reasons})" if self.reasons else ""
        return f"<{self.verdict} {self.part}{reasons}>"

    def as_json(self) -> dict[str, Any]:
        """Return the record, as `verdicts.jsonl` holds it."""
        return _SCHEMA.dump_python(self, mode="json", by_alias=True)

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "PartResult":
        """Read a record of any release. One of 0.1 has no id, and gets the hash of its content."""
        result = _SCHEMA.validate_python(stored)
        if result.id:
            return result
        return replace(result, id=hashlib.sha256(json.dumps(stored).encode()).hexdigest()[:32])


_SCHEMA = TypeAdapter(PartResult)
_RULES = TypeAdapter(tuple[BrokenRule, ...], config=ConfigDict(defer_build=True))


def parse_result(line: bytes) -> PartResult:
    """Read a record from its line in the journal, or raise a `ValueError`."""
    try:
        result = _SCHEMA.validate_json(line)
        if result.id:
            return result
    except ValidationError:
        pass  # pydantic's quick parser also refuses a file's name that is not Unicode.
    return PartResult.from_json(json.loads(line))


def checked_tags(tags: Mapping[str, Any] | None) -> FrozenMapping[TagValue]:
    """Copy the tags, or raise if one could not be written into a record."""
    if not isinstance(tags, Mapping | None):
        raise InputError(f'tags must be a dict, such as {{"lot": "A7"}}, not {tags!r}')
    checked = {}
    for name, given in (tags or {}).items():
        value = given.item() if isinstance(given, np.generic) else given
        is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
        if not isinstance(name, str) or not (is_number or isinstance(value, str | None)):
            raise InputError(f"the tag {name!r} is {given!r}. Give it a name, and text or a number")
        checked[name] = value
    return FrozenMapping(checked)

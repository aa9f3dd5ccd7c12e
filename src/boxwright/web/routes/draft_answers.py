"""What the routes of a draft answer with."""

import base64
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from boxwright.inspection.result import CheckResult, Time, VerdictWord
from boxwright.recipes.rules import Rules
from boxwright.station.drafts.canvas import DetectionState, DraftImage
from boxwright.station.drafts.draft import Draft
from boxwright.station.drafts.findings import LOWEST_SCORE
from boxwright.station.drafts.kept_parts import KeptPart, reference_id, reference_name
from boxwright.station.drafts.preview import Preview, skipped_text
from boxwright.station.jobs import Job
from boxwright.web.routes.jobs import ChangeAnswer
from boxwright.web.routes.setup import DrawnRegion, LimitedMeasure, ranges_of


class ViewSettings(BaseModel):
    """What the recipe's top has for all views, or what one view has for itself."""

    view: str | None
    has_scale: bool = Field(description="Whether sizes may be given in millimetres.")
    has_fixture: bool
    threshold: float | None
    classes: dict[str, dict[str, bool | int | float]] = Field(
        description="For each class, the keys that are written in this table."
    )
    thresholds: dict[str, float] = Field(description="What is in force for each class.")
    regions: list[DrawnRegion]
    checks: list[dict[str, Any]]

    @classmethod
    def each_of(cls, rules: Rules, job: Job) -> list[Self]:
        """Describe the top, and then each view."""
        tables = [(None, rules, rules.table)]
        views = [(name, own, rules.table.views[name]) for name, own in rules.views.items()]
        described = []
        for view, own, table in (*tables, *views):
            names = list(own.classes) or job.class_names(view)
            is_top_of_views = view is None and bool(rules.views)
            written = {
                name: each.model_dump(exclude_unset=True, exclude_none=True)
                for name, each in table.classes.items()
            }
            settings = cls(
                view=view,
                has_scale=all(each.ruler for each in own.each_view.values()),
                has_fixture=own.reference is not None,
                threshold=table.threshold,
                classes={name: written.get(name, {}) for name in names},
                thresholds={
                    name: own.rule_for(name).threshold
                    for name in names
                    if not is_top_of_views or own.threshold is not None
                },
                regions=[DrawnRegion.of(region) for region in table.regions],
                checks=[
                    {"name": check.name, "kind": check.kind}
                    | check.model_dump(mode="json", exclude_defaults=True)
                    for check in table.checks
                ],
            )
            described.append(settings)
        return described


class ListedReferencePart(BaseModel):
    """A part whose verdict is known, and which is judged whenever the recipe is opened."""

    id: str
    name: str
    verdict: Literal["PASS", "FAIL"]
    can_remove: bool = Field(description="False for a bad one that has been released.")


class DraftAnswer(BaseModel):
    """A job's draft as it is now."""

    job: int
    name: str
    base_version: int | None
    is_stale: bool = Field(description="A newer version was made since, so it cannot be released.")
    revision: int = Field(description="Another number after each edit.")
    can_undo: bool
    changes: list[ChangeAnswer]
    diff: str
    views: list[str]
    class_names: list[str] = Field(description="The models'. A function does not tell its own.")
    lowest_score: float = Field(description="A threshold under this has the model run again.")
    tables: list[ViewSettings]
    released: list[ViewSettings] = Field(description="The same, of the version it was made from.")
    reference_parts: list[ListedReferencePart]
    notes: list[str] = Field(description="What teaching has to say.")

    @classmethod
    def of(cls, draft: Draft, name: str, notes: list[str] | None = None) -> Self:
        """Describe a draft."""
        rules, base, difference = draft.rules, draft.base, draft.difference
        parts = {reference_id(part): part for part in rules.reference_parts}
        return cls(
            job=draft.number,
            name=name,
            base_version=base.version,
            is_stale=draft.is_stale,
            revision=draft.revision,
            can_undo=draft.can_undo,
            changes=ChangeAnswer.each_of(difference),
            diff=difference.diff,
            views=list(rules.views),
            class_names=base.class_names(None) or list(rules.classes),
            lowest_score=LOWEST_SCORE,
            tables=ViewSettings.each_of(rules, base),
            released=ViewSettings.each_of(base.rules, base),
            reference_parts=[
                ListedReferencePart(
                    id=key,
                    name=reference_name(part),
                    verdict=part.verdict,
                    can_remove=draft.can_remove(key),
                )
                for key, part in parts.items()
            ],
            notes=notes or [],
        )


class PartToDrawOn(BaseModel):
    """A part whose images the station still has."""

    id: str
    part: str
    time: Time | None
    verdict: str
    is_reference: bool
    images: list[str] = Field(description="The name of each image's view or camera.")

    @classmethod
    def of(cls, part: KeptPart) -> Self:
        """Describe a part."""
        return cls(
            id=part.id,
            part=part.name,
            time=part.time,
            verdict=part.verdict,
            is_reference=part.is_reference,
            images=list(part.images),
        )


class PartsToDrawOn(BaseModel):
    """The kept parts from the newest, and then the reference parts."""

    parts: list[PartToDrawOn]


class DetectionAnswer(BaseModel):
    """A detection, and what the draft makes of it."""

    index: int
    class_name: str = Field(serialization_alias="class")
    score: float
    box: list[float]
    outline: list[list[float]] = Field(description="Its corners, which a fixture may have turned.")
    length_px: float
    width_px: float
    area_px: float
    state: DetectionState


class CanvasAnswer(BaseModel):
    """An image to draw on. With a fixture, it and all in it lie as on the fixture's reference."""

    id: str
    width: int = Field(description="In the coordinates of regions. The JPEG may be scaled.")
    height: int
    jpeg: str | None = Field(description="In Base64, with nothing drawn on it.")
    part: str | None
    view: str | None = Field(description="The recipe's view that it is of.")
    views: list[int | str] = Field(description="What a region's `views` may have to apply to it.")
    problem: str | None = Field(description="Why its part could not pass, whatever was found.")
    can_draw: bool = Field(description="False if a fixture did not locate the part.")
    detections: list[DetectionAnswer]
    checks: list[CheckResult]
    measures: list[LimitedMeasure]

    @classmethod
    def of(cls, image: DraftImage, rules: Rules, *, with_jpeg: bool = True) -> Self:
        """Encode an image."""
        ranges = ranges_of(rules, image.position, image.name)
        return cls(
            id=image.id,
            width=image.size_wh[0],
            height=image.size_wh[1],
            jpeg=base64.b64encode(image.jpeg()).decode() if with_jpeg else None,
            part=image.part,
            view=image.view,
            views=image.views,
            problem=image.problem,
            can_draw=image.can_draw,
            detections=[
                DetectionAnswer(index=index, **each._asdict())
                for index, each in enumerate(image.detections)
            ],
            checks=list(image.checks),
            measures=LimitedMeasure.each_of(image.measures, ranges),
        )


class FlipAnswer(BaseModel):
    """A part whose verdict the draft would change."""

    id: str
    part: str
    time: Time | None
    before: VerdictWord
    after: VerdictWord
    reasons_before: str
    reasons_after: str
    is_reference: bool
    mark: Literal["good", "bad"] | None = Field(description="What its review says.")
    image: int = Field(description="The position of the image that shows it best.")
    images: int


class VerdictPair(BaseModel):
    """How many parts have one verdict under the released version, and one under the draft."""

    before: VerdictWord
    after: VerdictWord
    parts: int


class SkippedParts(BaseModel):
    """Parts that could not be run again."""

    reason: str
    parts: int
    message: str


class PreviewAnswer(BaseModel):
    """What the draft would change, as far as that is known yet."""

    revision: int
    complete: bool = Field(description="While it is false, the work goes on. Ask again.")
    done: int
    total: int
    can_release: bool
    blockers: list[str]
    notes: list[str]
    counts: list[VerdictPair]
    skipped: list[SkippedParts]
    flip_count: int
    flips: list[FlipAnswer] = Field(description="Those from FAIL to PASS come first.")

    @classmethod
    def of(cls, preview: Preview, revision: int, limit: int, offset: int) -> Self:
        """Describe a preview, with some of its flips."""
        counts = ({"before": b, "after": a, "parts": n} for (b, a), n in preview.counts.items())
        return cls(
            revision=revision,
            complete=preview.complete,
            done=preview.done,
            total=preview.total,
            can_release=preview.can_release,
            blockers=list(preview.blockers),
            notes=list(preview.notes),
            counts=[VerdictPair.model_validate(each) for each in counts],
            skipped=[
                SkippedParts(reason=reason, parts=parts, message=skipped_text(reason, parts))
                for reason, parts in preview.skipped.items()
            ],
            flip_count=len(preview.flips),
            flips=[FlipAnswer(**flip._asdict()) for flip in preview.flips[offset : offset + limit]],
        )

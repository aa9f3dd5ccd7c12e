"""Routes for setting up: the live image, a fixture's reference, and the job's regions."""

import base64
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self, TypeAlias

from fastapi import APIRouter
from pydantic import BaseModel, Field, StrictInt

from boxwright.media.images import decode_image
from boxwright.quality.limits import Range
from boxwright.quality.measures import MEASURES
from boxwright.recipes import tables
from boxwright.recipes.rules import Rules
from boxwright.sources.frame import Frame, names_view
from boxwright.station.drafts.edits import checked_regions
from boxwright.station.jobs import Job
from boxwright.station.views import LiveView
from boxwright.web.access import MAY_VIEW, Engineer
from boxwright.web.answers import Reason, RequestError, RequestModel
from boxwright.web.routes.commands import job_loaded
from boxwright.web.shared import StationContext, Web

_Point: TypeAlias = Annotated[list[float], Field(min_length=2, max_length=2)]
_Box: TypeAlias = Annotated[list[float], Field(min_length=4, max_length=4)]
_MAX_REGIONS = 1000

router = APIRouter(prefix="/api/setup", tags=["Set-up"], dependencies=[MAY_VIEW])


class DrawnRegion(RequestModel):
    """One of a recipe's `[[regions]]`. It has either a box or a polygon, in the image's pixels."""

    mode: Literal["inspect", "ignore"]
    box: _Box | None = Field(None, description="Its left, top, right and bottom.")
    polygon: list[_Point] | None = Field(None, description="The x and y of each corner.")
    classes: list[str] = Field(default_factory=list, description="If empty, it is for all.")
    views: list[StrictInt | str] = Field(
        default_factory=list,
        description="Positions from 0, or patterns in an image's name. If empty, it is for all.",
    )
    name: str | None = None

    @classmethod
    def of(cls, region: tables.Region) -> Self:
        """Describe a recipe's region. Its name may be of any type there."""
        name = None if region.name is None else str(region.name)
        return cls(**region.model_dump(exclude={"name"}), name=name)


class SetupAnswer(BaseModel):
    """The job in use, as far as drawing its regions needs it."""

    job: int
    job_name: str
    recipe_sha256: str
    classes: list[str]
    regions: list[DrawnRegion]
    has_reference: bool = Field(description="Whether the regions lie on a fixture's reference.")
    bad_reference_parts: int = Field(description="How many new regions must not let pass.")

    @classmethod
    def of(cls, job: Job) -> Self:
        """Describe a job as it was loaded."""
        recipe = job.rules.table
        return cls(
            job=job.table.number,
            job_name=job.table.shown_name,
            recipe_sha256=job.rules.sha256,
            classes=list(recipe.classes),
            regions=[DrawnRegion.of(region) for region in recipe.regions],
            has_reference=job.rules.reference is not None,
            bad_reference_parts=sum(part.is_bad for part in job.rules.reference_parts),
        )


class NewRegions(RequestModel):
    """All of a job's regions. `job` and `recipe_sha256` are those that they were drawn for."""

    job: int = Field(strict=True)
    recipe_sha256: str
    regions: list[DrawnRegion] = Field(max_length=_MAX_REGIONS)


class LimitedMeasure(BaseModel):
    """A measure of the whole image, and the recipe's limits on it. All are percentages."""

    name: str
    value: float
    min: float | None
    max: float | None

    @classmethod
    def each_of(cls, measures: Mapping[str, float], ranges: Mapping[str, Range]) -> list[Self]:
        """Put each of an image's measures beside its range."""
        limited = []
        for name in MEASURES:
            if name in measures:
                allowed = ranges.get(name)
                least, most = (None, None) if allowed is None else (allowed.min, allowed.max)
                limited.append(cls(name=name, value=measures[name], min=least, max=most))
        return limited


class MeasuredImage(BaseModel):
    """An image for setting up. No part is judged on it."""

    width: int = Field(description="Of the image itself. The JPEG may be scaled.")
    height: int
    jpeg: str = Field(description="In Base64, so that it arrives together with its measures.")
    measures: list[LimitedMeasure]
    problem: str | None = Field(description="Why the recipe's image limits would refuse it.")
    views: list[int | str] = Field(
        description="The camera's position, and the regions' patterns that fit this image."
    )

    @classmethod
    def of(
        cls, view: LiveView, ranges: Mapping[str, Range], views: Sequence[int | str] = ()
    ) -> Self:
        """Encode an image, and put each of its measures beside its range."""
        width, height = view.size_wh
        jpeg = base64.b64encode(view.jpeg()).decode()
        return cls(
            width=width,
            height=height,
            jpeg=jpeg,
            measures=LimitedMeasure.each_of(view.measures, ranges),
            problem=view.refusal,
            views=list(views),
        )


@router.get("")
async def get_setup(web: Web) -> SetupAnswer:
    """Return the regions and classes of the job in use."""
    return await web.live_images.run(lambda: SetupAnswer.of(_job_in_use(web)))


@router.get("/live")
async def get_live_image(web: Web, camera: str | None = None) -> MeasuredImage:
    """Measure a camera's image. On a station without cameras, it is the last that was sent."""
    names = [known.name for known in web.station.cameras]
    if camera is not None and camera not in names:
        raise RequestError(Reason.NOT_FOUND, "there is no such camera")

    def measure() -> MeasuredImage:
        view, job = web.station.live_view(camera), web.station.job
        if view is None:
            raise RequestError(Reason.NOT_FOUND, "there is no image yet. Inspect a part to get one")
        position = 0 if camera is None else names.index(camera)
        ranges = {} if job is None else ranges_of(job.rules, position, view.name)
        named = [] if job is None else job.rules.views_of_regions
        fitting = [one for one in named if one != position and names_view(one, position, view.name)]
        return MeasuredImage.of(view, ranges, [position, *fitting])

    return await web.live_images.run(measure)


@router.get("/reference")
async def get_reference(web: Web) -> MeasuredImage:
    """Measure the image that a recipe with a fixture has its regions on."""
    engine = _job_in_use(web).engine
    rules, reference = engine.rules, engine.rules.reference
    if reference is None:
        raise RequestError(Reason.NOT_FOUND, "this job's recipe has no fixture")

    def measure() -> MeasuredImage:
        pixels = decode_image(reference.content, reference.path)
        frame = Frame(0, None, "", reference.path.name, None, pixels)
        return MeasuredImage.of(
            LiveView.of(None, frame, 0, engine), ranges_of(rules, 0, frame.name)
        )

    return await web.live_images.run(measure)


@router.put("/regions")
async def save_regions(web: Web, caller: Engineer, new: NewRegions) -> SetupAnswer:
    """Replace the regions in the recipe, and judge the next part with them."""
    job = _job_in_use(web)
    if (new.job, new.recipe_sha256) != (job.table.number, job.rules.sha256):
        message = "the job or its recipe has changed since these regions were drawn"
        raise RequestError(Reason.NOT_DONE, message)
    given = [region.model_dump(exclude_none=True) for region in new.regions]
    regions = await web.commands.run(lambda: checked_regions(given))
    await job_loaded(web.station.save_regions(regions, by=str(caller), drawn_for=job))
    return await get_setup(web)


def _job_in_use(web: StationContext) -> Job:
    job = web.station.job
    if job is None:
        raise RequestError(Reason.NOT_READY, "no job is in use. Choose one")
    return job


def ranges_of(rules: Rules, position: int, name: str) -> Mapping[str, Range]:
    """Give a recipe's limits on the measures of one of a part's images."""
    view = None if rules.image is None else rules.image.view_of(position, name)
    return {} if rules.image is None or view is None else rules.image.frames[view].ranges

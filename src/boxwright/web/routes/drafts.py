"""Routes for a job's draft: editing it, images to draw on, its preview and its release."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Query, Response
from pydantic import Field, StrictBool, StrictFloat, StrictInt

from boxwright.station.drafts.draft import Draft
from boxwright.station.drafts.kept_parts import MOST_PARTS
from boxwright.web.access import MAY_CONFIGURE, Engineer
from boxwright.web.answers import Name, Reason, RequestError, RequestModel
from boxwright.web.routes.draft_answers import (
    CanvasAnswer,
    DraftAnswer,
    PartsToDrawOn,
    PartToDrawOn,
    PreviewAnswer,
)
from boxwright.web.routes.jobs import (
    JobsAnswer,
    Note,
    VersionsAnswer,
    changed,
    found,
    list_jobs,
    list_versions,
)
from boxwright.web.routes.setup import DrawnRegion
from boxwright.web.shared import StationContext, Web, WorkQueue
from boxwright.web.uploads import JOBS_PATH

T = TypeVar("T")

_JPEG: dict[int | str, dict[str, Any]] = {200: {"content": {"image/jpeg": {}}}}

router = APIRouter(
    prefix=JOBS_PATH + "/{number}/draft", tags=["Drafts"], dependencies=[MAY_CONFIGURE]
)


class DraftEdit(RequestModel):
    """An edit of a draft."""

    revision: StrictInt | None = Field(
        None, description="If the draft's is another by now, the request is refused."
    )


class SettingsEdit(DraftEdit):
    """Keys of the recipe's top, or of one view. Only those that are sent are changed."""

    view: Name | None = None
    threshold: StrictFloat | None = None
    classes: dict[Name, dict[Name, StrictBool | StrictInt | StrictFloat | None]] = Field(
        default_factory=dict, description="Set key by key. Null deletes a key."
    )
    regions: list[DrawnRegion] = Field(default_factory=list, description="All of this table's.")
    checks: list[dict[str, Any]] = Field(default_factory=list, description="All of this table's.")


class FalseAlarm(DraftEdit):
    """A detection that is no defect."""

    image: Name = Field(description="The `id` of an image to draw on.")
    detection: StrictInt = Field(description="Its `index` there.")


class NewReferencePart(DraftEdit):
    """A recorded part that is to be judged whenever the recipe is opened."""

    part: Name = Field(description="The `id` of its record.")
    verdict: Literal["PASS", "FAIL"] | None = Field(None, description="By default, its review's.")


class Lesson(DraftEdit):
    """How image limits are to be learnt."""

    frames: StrictInt = 20
    widen: StrictBool = Field(False, description="Replace the limits even by wider ones.")


class NewRelease(DraftEdit):
    """Why the draft is released."""

    note: Note = Field(pattern=r"\S")


class PartsPage(RequestModel):
    """How many kept parts to list."""

    limit: int = Field(60, ge=1, le=MOST_PARTS)


class FlipsPage(RequestModel):
    """Which of the flips to list."""

    limit: int = Field(50, ge=0, le=2 * MOST_PARTS)
    offset: int = Field(0, ge=0)


class ImageChoice(RequestModel):
    """An image of a part, or without `part` the live one of a camera."""

    part: Name | None = Field(None, description="The `id` of a kept part or a reference part.")
    image: int = Field(0, ge=0, description="Its position in the part.")
    camera: Name | None = None


class ImageAgain(RequestModel):
    """Whether the pixels are wanted again too."""

    jpeg: bool = True


class PictureChoice(RequestModel):
    """An image of a part, as the released version sees it or as the draft does."""

    part: Name
    image: int = Field(0, ge=0)
    side: Literal["before", "after"] | None = Field(None, description="By default, one that fails.")


@router.post("")
async def open_draft(web: Web, number: int) -> DraftAnswer:
    """Open a job's draft, or return the one that is open. The job need not be in use."""
    found(lambda: web.station.jobs.table(number))
    await changed(web, number, lambda: web.station.jobs.draft(number))
    return await get_draft(web, number)


@router.get("")
async def get_draft(web: Web, number: int) -> DraftAnswer:
    """Return a job's draft."""
    return await _edited(web, number, None, lambda draft: None)


@router.delete("")
async def discard_draft(web: Web, number: int) -> JobsAnswer:
    """Throw a job's draft away."""
    await _with_draft(web, web.drafts, number, Draft.discard)
    return await list_jobs(web)


@router.put("/settings")
async def set_in_draft(web: Web, number: int, edit: SettingsEdit) -> DraftAnswer:
    """Change thresholds, sizes, counts, regions or checks."""
    settings = edit.model_dump(include=edit.model_fields_set - {"revision", "view", "regions"})
    if "regions" in edit.model_fields_set:
        settings["regions"] = [region.model_dump(exclude_none=True) for region in edit.regions]
    return await _edited(web, number, edit, lambda draft: draft.set(edit.view, **settings))


@router.post("/ignore")
async def ignore_false_alarm(web: Web, number: int, alarm: FalseAlarm) -> DraftAnswer:
    """Add a region to ignore that covers one detection, for its class and its view."""

    def ignore(draft: Draft) -> None:
        draft.ignore(draft.image_again(alarm.image), alarm.detection)

    return await _edited(web, number, alarm, ignore)


@router.post("/reference-parts")
async def add_reference_part(web: Web, number: int, new: NewReferencePart) -> DraftAnswer:
    """Make a reviewed part a reference part."""
    return await _edited(web, number, new, lambda d: d.add_reference_part(new.part, new.verdict))


@router.delete("/reference-parts/{id}")
async def remove_reference_part(web: Web, number: int, id: str) -> DraftAnswer:
    """Drop a reference part. A bad one that has been released cannot be dropped."""
    return await _edited(web, number, None, lambda draft: draft.remove_reference_part(id))


@router.post("/teach")
async def teach_draft(web: Web, number: int, lesson: Lesson | None = None) -> DraftAnswer:
    """Learn image limits from the next parts or, if the line stands, from what is in view."""
    asked = lesson or Lesson.model_validate({})

    def teach(draft: Draft) -> DraftAnswer:
        _check_revision(draft, asked)
        notes = draft.teach(asked.frames, widen=asked.widen)
        return _described(web, draft, notes)

    return await _with_draft(web, web.teaching, number, teach)


@router.post("/undo")
async def undo_edit(web: Web, number: int, edit: DraftEdit | None = None) -> DraftAnswer:
    """Take back the last edit."""
    return await _edited(web, number, edit, Draft.undo)


@router.get("/parts")
async def list_parts_to_draw_on(
    web: Web, number: int, page: Annotated[PartsPage, Query()]
) -> PartsToDrawOn:
    """List the parts whose images the station still has."""
    parts = await _with_draft(web, web.draft_images, number, Draft.parts)
    shown = [part for place, part in enumerate(parts) if place < page.limit or part.is_reference]
    return PartsToDrawOn(parts=list(map(PartToDrawOn.of, shown)))


@router.get("/image")
async def get_image_to_draw_on(
    web: Web, number: int, choice: Annotated[ImageChoice, Query()]
) -> CanvasAnswer:
    """Return a kept or a live image with its detections, the weak ones too."""

    def show(draft: Draft) -> CanvasAnswer:
        if choice.part is None:
            return CanvasAnswer.of(draft.live_image(choice.camera), draft.rules)
        return CanvasAnswer.of(draft.image(choice.part, choice.image), draft.rules)

    return await _with_draft(web, web.draft_images, number, show)


@router.get("/images/{id}")
async def get_image_again(
    web: Web, number: int, id: str, again: Annotated[ImageAgain, Query()]
) -> CanvasAnswer:
    """Return an earlier image as the draft sees it now."""

    def show(draft: Draft) -> CanvasAnswer:
        return CanvasAnswer.of(draft.image_again(id), draft.rules, with_jpeg=again.jpeg)

    return await _with_draft(web, web.draft_images, number, show)


@router.get("/preview")
async def get_preview(web: Web, number: int, page: Annotated[FlipsPage, Query()]) -> PreviewAnswer:
    """List the parts whose verdicts the draft would change. It never waits for the detector."""

    def preview(draft: Draft) -> PreviewAnswer:
        with draft.lock:
            shown = draft.preview(wait=False)
            return PreviewAnswer.of(shown, draft.revision, page.limit, page.offset)

    return await _with_draft(web, web.drafts, number, preview)


@router.get("/picture", response_class=Response, responses=_JPEG)
async def get_flip_picture(
    web: Web, number: int, choice: Annotated[PictureChoice, Query()]
) -> Response:
    """Draw a part's image with its regions and what counts."""
    released = None if choice.side is None else choice.side == "before"

    def draw(draft: Draft) -> bytes:
        return draft.picture(choice.part, choice.image, released=released)

    return Response(await _with_draft(web, web.pictures, number, draw), media_type="image/jpeg")


@router.post("/release")
async def release_draft(web: Web, caller: Engineer, number: int, new: NewRelease) -> VersionsAnswer:
    """Make the draft the job's next version, between two parts. The station stays ready."""

    def release() -> None:
        draft = _open_draft(web, number)
        with draft.lock:
            _check_revision(draft, new)
            draft.release(new.note, by=str(caller))

    await changed(web, number, release)
    return await list_versions(web, number)


def _open_draft(web: StationContext, number: int) -> Draft:
    """One without changes follows the job to its newer versions."""
    if web.station.jobs.open_draft(number) is None:
        raise RequestError(Reason.NOT_FOUND, f"job {number} has no draft. Open one")
    return web.station.jobs.draft(number)


async def _with_draft(
    web: StationContext, queue: WorkQueue, number: int, work: Callable[[Draft], T]
) -> T:
    return await queue.run(lambda: found(lambda: work(_open_draft(web, number))))


async def _edited(
    web: StationContext, number: int, edit: DraftEdit | None, change: Callable[[Draft], object]
) -> DraftAnswer:
    def work(draft: Draft) -> DraftAnswer:
        with draft.lock:
            _check_revision(draft, edit)
            change(draft)
            return _described(web, draft)

    return await _with_draft(web, web.drafts, number, work)


def _described(web: StationContext, draft: Draft, notes: list[str] | None = None) -> DraftAnswer:
    with draft.lock:
        return DraftAnswer.of(draft, web.station.jobs.table(draft.number).shown_name, notes)


def _check_revision(draft: Draft, edit: DraftEdit | None) -> None:
    if edit is not None and edit.revision not in (None, draft.revision):
        raise RequestError(
            Reason.NOT_DONE, "the draft has been changed meanwhile. Look at it again"
        )

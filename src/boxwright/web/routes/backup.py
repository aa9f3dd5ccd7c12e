"""A backup of the running station, as a download."""

import secrets
import time
from contextlib import closing
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, Field

from boxwright.backup.backing_up import usual_name
from boxwright.backup.snapshot import Snapshot
from boxwright.station.settings import Settings
from boxwright.web.access import MAY_CONFIGURE
from boxwright.web.answers import Reason, RequestError, RequestModel
from boxwright.web.downloads import Download, attachment, file_of
from boxwright.web.shared import StationContext, Web

router = APIRouter(tags=["Backup"])

_ZIP = "application/zip"
_LINK_SECONDS = 60


class BackupWish(RequestModel):
    """What a backup is to hold."""

    images: bool = Field(True, description="Whether it holds the kept images.")


class BackupLink(BaseModel):
    """Where a browser, which cannot send a token when it saves a file, gets the backup."""

    path: str = Field(description=f"It works once, within {_LINK_SECONDS} s, and needs no token.")
    needs: list[str] = Field(description="What the station needs, and no backup holds.")
    notes: list[str] = Field(description="What is moved or left out.")


class _Offer(NamedTuple):
    key: str
    images: bool
    ends_at: float


@router.get(
    "/api/backup", response_class=Response, responses=file_of(_ZIP), dependencies=[MAY_CONFIGURE]
)
async def download_backup(web: Web, images: bool = True) -> Response:
    """Send what `boxwright backup` writes. It holds no token, password or private key."""
    snapshot = await web.backups.run(lambda: _snapshot(web, images))
    headers = attachment(usual_name(web.station.settings), ".zip")
    return await Download(snapshot.pieces(), web.backups, _ZIP, headers).begun()


@router.post("/api/backup/link", dependencies=[MAY_CONFIGURE])
async def offer_backup(web: Web, request: Request, wish: BackupWish) -> BackupLink:
    """Check that a backup can be made, and give a link to it. An earlier link stops working."""
    with closing(await web.backups.run(lambda: _snapshot(web, wish.images))) as trial:
        offer = _Offer(secrets.token_urlsafe(), wish.images, time.monotonic() + _LINK_SECONDS)
        request.app.state.backup_offer = offer
        about = trial.about
    return BackupLink(path=f"api/backup/link/{offer.key}", needs=about.needs, notes=about.notes)


@router.get("/api/backup/link/{key}", response_class=Response, responses=file_of(_ZIP))
async def follow_backup_link(
    web: Web, request: Request, key: Annotated[str, Path(max_length=100)]
) -> Response:
    """Send the backup that was offered under this key."""
    offer = getattr(request.app.state, "backup_offer", None)
    is_open = offer is not None and time.monotonic() < offer.ends_at
    if offer is None or not (is_open and secrets.compare_digest(key.encode(), offer.key.encode())):
        raise RequestError(Reason.NOT_FOUND, "this link has been used, or is too old")
    request.app.state.backup_offer = None
    return await download_backup(web, offer.images)


def _snapshot(web: StationContext, images: bool) -> Snapshot:
    running = web.station.settings
    settings = Settings.read(running.file)
    if settings.output != running.output:
        message = f"{running.file.name} now names another output. Start the station again first"
        raise RequestError(Reason.NOT_DONE, message)
    return Snapshot(settings, images=images)

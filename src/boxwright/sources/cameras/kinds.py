"""`make_camera`: from a `[[cameras]]` table to the camera of its kind."""

from pathlib import Path

from boxwright.errors import InputError
from boxwright.sources.cameras.camera import Camera
from boxwright.sources.cameras.industrial.basler import BaslerDevice
from boxwright.sources.cameras.industrial.camera import IndustrialCamera
from boxwright.sources.cameras.replay import ReplayCamera
from boxwright.sources.cameras.tables import CameraTable


def make_camera(table: CameraTable, folder: Path) -> Camera:
    """Build the camera, not yet open. Paths in the table start from `folder`."""
    if table.kind == "replay":
        return ReplayCamera(
            table.name,
            folder.absolute() / str(table.path),
            trigger=table.trigger_in_use,
            loop=table.loop,
            interval=table.interval or 0.0,
        )
    if table.kind == "basler":
        return IndustrialCamera(table, BaslerDevice)
    raise InputError(f"a {table.kind} camera cannot be made yet")

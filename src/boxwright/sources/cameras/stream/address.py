"""Where a stream comes from, and keeping its password out of every message."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from boxwright.errors import InputError
from boxwright.sources.cameras.tables import CameraTable, PasswordTable
from boxwright.storage.files import MB, decode_text, read_bytes

_PLACE_OF_PASSWORD = "{password}"
# A server may answer with a playlist or a redirection. Neither may lead to a file.
_NETWORK_PROTOCOLS = "rtsp,rtsps,rtp,srtp,udp,tcp,tls,http,https"


@dataclass(frozen=True)
class StreamAddress:
    """What FFmpeg needs to open a stream. Only `shown` may appear in a message."""

    shown: str
    url: str = field(repr=False)
    format: str | None
    options: dict[str, str] = field(repr=False)


def address_of(table: CameraTable, folder: Path) -> StreamAddress:
    """Put the address together with its user and password. A file's path starts at `folder`."""
    written = str(table.address)
    options = {name: str(int(v) if isinstance(v, bool) else v) for name, v in table.options}
    if written.startswith("/dev/"):
        return StreamAddress(written, written, "v4l2", options)
    scheme, rest = written.split("://", 1)
    scheme = scheme.lower()
    shown = f"{scheme}://{re.split('[/?]', rest)[0]}"  # Some cameras take a key in the rest.
    password = quote(_read(table.password, folder), safe="") if table.password else ""
    url = f"{scheme}://{rest}".replace(_PLACE_OF_PASSWORD, password)
    if table.user is not None:
        url = url.replace("://", f"://{quote(table.user, safe='')}:{password}@", 1)
    usual = {"protocol_whitelist": _NETWORK_PROTOCOLS}
    if scheme.startswith("rtsp"):
        usual |= {"rtsp_transport": "tcp", "allowed_media_types": "video"}
        return StreamAddress(shown, url, "rtsp", usual | options)
    # Naming the format refuses a video file or a snapshot, which would pass for a live picture.
    return StreamAddress(shown, url, "mpjpeg", usual | options)


def _read(place: PasswordTable, folder: Path) -> str:
    if place.file is not None:
        path = folder / place.file
        password, where = decode_text(read_bytes(path, 1 * MB), path), str(path)
    else:
        password, where = os.environ.get(str(place.env), ""), f"the variable {place.env}"
    if not password.strip():
        raise InputError(f"{where} holds no password. Put the camera's password in it")
    return password.strip()

"""Tokens, passwords and trust. The settings say where a secret is kept, and never hold it."""

import ipaddress
import os
import ssl
import sys
from pathlib import Path
from typing import Any

from pydantic import model_validator

from boxwright.errors import FileError, InputError
from boxwright.storage.files import MB, decode_text, new_file, read_bytes
from boxwright.storage.tables import SettingError, Table

_CURE = 'Write { env = "NAME" } or { file = "path" }, so that the secret stays out of this file'


class Secret(Table):
    """Where a secret is kept: `{ env = "NAME" }` or `{ file = "path" }`.

    Attributes:
        env: the environment variable that holds the secret.
        file: or the file that holds it.

    >>> folder = getfixture("tmp_path")
    >>> _ = (folder / "token.txt").write_text("open sesame\\n")
    >>> Secret.checked(file="token.txt").read(folder)
    'open sesame'
    """

    env: str | None = None
    file: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _name_one_place(cls, values: Any) -> Any:
        """The message leaves the value out, since it may be the secret itself."""
        if isinstance(values, dict) and len(values) == 1:
            ((key, place),) = values.items()
            if key in ("env", "file") and isinstance(place, str) and place:
                return values
        raise SettingError("must say where the secret is kept", _CURE)

    def read(self, folder: Path) -> str:
        """Return the secret, without the space around it. A file's path starts at `folder`."""
        if self.file is not None:
            path = folder / self.file
            secret = decode_text(read_bytes(path, 1 * MB), path).strip()
            if not secret:
                raise FileError(path, "is empty", "Write the secret into it")
            return secret
        secret = os.environ.get(self.env or "", "").strip()
        if not secret:
            raise InputError(
                f"the environment variable {self.env} is not set. Put the secret in it"
            )
        return secret


def write_secret(path: Path, content: bytes) -> None:
    """Write a file that only its owner can read, from its first byte on."""
    with new_file(path) as partial, open(partial, "xb", opener=_open_for_owner) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def close_to_others(path: Path) -> None:
    """Take from other users the right to read a file."""
    if sys.platform == "win32":
        write_secret(path, path.read_bytes())
    else:
        path.chmod(0o600)


def _open_for_owner(path: str, flags: int) -> int:
    if sys.platform == "win32":
        from boxwright.storage.windows_files import open_for_owner

        return open_for_owner(path, flags)
    return os.open(path, flags, 0o600)


def client_context(authority: Path | None, *, check_certificate: bool) -> ssl.SSLContext:
    """Return the TLS settings for connecting to a server.

    Args:
        authority: a PEM file with the certificates to trust. Without it, the system's are trusted.
        check_certificate: whether the server's certificate and name are checked at all.
    """
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        cause = "is not there" if isinstance(error, FileNotFoundError) else "cannot be used"
        raise FileError(authority, cause, "Give a certificate in PEM form") from None
    if not check_certificate:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def is_loopback(host: str) -> bool:
    """Whether only this computer can reach a listener on the host.

    >>> is_loopback("localhost"), is_loopback("127.0.0.1"), is_loopback("0.0.0.0")
    (True, True, False)
    """
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"

"""Who may ask: tokens and their rights, and the guard against other sites' pages."""

import hashlib
import hmac
import ipaddress
import logging
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeAlias

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from boxwright.errors import InputError
from boxwright.station.service_tables import RIGHTS, HttpTable, Right, TokenTable
from boxwright.storage.secrets import close_to_others, is_loopback, write_secret
from boxwright.web.answers import Reason, RequestError

logger = logging.getLogger(__name__)

OWN_TOKEN_FILE = "configure.token"
# Nothing limits how often a client may guess, so a token must be too long to guess.
MIN_TOKEN_LENGTH = 16

_HOW_TO_MAKE_ONE = 'Make one with: python -c "import secrets; print(secrets.token_urlsafe())"'
_HOW_TO_SEND = "Send the header Authorization: Bearer TOKEN"
_BEARER = HTTPBearer(auto_error=False, description="Needed at least to configure.")

# The page runs only its own scripts, and reaches only the station. Pictures come as blobs, since
# an <img> cannot send a token.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-frame-options", b"DENY"),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    # A verdict from a cache would be an old one.
    (b"cache-control", b"no-store"),
]
_HOST_HEADER = re.compile(r"(\[[0-9a-f:.]+\]|[0-9a-z._-]+)(:[0-9]+)?")


@dataclass(frozen=True)
class Caller:
    """Who sent a request. `name` is their token's, or None if they sent none."""

    name: str | None
    right: Right
    address: str

    @property
    def rights(self) -> tuple[str, ...]:
        """Everything that the caller may do."""
        return RIGHTS[: RIGHTS.index(self.right) + 1]

    def __str__(self) -> str:
        """How the record of a change says who made it."""
        way_in = f"HTTP from {self.address}"
        return way_in if self.name is None else f"{self.name} ({way_in})"


class Tokens:
    """The station's tokens. Only their hashes are kept, so none can reach a log or a page.

    Args:
        tables: who holds which token. Paths in them start at `folder`.
        folder: the folder of the station's file.
        may_operate_without: whether a caller who has no token may view and operate.
    """

    def __init__(
        self, tables: Sequence[TokenTable], folder: Path, *, may_operate_without: bool
    ) -> None:
        self._may_operate_without = may_operate_without
        self._by_hash: dict[bytes, TokenTable] = {}
        for table in tables:
            token = table.token.read(folder)
            if len(token) < MIN_TOKEN_LENGTH or not (token.isascii() and token.isprintable()):
                raise InputError(
                    f"the token of {table.name!r}, in {table.token.file or table.token.env}, must "
                    f"be one line of at least {MIN_TOKEN_LENGTH} ASCII characters. "
                    f"{_HOW_TO_MAKE_ONE}"
                )
            if _hash(token) in self._by_hash:
                other = self._by_hash[_hash(token)].name
                raise InputError(f"{other!r} and {table.name!r} share a token. {_HOW_TO_MAKE_ONE}")
            self._by_hash[_hash(token)] = table

    def caller(self, token: str | None, address: str, right: Right) -> Caller:
        """Return who holds this token, or refuse them if they lack the right."""
        if token is None:
            if not self._may_operate_without:
                raise RequestError(
                    Reason.NEEDS_TOKEN, f"this station needs a token. {_HOW_TO_SEND}"
                )
            if right == "configure":
                message = f"this needs the token in {OWN_TOKEN_FILE}, in the output folder"
                raise RequestError(Reason.NEEDS_TOKEN, f"{message}. {_HOW_TO_SEND}")
            return Caller(None, "operate", address)
        given = _hash(token)
        # Each is compared in constant time, and a match does not end the loop.
        holders = [
            table for known, table in self._by_hash.items() if hmac.compare_digest(known, given)
        ]
        if not holders:
            raise RequestError(Reason.NEEDS_TOKEN, "this is not one of the station's tokens")
        caller = Caller(holders[0].name, holders[0].right, address)
        if right not in caller.rights:
            message = f"this needs the right to {right}, which {caller.name!r} does not have"
            raise RequestError(Reason.FORBIDDEN, message)
        return caller


def own_token(path: Path) -> TokenTable:
    """Return the token with which a station that names none is configured. Make it if need be."""
    if not path.exists():
        write_secret(path, f"{secrets.token_urlsafe()}\n".encode())
        logger.warning("Changing a recipe over HTTP needs a token. A new one is in %s", path)
    with suppress(OSError):  # A copy from a backup may have come back readable by all.
        close_to_others(path)
    return TokenTable.checked(name="engineer", right="configure", token={"file": str(path)})


class Needs:
    """A dependency of routes that gives the caller, or refuses one who lacks the right."""

    def __init__(self, right: Right) -> None:
        self.right = right

    async def __call__(
        self,
        request: Request,
        bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)],
    ) -> Caller:
        tokens: Tokens = request.app.state.tokens
        address = request.client.host if request.client else "an unknown address"
        return tokens.caller(bearer.credentials if bearer else None, address, self.right)


MAY_VIEW = Depends(Needs("view"))
MAY_OPERATE = Depends(Needs("operate"))
MAY_CONFIGURE = Depends(Needs("configure"))

Viewer: TypeAlias = Annotated[Caller, MAY_VIEW]
Operator: TypeAlias = Annotated[Caller, MAY_OPERATE]
Engineer: TypeAlias = Annotated[Caller, MAY_CONFIGURE]


def _hash(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


class OtherSitesGuard:
    """ASGI middleware that checks Host and Origin, and adds the headers that browsers enforce."""

    def __init__(self, app: ASGIApp, table: HttpTable) -> None:
        self._app = app
        self._names = {name.lower() for name in (table.host, *table.host_names)}
        self._is_on_network = not is_loopback(table.host)
        self._allows_plain = table.tls is False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        objection = self._objection(scope)
        if objection is None:
            await self._app(scope, receive, send_with_headers)
        else:
            answer = RequestError(Reason.FORBIDDEN, objection).answer()
            await answer(scope, receive, send_with_headers)

    def _objection(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        name = found[1].strip("[]") if (found := _HOST_HEADER.fullmatch(host)) else ""
        if not self._is_our_name(name):
            return "the station does not go by this name. Add it to host_names under [http]"
        is_plain = headers.get("x-forwarded-proto") == "http"
        is_plain = is_plain or headers.get("origin") == f"http://{host}"
        if is_plain and not (self._allows_plain or is_loopback(name)):
            return "the proxy uses no HTTPS. Give it a certificate, or write tls = false in [http]"
        is_link_to_page = scope["method"] == "GET" and scope["path"] == "/"
        origin = headers.get("origin")
        # Either scheme will do, since a proxy may have taken the TLS off.
        has_other_origin = origin not in (None, f"http://{host}", f"https://{host}")
        is_from_other_site = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if has_other_origin or (is_from_other_site and not is_link_to_page):
            return "pages of other sites may not use the station"
        return None

    def _is_our_name(self, name: str) -> bool:
        """Another site can point its own name at us (DNS rebinding), but not a bare address."""
        if name in self._names or is_loopback(name):
            return True
        return self._is_on_network and _is_address(name)


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True

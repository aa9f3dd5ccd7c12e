"""Clients' connections and sessions.

asyncua's own hooks do not say who reads or writes, or over which connection, and it answers one
request at a time. So these classes take the place of its own.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from asyncua import ua
from asyncua.common.utils import ServiceError
from asyncua.server.binary_server_asyncio import BinaryServer, OPCUAProtocol
from asyncua.server.internal_server import InternalServer
from asyncua.server.internal_session import InternalSession
from asyncua.server.uaprocessor import UaProcessor
from asyncua.ua.ua_binary import nodeid_from_binary

from boxwright.plc.clients import NotInCommandError
from boxwright.plc.link import Link
from boxwright.plc.opcua.nodes import COMMAND_FIELDS, SIGNAL_IDS, variant_type
from boxwright.plc.opcua.security import ServerSecurity
from boxwright.plc.signals import MAX_JOB_NUMBER, MAX_PART_NUMBER, MAX_SERIAL_LENGTH, Client

_LARGEST = {"part_number": MAX_PART_NUMBER, "job_number": MAX_JOB_NUMBER}
_ACTIVATE = ua.NodeId(ua.ObjectIds.ActivateSessionRequest_Encoding_DefaultBinary)
_CALL = ua.NodeId(ua.ObjectIds.CallRequest_Encoding_DefaultBinary)
# More than the station's queue can hold. A call past this number holds up its connection.
_MAX_CALLS = 256

# The connection whose request is being answered. asyncua does not pass it on to the session.
_current_connection: ContextVar["StationConnection"] = ContextVar("connection")


class StationServer(InternalServer):  # type: ignore[misc]
    """Gives each client a `StationSession`.

    Args:
        link: the handshake that the sessions read and write.
        update_nodes: brings the nodes up to date, for a client that reads or else for subscribers.
        security: says who may sign in.
    """

    def __init__(
        self,
        link: Link,
        update_nodes: Callable[[Client | None], Awaitable[None]],
        security: ServerSecurity,
    ) -> None:
        super().__init__()
        self.allow_remote_admin = False
        self.link = link
        self.update_nodes = update_nodes
        self.security = security
        self.connected_sessions: set[StationSession] = set()

    def create_session(self, name: Any, user: Any = None, external: bool = False) -> Any:
        """Begin a session. Its name is the client's address and port."""
        return StationSession(self, name)

    def register_server(self, *_: Any) -> None:
        """This is no discovery server, and asyncua would take registrations from anyone."""
        raise ServiceError(ua.StatusCodes.BadServiceUnsupported)

    def subscribed_addresses(self) -> set[str]:
        """Return the addresses of the clients that are connected and have a subscription."""
        ids = {each.session_id for each in self.subscription_service.subscriptions.values()}
        return {each.client.address for each in self.connected_sessions if each.session_id in ids}


class StationConnection(UaProcessor):  # type: ignore[misc]
    """Handles the requests of one TCP connection."""

    session: "StationSession | None"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._calls: set[asyncio.Task[Any]] = set()

    @property
    def client(self) -> Client:
        """Who this connection is to the handshake."""
        return Client(self.name[0], self)

    async def process_message(self, sequence: Any, body: Any) -> Any:
        """Answer a request. `Inspect` waits for its part, so later requests may overtake it."""
        _current_connection.set(self)
        request = nodeid_from_binary(body.copy())
        if request != _ACTIVATE and self.session is not None and not self._may_use_session():
            return False  # This closes the connection.
        if request != _CALL or len(self._calls) >= _MAX_CALLS:
            return await super().process_message(sequence, body)
        call = asyncio.create_task(super().process_message(sequence, body))
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        await asyncio.sleep(0)  # The call triggers its part before the next request is read.
        return True

    async def close(self) -> None:
        """The connection has ended. A session with a subscription may be resumed on another."""
        for call in self._calls:
            call.cancel()
        if self.session is not None and self.session.connection is self:
            self.session.detach()
        elif not self._may_use_session():
            self.session = None  # Or asyncua would close it under its new connection.
        await super().close()

    def cut(self) -> None:
        """End the connection at once, with whatever is still on its way."""
        self._transport.abort()

    def _may_use_session(self) -> bool:
        """A session that someone has signed in to belongs to the connection that did so last."""
        session = self.session
        return session is None or not session.is_activated() or session.connection is self


class StationProtocol(OPCUAProtocol):  # type: ignore[misc]
    """Gives each TCP connection a `StationConnection`, before its first byte is read."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        if self.transport is not None:  # Or else there was no room for it.
            self.processor = StationConnection(self.iserver, transport, self.limits)
            self.processor.set_policies(self.policies)


class StationListener(BinaryServer):  # type: ignore[misc]
    """Listens, and serves each connection with a `StationProtocol`."""

    def _make_protocol(self) -> StationProtocol:
        return StationProtocol(
            self.iserver, self._policies, self.clients, self.closing_tasks, self.limits
        )


class StationSession(InternalSession):  # type: ignore[misc]
    """Sends a client's reads and writes through the handshake.

    To the handshake, a session that is resumed on a new connection is a new client. It may write a
    Trigger that it has held since the old connection broke, for a part that has moved on.
    """

    def __init__(self, server: StationServer, peer: tuple[str, int]) -> None:
        super().__init__(server, server.aspace, server.subscription_service, peer)
        # Whoever knows the token can resume the session, and asyncua merely counts them up.
        self.auth_token = ua.NodeId(secrets.token_bytes(32), 0, ua.NodeIdType.ByteString)
        self.external = True
        server.register_external_session(self)
        self._server = server
        self.connection: StationConnection | None = None

    @property
    def client(self) -> Client:
        """Who the session is to the handshake. Only a session that is signed in is anyone."""
        if self.connection is None:
            raise ServiceError(ua.StatusCodes.BadSessionNotActivated)
        return self.connection.client

    async def activate_session(self, params: Any, peer_certificate: bytes | None) -> Any:
        """Sign in on the connection that asks, and cut the one that had the session before."""
        connection = _current_connection.get()
        self._server.security.check_certificate(peer_certificate, connection.client.address)
        result = await super().activate_session(params, peer_certificate)
        if self.connection not in (None, connection):
            self.connection.cut()
            self.detach()
        self.connection = connection
        self._server.connected_sessions.add(self)
        return result

    def detach(self) -> None:
        """Let go of the connection, and with it the client's command."""
        if self.connection is not None:
            self._server.link.close(self.client)
        self.connection = None
        self._server.connected_sessions.discard(self)

    async def close_session(self, delete_subs: bool = True) -> None:
        """End the session."""
        self.detach()
        await super().close_session(delete_subs)

    async def read(self, params: Any) -> Any:
        """All signals in one request are of one moment."""
        if any(_is_value(item) and item.NodeId in SIGNAL_IDS for item in params.NodesToRead):
            await self._server.update_nodes(self.client)
        return await super().read(params)

    async def create_monitored_items(self, params: Any) -> Any:
        """A new subscriber is sent the present values, and so has been shown them."""
        await self._server.update_nodes(None)
        return await super().create_monitored_items(params)

    async def write(self, params: Any) -> Any:
        """Take all commands of a request at once, or none: no Trigger without its part number."""
        items = params.NodesToWrite
        faults = [_fault_of(item) for item in items]
        outcome = ua.StatusCodes.Good
        if any(faults):
            outcome = ua.StatusCodes.BadOperationAbandoned
        elif items:
            values = {COMMAND_FIELDS[item.NodeId]: _value_of(item) for item in items}
            try:
                self._server.link.write(self.client, values)
            except NotInCommandError:
                outcome = ua.StatusCodes.BadResourceUnavailable
            await self._server.update_nodes(None)
        return [ua.StatusCode(fault or outcome) for fault in faults]


def _is_value(item: Any) -> bool:
    return bool(item.AttributeId == ua.AttributeIds.Value)


def _value_of(item: Any) -> Any:
    """Clients send an empty text as a null String too."""
    variant = item.Value.Value
    if variant is None:
        return None
    is_null_text = variant.VariantType == ua.VariantType.String and variant.Value is None
    return "" if is_null_text else variant.Value


def _fault_of(item: Any) -> int | None:
    """Return the status code that refuses a write. Any type of whole number serves for a number."""
    field = COMMAND_FIELDS.get(item.NodeId)
    if field is None or not _is_value(item):
        return ua.StatusCodes.BadNotWritable
    value = _value_of(item)
    if variant_type(field) == ua.VariantType.Boolean:
        return None if isinstance(value, bool) else ua.StatusCodes.BadTypeMismatch
    if variant_type(field) == ua.VariantType.String:
        if not isinstance(value, str):
            return ua.StatusCodes.BadTypeMismatch
        return None if len(value) <= MAX_SERIAL_LENGTH else ua.StatusCodes.BadOutOfRange
    if type(value) is not int:
        return ua.StatusCodes.BadTypeMismatch
    return None if 0 <= value <= _LARGEST[field] else ua.StatusCodes.BadOutOfRange

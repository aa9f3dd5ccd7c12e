"""The HTTP server: uvicorn on a thread of its own, its limits on slow clients, and its TLS.

The limits bound its memory. They are no defence against a deliberate flood.
"""

import asyncio
import ipaddress
import logging
import socket
import ssl
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import uvicorn
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from boxwright.errors import BoxwrightError, InputError
from boxwright.station.event_loop import new_event_loop
from boxwright.station.service_tables import SELF_SIGNED, HttpTable
from boxwright.storage.files import write_file
from boxwright.storage.secrets import write_secret
from boxwright.workers import Supervisor, Worker

# Past this many connections, uvicorn answers 503 at once.
_MAX_CONNECTIONS = 256
# On stopping, requests get this long to finish.
_STOP_SECONDS = 3
# These hosts mean every address of the computer, and a browser cannot open them.
_OWN_ADDRESSES = {"0.0.0.0": "127.0.0.1", "::": "::1"}

# The time to send a request's headers. It is longer than a connection is kept alive when idle.
REQUEST_SECONDS = 20.0
KEEP_ALIVE_SECONDS = 15
# The time for which a client may leave an answer unread, once every buffer on the way is full.
UNREAD_SECONDS = 10.0

CERTIFICATE_FILE = "https.crt"
KEY_FILE = "https.key"

# Nobody renews it, and a line must not stop on the day that it ends.
_LIFETIME = timedelta(days=20 * 365)
# Clients' clocks may be behind.
_HEAD_START = timedelta(days=2)


class ImpatientConnection(H11Protocol):
    """A connection that is cut when its client stalls. uvicorn itself would wait for ever."""

    _request_timer: asyncio.TimerHandle | None = None
    _unread_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # uvicorn logs requests, whatever its settings, once a program gives its logger a handler.
        self.access_log = False
        self._expect_request()

    def on_response_complete(self) -> None:
        self._expect_request()
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unread_timer = self.loop.call_later(UNREAD_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        _cancel(self._unread_timer)

    def connection_lost(self, exc: Exception | None) -> None:
        _cancel(self._request_timer)
        _cancel(self._unread_timer)
        super().connection_lost(exc)

    def _expect_request(self) -> None:
        _cancel(self._request_timer)
        self._request_timer = self.loop.call_later(REQUEST_SECONDS, self._cut_if_no_request)

    def _cut_if_no_request(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.abort()


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer is not None:
        timer.cancel()


class WebServer:
    """Serves an app where `[http]` says, over HTTPS if there is a `tls` context."""

    def __init__(self, app: ASGIApp, table: HttpTable, tls: ssl.SSLContext | None = None) -> None:
        self._config = uvicorn.Config(
            app,
            http=ImpatientConnection,
            ws="none",
            lifespan="off",
            log_config=None,
            # An access log would hold whatever a client put into a URL, perhaps its token.
            access_log=False,
            # Or any local client could choose the address that a change is recorded under.
            proxy_headers=False,
            server_header=False,
            limit_concurrency=_MAX_CONNECTIONS,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        self._table = table
        self._tls = tls
        self._server = uvicorn.Server(self._config)
        self._worker: Worker | None = None

    def start(self, supervisor: Supervisor) -> str:
        """Listen, and return the address. Raise if that cannot be done."""
        # Each warns of every malformed request, which would let any client fill the log.
        for library in ("uvicorn.error", "python_multipart"):
            logging.getLogger(library).setLevel(logging.ERROR)
        self._config.load()
        self._config.ssl = self._tls
        listener = _listen(self._table.host, self._table.port)
        host, port = self._table.host, listener.getsockname()[1]
        host = _OWN_ADDRESSES.get(host, host)
        self._worker = supervisor.start(
            "the HTTP server", lambda: self._serve(listener), stops_line=False
        )
        while not self._server.started:
            time.sleep(0.005)
            if self._worker.trouble is not None:
                raise BoxwrightError("the HTTP server ended as it started. The log says why")
        scheme = "http" if self._config.ssl is None else "https"
        return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"

    def stop(self) -> None:
        """Stop listening, and wait for the requests in hand."""
        self._server.should_exit = True
        if self._worker is not None:
            self._worker.join()

    def _serve(self, listener: socket.socket) -> None:
        with listener, asyncio.Runner(loop_factory=new_event_loop) as runner:
            runner.run(self._server.serve([listener]))
        if not self._server.should_exit:
            raise BoxwrightError("nobody asked it to")


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise InputError(
            f"HTTP cannot listen on {host}, port {port}: {error}. Stop the program that uses the "
            "port, or change host or port under [http]"
        ) from None
    # Connections inherit this. Without it, an answer's body can wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_context(table: HttpTable, folder: Path, output: Path) -> ssl.SSLContext | None:
    """Load the table's certificate, if it has one. A self-signed one is kept in `output`."""
    if table.certificate is None:
        return None
    if table.certificate == SELF_SIGNED:
        certificate, key = output / CERTIFICATE_FILE, output / KEY_FILE
        if not (certificate.exists() and key.exists()):
            _write_self_signed(table, certificate, key)
    else:
        certificate, key = folder / table.certificate, folder / str(table.private_key)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # Without a password given here, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InputError(
            f"HTTPS cannot use {certificate} with {key}: {error.strerror}. They must be PEM files "
            "that belong together, and the key must have no password"
        ) from None
    return context


def _write_self_signed(table: HttpTable, certificate_file: Path, key_file: Path) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string("CN=Boxwright station")
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _HEAD_START)
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName(_names_of(table)), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    certificate_file.unlink(missing_ok=True)  # A crash must not leave it beside another key.
    write_secret(key_file, key.private_bytes(pem, form, serialization.NoEncryption()))
    write_file(certificate_file, certificate.public_bytes(pem))


def _names_of(table: HttpTable) -> list[x509.GeneralName]:
    """Return the names and addresses under which a client may reach the station."""
    own = ("localhost", "127.0.0.1", "::1", socket.gethostname())
    names: list[x509.GeneralName] = []
    for name in dict.fromkeys((table.host, *table.host_names, *own)):
        try:
            names.append(x509.IPAddress(ipaddress.ip_address(name)))
        except ValueError:
            with suppress(UnicodeError):  # No client could look such a name up.
                names.append(x509.DNSName(name.encode("idna").decode()))
    return names

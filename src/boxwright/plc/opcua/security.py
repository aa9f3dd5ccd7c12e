"""Who may connect over OPC UA, and how. With a certificate, all is signed and encrypted.

A client on another computer needs the password and a certificate in `opcua-trusted/`, as PEM or
DER. Only that very certificate is trusted, whatever its issuer and its dates. The folder is read at
each connection, so a change needs no restart.
"""

import hashlib
import hmac
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asyncua import ua
from asyncua.common.utils import ServiceError
from asyncua.crypto.permission_rules import User, UserRole
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtendedKeyUsageOID

from boxwright.errors import FileError
from boxwright.station.service_tables import OpcUaTable
from boxwright.storage.files import MB, read_bytes, write_file
from boxwright.storage.secrets import is_loopback

if TYPE_CHECKING:
    from boxwright.station.station import StationCore

logger = logging.getLogger(__name__)

TRUSTED_FOLDER = "opcua-trusted"
REJECTED_FOLDER = "opcua-rejected"

_POLICIES = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
]
_LEAST_KEY_BITS = 2048
# So many refused clients get a file and an alarm in one run, so that none can fill the disk.
_MAX_REJECTED = 20
_USUAL_APPLICATION_URI = "urn:boxwright:server"


class ServerSecurity:
    """The certificate, key and user of an `[opcua]` table, and the clients that are trusted."""

    def __init__(self, table: OpcUaTable, station: "StationCore") -> None:
        folder, output = station.settings.folder, station.settings.output
        self.application_uri = _USUAL_APPLICATION_URI
        self._station = station
        self._checks_clients = table.check_certificate
        # Trust is a setting. It must not leave with an output folder that is archived.
        self._trusted, self._rejected = folder / TRUSTED_FOLDER, output / REJECTED_FOLDER
        self._refused: set[tuple[str, Path]] = set()
        self._user = table.user
        self._password = None if table.password is None else table.password.read(folder)
        self._certificate: x509.Certificate | None = None
        self._key: rsa.RSAPrivateKey | None = None
        if table.certificate is not None and table.private_key is not None:
            self._certificate = _read_certificate(folder / table.certificate)
            self._key = _read_key(folder / table.private_key, self._certificate)
            self.application_uri = _application_uri(folder / table.certificate, self._certificate)
            _warn_if_strict_clients_refuse(folder / table.certificate, self._certificate)

    def apply_to(self, server: Any) -> None:
        """Make the server offer nothing but what the table allows."""
        is_open = self._certificate is None
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity] if is_open else _POLICIES)
        token = ua.AnonymousIdentityToken if self._user is None else ua.UserNameIdentityToken
        server.set_identity_tokens([token])
        server.iserver.certificate = self._certificate
        server.iserver.private_key = self._key
        server.iserver.user_manager = self

    def get_user(
        self, _server: Any, username: str | None, password: str | None, certificate: bytes | None
    ) -> Any:
        """Return the user to asyncua, or `None` to refuse the session.

        asyncua opens a plain channel for anyone, so that clients can list the endpoints, and would
        allow a session on it too. Only an encrypted channel has the client's certificate.
        """
        if self._certificate is not None and not certificate:
            return None
        if self._user is not None:
            is_user = _is_same(username, self._user)
            if not _is_same(password, self._password or "") or not is_user:
                return None
        return User(role=UserRole.User, name=username)

    def check_certificate(self, certificate: bytes | None, address: str) -> None:
        """Refuse a client on another computer unless its certificate is in the trusted folder.

        A refused certificate is put where an engineer can look at it, and move it over.
        """
        if certificate is None or not self._checks_clients or is_loopback(address):
            return  # `get_user` refuses a client that should have a certificate and has none.
        alarm = f"opcua_untrusted:{address}"
        # A client may send the certificates of its issuers after its own.
        if any(certificate.startswith(trusted) for trusted in self._trusted_certificates()):
            self._station.clear_alarm(alarm)
            return
        # Clients show this thumbprint for their own certificate.
        file = self._rejected / f"{hashlib.sha1(certificate).hexdigest()}.der"
        if len(self._refused) < _MAX_REJECTED or (address, file) in self._refused:
            self._refused.add((address, file))
            with suppress(OSError):  # A full disk has an alarm of its own.
                write_file(file, certificate)
                self._trusted.mkdir(exist_ok=True)
            message = f"OPC UA refused the client at {address}: its certificate is not trusted"
            cure = f"If it is your PLC, move {file} to {self._trusted}"
            self._station.raise_alarm(alarm, message, cure, needs_reset=True)
        raise ServiceError(ua.StatusCodes.BadSecurityChecksFailed)

    def _trusted_certificates(self) -> Iterator[bytes]:
        """The folder is read at each sign-in, so trusting a client needs no restart."""
        for path in sorted(self._trusted.glob("*")):
            try:
                yield _read_certificate(path).public_bytes(serialization.Encoding.DER)
            except FileError as error:
                logger.warning("%s", error)


def _is_same(given: str | None, wanted: str) -> bool:
    return hmac.compare_digest((given or "").encode(), wanted.encode())


def _read_pem_or_der(
    path: Path, read_pem: Callable[[bytes], Any], read_der: Callable[[bytes], Any]
) -> Any:
    """Return what the file holds, or `None` if it cannot be understood."""
    content = read_bytes(path, 1 * MB)
    try:
        return read_pem(content) if b"-----BEGIN" in content else read_der(content)
    except (ValueError, TypeError):
        return None


def _read_certificate(path: Path) -> x509.Certificate:
    found = _read_pem_or_der(path, x509.load_pem_x509_certificate, x509.load_der_x509_certificate)
    if found is None:
        raise FileError(path, "is not a certificate", "Give one in PEM or DER form")
    return found


def _read_key(path: Path, certificate: x509.Certificate) -> rsa.RSAPrivateKey:
    key = _read_pem_or_der(
        path,
        lambda content: serialization.load_pem_private_key(content, None),
        lambda content: serialization.load_der_private_key(content, None),
    )
    if not isinstance(key, rsa.RSAPrivateKey) or key.key_size < _LEAST_KEY_BITS:
        cure = f"Give an RSA key of at least {_LEAST_KEY_BITS} bits, without a passphrase"
        raise FileError(path, "is not a key that OPC UA can use", cure)
    if key.public_key() != certificate.public_key():
        raise FileError(path, "is not the certificate's key", "Give the key that was made with it")
    return key


def _application_uri(path: Path, certificate: x509.Certificate) -> str:
    """Clients refuse a server whose URI is not the one in its certificate."""
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            for uri in extension.value.get_values_for_type(x509.UniformResourceIdentifier):
                return uri
    cure = "Make it with subjectAltName=URI:urn:boxwright:line1, as the manual's page on PLCs shows"
    raise FileError(path, "has no application URI, which OPC UA clients insist on", cure)


def _warn_if_strict_clients_refuse(path: Path, certificate: x509.Certificate) -> None:
    """A PLC that trusts such a certificate works with it, so this does not end the start."""
    values = [extension.value for extension in certificate.extensions]
    is_authority = any(isinstance(value, x509.BasicConstraints) and value.ca for value in values)
    uses = [use for value in values if isinstance(value, x509.ExtendedKeyUsage) for use in value]
    if is_authority or ExtendedKeyUsageOID.SERVER_AUTH not in uses:
        logger.warning(
            "Strict OPC UA clients will refuse %s, which is a CA's or lacks serverAuth. Make a new "
            "one as the manual's page on PLCs shows",
            path,
        )

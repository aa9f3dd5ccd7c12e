"""The tables of a station's file for its services: `[http]`, the PLC's links and `[mqtt]`.

Their docstrings become `docs/keys.md`. One rule holds in all of them: a secret goes to another
computer only encrypted, unless the table says `tls = false`.
"""

import ipaddress
import re
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from boxwright.storage.secrets import Secret, is_loopback
from boxwright.storage.tables import ONE_OR_MANY, Flag, SettingError, Table, Text, between, one_of

EXAMPLE = """\
# The operator's page and the HTTP interface, at http://127.0.0.1:8700. To change a recipe there,
# sign in with the file configure.token, which the first start makes in the output folder.
[http]
port = 8700
# host = "0.0.0.0"                    # lets other machines in, over HTTPS and with tokens
# host_names = ["line1.example.com"]  # the names under which they reach this one
# certificate = "line1.crt"           # without it and its key, the station signs one itself
# private_key = "line1.key"
# max_upload_mb = 64

# [[http.tokens]]
# name = "panel"                      # records of changes say this name
# right = "operate"                   # "view", "operate" or "configure"
# token = { env = "PANEL_TOKEN" }     # or { file = "panel.token" }

# The PLC's handshake over Modbus TCP. Try it with: boxwright plc-test 127.0.0.1:5020
# [modbus]
# port = 5020
# host = "0.0.0.0"                    # lets other machines in, and then needs allowed_clients
# allowed_clients = ["192.168.0.10"]  # the PLC's address

# The same handshake over OPC UA.
# [opcua]
# port = 4840
# host = "0.0.0.0"                    # lets other machines in, and then needs the four keys below
# certificate = "opcua.crt"
# private_key = "opcua.key"
# user = "plc"
# password = { env = "OPCUA_PASSWORD" }

# A Siemens PLC, whose two data blocks the station polls. `boxwright plc-code` writes its program.
# [s7]
# host = "192.168.0.10"
# slot = 1                            # 2 for an S7-300
# commands_db = 1
# signals_db = 2

# The same with two tags of an Allen-Bradley Logix controller.
# [logix]
# host = "192.168.0.10"
# slot = 0
# commands_tag = "BoxwrightCommands"
# signals_tag = "BoxwrightSignals"

# Every record, and the station's state, for the plant's other systems.
# [mqtt]
# host = "broker.example.com"
# topic = "plant/line1"
# tls = true
# user = "line1"
# password = { env = "MQTT_PASSWORD" }
"""

# Each right includes the ones before it.
RIGHTS = ("view", "operate", "configure")
Right: TypeAlias = Literal["view", "operate", "configure"]
# The `certificate` of an `[http]` table whose station makes its own.
SELF_SIGNED = "self-signed"

# A PLC is told what failed in the bits 0 to 31, and is sent this many values.
LAST_BIT = 31
VALUE_COUNT = 8

_MAX_TOPIC_LENGTH = 1000
# A longer name would not fit into one request with its block.
_MAX_TAG_LENGTH = 200


def _as_host(value: Any) -> str:
    """The message leaves the value out, since a URL may hold a password."""
    host = value.strip().strip("[]") if isinstance(value, str) else ""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        if not re.fullmatch(r"[\w.-]+", host):
            cure = (
                'Write it alone and in quotes, such as "192.168.0.5" or "line1.example.com", '
                "without a scheme, user, password or port"
            )
            raise SettingError("is not a computer's name or address", cure) from None
    return host


def _check_address_or_network(text: str) -> str:
    try:
        network = ipaddress.ip_network(text.strip(), strict=False)
    except ValueError:
        cure = 'Write an address such as "192.168.0.10", or a network such as "192.168.0.0/24"'
        raise SettingError(f"has {text!r}", cure) from None
    if network.prefixlen == 0:
        raise SettingError(f"has {text!r}, which lets every machine in", "Write the PLC's address")
    return str(network)


def _check_topic(topic: str) -> str:
    has_wildcard = "+" in topic or "#" in topic
    is_plain = topic.isprintable() and not has_wildcard and not topic.startswith("$")
    if not is_plain or not topic.strip("/ ") or len(topic) > _MAX_TOPIC_LENGTH:
        cure = 'Write a topic such as "plant/line1", without +, # or a leading $'
        raise SettingError(f"is {topic!r}", cure)
    return topic.rstrip("/")


def _check_tag(tag: str) -> str:
    """Without an index or a bit's number, a tag can only mean a whole array."""
    is_name = re.fullmatch(r"(Program:\w+\.)?[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", tag, re.ASCII)
    if not is_name or len(tag) > _MAX_TAG_LENGTH:
        cure = 'Write the name of a whole DINT[32] tag, such as "BoxwrightCommands"'
        raise SettingError(f"is {tag!r}", cure)
    return tag


def _check_pair(table: Table, first: str, second: str) -> None:
    """Each of the two keys is of no use without the other."""
    for given, other in ((first, second), (second, first)):
        if getattr(table, given) is not None and getattr(table, other) is None:
            raise SettingError("is missing", f"Add it, since there is a {given}", other)


def _names_other_host(values: Any) -> bool:
    """Whether a table, as it was written, has a `host` that is not loopback."""
    host = values.get("host") if isinstance(values, dict) else None
    return isinstance(host, str) and not is_loopback(host.strip())


_Host: TypeAlias = Annotated[str, BeforeValidator(_as_host)]
_Port: TypeAlias = Annotated[int, between(0, 65535, whole=True)]
_QueueSize: TypeAlias = Annotated[int, between(1, 1000, whole=True)]
_Seconds: TypeAlias = Annotated[float, between(0.1, 3600)]
_Network: TypeAlias = Annotated[Text, AfterValidator(_check_address_or_network)]


class TokenTable(Table):
    """`[[http.tokens]]`: who holds a token, and what it lets them do.

    Attributes:
        name: who holds the token. Records of changes give this name.
        right: `view`, `operate` or `configure`. Each includes the ones before it.
        token: where the token is kept. It needs at least 16 ASCII characters.
    """

    name: Text
    right: Annotated[Right, one_of(*RIGHTS)]
    token: Secret


class HttpTable(Table):
    """`[http]`: where the station listens, who may use it, and how much they may send.

    Attributes:
        host: the address to listen on. Any but loopback needs `tokens`.
        port: the port to listen on. With 0, any free port is taken.
        host_names: the names by which clients reach the station. List an address only to have it in
            the self-signed certificate.
        tokens: who may connect. Without any, only this computer can.
        tls: whether to serve HTTPS. It is on unless `host` is loopback. With `false`, anyone on the
            network can read the tokens.
        certificate: your own certificate, as a PEM file. Without it, the station signs one itself.
        private_key: that certificate's key, as a PEM file without a password.
        max_upload_mb: the most that a part's images may take in one request, with up to 64 views. A
            `.job` file may have 2,000 MB.
        max_uploads: how many uploads may be arriving at once.
        upload_seconds: the time in which a request's body must arrive. A `.job` file gets 30
            minutes.
    """

    host: _Host = "127.0.0.1"
    port: _Port = 8700
    host_names: Annotated[list[_Host], ONE_OR_MANY] = Field(default_factory=list)
    tokens: Annotated[list[TokenTable], ONE_OR_MANY] = Field(default_factory=list)
    tls: Flag | None = None
    certificate: Text | None = None
    private_key: Text | None = None
    max_upload_mb: Annotated[float, between(0.001, 2000)] = 64
    max_uploads: Annotated[int, between(1, 64, whole=True)] = 8
    upload_seconds: Annotated[float, between(0.1, 600)] = 20

    @model_validator(mode="before")
    @classmethod
    def _encrypt_for_other_machines(cls, values: Any) -> Any:
        is_table = isinstance(values, dict)
        if is_table and values.get("tls", _names_other_host(values)) is True:
            has_key = "private_key" in values
            return values if has_key else {"certificate": SELF_SIGNED} | values
        return values

    @model_validator(mode="after")
    def _check_other_machines_need_tokens(self) -> Self:
        if self.tokens:
            return self
        cure = "Add [[http.tokens]] with a name, a right and a token"
        if not is_loopback(self.host):
            cause = f"is {self.host!r}, which other machines can reach, and there are no tokens"
            raise SettingError(cause, f'{cure}, or write "127.0.0.1"', "host")
        if not all(is_loopback(name) for name in self.host_names):
            cause = "lets other machines in through a proxy, and there are no tokens"
            raise SettingError(cause, cure, "host_names")
        return self

    @model_validator(mode="after")
    def _check_certificate(self) -> Self:
        if self.certificate != SELF_SIGNED:
            _check_pair(self, "certificate", "private_key")
        if self.tls is False and self.certificate is not None:
            raise SettingError("is false, though there is a certificate", "Remove one", "tls")
        return self


class ModbusTable(Table):
    """`[modbus]`: where the station listens for the PLC, and who may connect.

    Attributes:
        host: the address to listen on. Any but loopback needs `allowed_clients`.
        port: the port to listen on. 502 needs privileges on Linux.
        allowed_clients: the addresses or networks that may connect.
        queue_size: how many parts may lie between Trigger and Result ack.
        takeover_seconds: how long the client in command may be silent before another can write.
    """

    host: _Host = "127.0.0.1"
    port: _Port = 5020
    allowed_clients: Annotated[list[_Network], ONE_OR_MANY] = Field(default_factory=list)
    queue_size: _QueueSize = 16
    takeover_seconds: _Seconds = 2.0

    @model_validator(mode="after")
    def _check_other_machines_are_listed(self) -> Self:
        if not is_loopback(self.host) and not self.allowed_clients:
            cause = f"is {self.host!r}, which other machines can reach, and Modbus has no passwords"
            cure = 'List the PLC in allowed_clients, or write "127.0.0.1"'
            raise SettingError(cause, cure, "host")
        return self


class OpcUaTable(Table):
    """`[opcua]`: where the OPC UA server listens, its certificate, and its one user.

    Attributes:
        host: the address to listen on. Any but loopback needs a certificate and a user.
        port: the port to listen on.
        certificate: the server's certificate, as PEM or DER.
        private_key: that certificate's key.
        check_certificate: whether a client on another computer needs a trusted certificate.
        user: the name with which clients sign in.
        password: that user's password.
        queue_size: how many parts may lie between Trigger and Result ack.
        takeover_seconds: how long the client in command may be silent before another can write.
    """

    host: _Host = "127.0.0.1"
    port: _Port = 4840
    certificate: Text | None = None
    private_key: Text | None = None
    check_certificate: Flag = True
    user: Text | None = None
    password: Secret | None = None
    queue_size: _QueueSize = 16
    takeover_seconds: _Seconds = 2.0

    @model_validator(mode="after")
    def _check_other_machines_need_security(self) -> Self:
        _check_pair(self, "certificate", "private_key")
        _check_pair(self, "user", "password")
        if not is_loopback(self.host) and (self.certificate is None or self.user is None):
            cause = f"is {self.host!r}, which other machines can reach"
            cure = 'Add a certificate, private_key, user and password, or write "127.0.0.1"'
            raise SettingError(cause, cure, "host")
        if self.user is not None and self.certificate is None:
            cure = "Add it and a private_key, so that the password travels encrypted"
            raise SettingError("is missing", cure, "certificate")
        return self


class PolledTable(Table):
    """What `[s7]` and `[logix]` share: where the PLC is, and how the station polls it.

    Attributes:
        host: the PLC's address.
        port: its port.
        poll_seconds: the time from one read of the Commands block to the next.
        timeout: the seconds after which a request is given up, with its connection. A Trigger
            that may be older than this, or than `trigger_window`, is missed.
        queue_size: how many parts may lie between Trigger and Result ack.
    """

    host: _Host = "127.0.0.1"
    port: Annotated[int, between(1, 65535, whole=True)]
    poll_seconds: Annotated[float, between(0.001, 0.25)] = 0.01
    timeout: Annotated[float, between(0.05, 60)] = 1.0
    queue_size: _QueueSize = 16


class S7Table(PolledTable):
    """`[s7]`: a Siemens PLC, and the numbers of its two data blocks.

    Attributes:
        port: the PLC's port.
        rack: the CPU's rack.
        slot: the CPU's slot: 1 for an S7-1200 or 1500, and 2 for an S7-300.
        commands_db: the data block that the station reads.
        signals_db: the data block that the station writes.
    """

    port: Annotated[int, between(1, 65535, whole=True)] = 102
    rack: Annotated[int, between(0, 7, whole=True)] = 0
    slot: Annotated[int, between(0, 31, whole=True)] = 1
    commands_db: Annotated[int, between(1, 65535, whole=True)] = 1
    signals_db: Annotated[int, between(1, 65535, whole=True)] = 2

    @model_validator(mode="after")
    def _check_blocks_differ(self) -> Self:
        if self.commands_db == self.signals_db:
            raise SettingError("is the same as commands_db", "Give each its own", "signals_db")
        return self


class LogixTable(PolledTable):
    """`[logix]`: an Allen-Bradley controller, and the names of its two tags.

    Attributes:
        port: the controller's port.
        slot: the controller's slot.
        commands_tag: the DINT[32] that the station reads.
        signals_tag: the DINT[32] that the station writes.
    """

    port: Annotated[int, between(1, 65535, whole=True)] = 44818
    slot: Annotated[int, between(0, 255, whole=True)] = 0
    commands_tag: Annotated[Text, AfterValidator(_check_tag)] = "BoxwrightCommands"
    signals_tag: Annotated[Text, AfterValidator(_check_tag)] = "BoxwrightSignals"

    @model_validator(mode="after")
    def _check_blocks_differ(self) -> Self:
        if self.commands_tag.lower() == self.signals_tag.lower():
            raise SettingError("is the same as commands_tag", "Give each its own", "signals_tag")
        return self


class JobPlcTable(Table):
    """A job's `plc`: which of its classes and checks the PLC is told of, and in what order.

    Attributes:
        bits: up to 32 classes and checks, from bit 0. By default all of them, classes first.
        values: up to eight checks whose values are sent. By default the first that give numbers.
        code: the code check whose text is sent. By default the one that names the part.
    """

    bits: Annotated[list[Text], ONE_OR_MANY] | None = None
    values: Annotated[list[Text], ONE_OR_MANY] | None = None
    code: Text | None = None

    @model_validator(mode="after")
    def _check_lists_fit(self) -> Self:
        for key, most in (("bits", LAST_BIT + 1), ("values", VALUE_COUNT)):
            names = getattr(self, key) or []
            if len(names) > most:
                raise SettingError(f"has {len(names)} names", f"Choose {most} at most", key)
            if len(set(names)) < len(names):
                raise SettingError("has a name twice", "Give each once", key)
        return self


class MqttTable(Table):
    """`[mqtt]`: the broker, how to sign in to it, and the topic under which to publish.

    Attributes:
        host: the broker's name or address.
        port: the broker's port, if it is not 1883, or 8883 with TLS.
        topic: the start of both topics. Give each station its own.
        retain: write `false` for a broker that hangs up on retained messages. The state is then
            also sent every 10 seconds.
        tls: whether to encrypt. A password for another computer turns it on, unless you write
            `false`.
        check_certificate: with `false`, anyone on the network can pose as the broker.
        ca_certificate: a PEM file with the authority that signed the broker's certificate. Without
            it, the system's authorities are trusted.
        certificate: a PEM file, for a broker that asks for the client's certificate.
        private_key: that certificate's key.
        user: the name to sign in with.
        password: that user's password.
    """

    host: _Host = "127.0.0.1"
    port: Annotated[int, between(1, 65535, whole=True)] | None = None
    topic: Annotated[Text, AfterValidator(_check_topic)] = "boxwright"
    retain: Flag = True
    tls: Flag = False
    check_certificate: Flag = True
    ca_certificate: Text | None = None
    certificate: Text | None = None
    private_key: Text | None = None
    user: Text | None = None
    password: Secret | None = None

    @property
    def broker_port(self) -> int:
        """The port that was given, or else the usual one."""
        if self.port is not None:
            return self.port
        return 8883 if self.tls else 1883

    @model_validator(mode="before")
    @classmethod
    def _encrypt_password_for_other_machine(cls, values: Any) -> Any:
        if _names_other_host(values) and "password" in values:
            return {"tls": True} | values
        return values

    @model_validator(mode="after")
    def _check_keys_fit_together(self) -> Self:
        _check_pair(self, "certificate", "private_key")
        if self.password is not None and self.user is None:
            raise SettingError("is missing", "Add it, since there is a password", "user")
        if not self.tls and (self.ca_certificate is not None or self.certificate is not None):
            raise SettingError("is false, though there is a certificate", "Write tls = true", "tls")
        return self

"""`[[cameras]]`: one camera's settings in station.toml."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, model_validator

from boxwright.sources.cameras.camera import Trigger
from boxwright.sources.cameras.industrial.device import FeatureValue
from boxwright.sources.frame import Features
from boxwright.storage.secrets import Secret
from boxwright.storage.tables import Flag, SettingError, Table, Text, between, one_of

EXAMPLE = """\
[[cameras]]         # Optional. Several cameras give one part several views.
name = "top"
kind = "replay"     # A folder's images in name order. Also: folder, stream, genicam, basler.
path = "samples"
# loop = true       # Start again after the last image.
"""

Kind: TypeAlias = Literal["replay", "folder", "stream", "genicam", "basler"]

_INDUSTRIAL_KEYS = ("serial", "trigger_source", "trigger_counter", "stall", "features")
# For each kind: the keys that it needs, and those that it may have.
_NEEDED_KEYS = {"replay": ("path",), "folder": ("path",), "stream": ("address", "delay")} | {
    "genicam": ("producer",),
    "basler": (),
}
_OPTIONAL_KEYS = {
    "replay": ("loop", "interval"),
    "folder": ("poll",),
    "stream": (
        "user",
        "password",
        "tls",
        "check_certificate",
        "ca_certificate",
        "stall",
        "options",
    ),
    "genicam": _INDUSTRIAL_KEYS,
    "basler": _INDUSTRIAL_KEYS,
}
_TRIGGERS = {
    "replay": ("software", "hardware", "free"),
    "folder": ("hardware", "software"),
    "stream": ("software", "free"),
    "genicam": ("software", "hardware", "free"),
    "basler": ("software", "hardware", "free"),
}
_ADDRESS = re.compile(r"(?i:rtsps?|https?)://([\w.-]+|\[[\w:.%]+\])(:\d+)?([/?]\S*)?|/dev/\S+")
_NAME = re.compile(r"\w[\w .-]{0,63}")


def _as_settings_in_order(value: Any) -> Features:
    """A list of tables lets one name be set twice, as a selector must be."""
    settings = []
    for table in value if isinstance(value, list) else [value]:
        if not isinstance(table, dict):
            raise SettingError(f"is {value!r}", "Write a table, such as { ExposureTime = 2000 }")
        for name, setting in table.items():
            if not isinstance(setting, FeatureValue):
                cure = "Write a number, true, false or text in quotes"
                raise SettingError(f"is {setting!r}", cure, name)
            settings.append((name, setting))
    return tuple(settings)


SettingsInOrder: TypeAlias = Annotated[Features, BeforeValidator(_as_settings_in_order)]


def left_behind(earlier: Features, later: Features) -> str | None:
    """Name a feature that `earlier` sets, and that setting `later` would leave as it is.

    >>> left_behind((("Gain", 6), ("ExposureTime", 900)), (("Gain", 0),))
    'ExposureTime'
    """
    if ("UserSetLoad", True) in later:  # That sets every feature.
        return None
    set_later = list(_with_selectors(later))
    for name, selectors in _with_selectors(earlier):
        if not any(name == other and selectors <= theirs for other, theirs in set_later):
            return name
    return None


def _with_selectors(features: Features) -> Iterator[tuple[str, set[tuple[str, FeatureValue]]]]:
    """A selector says which of several values a name stands for, as of red's or blue's gain."""
    selectors: dict[str, FeatureValue] = {}
    for name, value in features:
        if name.endswith("Selector"):
            selectors[name] = value
        # The standard names a selector as it does its features: GainSelector for Gain and GainAuto.
        stem = re.match(r"[A-Z]*[a-z]*", name)
        own = {pair for pair in selectors.items() if stem and pair[0].startswith(stem[0])}
        yield name, own - {(name, value)}


def _check_is_text(address: Any) -> str:
    """The usual message would repeat the wrong value, which may hold a password."""
    if not isinstance(address, str):
        raise SettingError("is not text", "Write one address, in quotes")
    return address


class CameraTable(Table):
    """One camera. Which keys it takes depends on its `kind`.

    Attributes:
        name: the camera's name in records, on the page and in the recipe's views.
        kind: `basler`, `genicam`, `stream`, `folder` or `replay`.
        trigger: `software`, `hardware` or `free`. It is `hardware` for a folder, or with
            `trigger_source` or `interval`, and otherwise `software`.
        path: for `folder` and `replay`: the folder of images. A replay gives them in name order.
        loop: for `replay`: start again after the last image.
        interval: for `replay`: the seconds between images that come without a trigger.
        poll: for `folder`: list the folder again and again, where file events do not work.
        address: for `stream`: `rtsp://` or `rtsps://`, `http://` or `https://` for MJPEG, or a
            device such as `/dev/video0`. Write `{password}` where a camera wants its password.
        user: for `stream`: the name to sign in with. MJPEG may use a Basic or a Digest login.
        password: for `stream`: that user's password.
        tls: for `stream`: `false` lets a password go to another computer unencrypted.
        check_certificate: for `stream`: with `false`, anyone on the network can pose as the camera.
        ca_certificate: for `stream`: a PEM file with the camera's certificate or its authority.
            Without it, the system's authorities are trusted.
        delay: for `stream`, required: the longest time in seconds from the lens to this computer.
        stall: a stream or a free-running camera is lost after this many seconds without a frame. So
            is a stream whose frames are this late.
        options: for `stream`: FFmpeg's options for RTSP and devices, such as `{ video_size =
            "1280x720" }`.
        producer: for `genicam`, required: the `.cti` file that the maker's software installs.
        serial: for `basler` and `genicam`: which camera to open, if several are found.
        trigger_source: for `basler` and `genicam`: the input of the hardware trigger, if not
            `"Line1"`.
        trigger_counter: for `basler` and `genicam`: a feature that counts the pulses on that input.
        features: for `basler` and `genicam`: the camera's own settings, which are set in order and
            read back. A float may come back rounded by 1%.
    """

    name: Text
    kind: Annotated[Kind, one_of(*_TRIGGERS)]
    trigger: Annotated[Trigger, one_of("software", "hardware", "free")] | None = None

    path: Text | None = None
    loop: Flag = False
    interval: Annotated[float, between(0.001, 86_400)] | None = None
    poll: Flag = False

    address: Annotated[str, BeforeValidator(_check_is_text)] | None = None
    user: Text | None = None
    password: Secret | None = None
    tls: Flag | None = None
    check_certificate: Flag = True
    ca_certificate: Text | None = None
    delay: Annotated[float, between(0, 60)] | None = None
    stall: Annotated[float, between(0.1, 600)] = 2.0
    options: SettingsInOrder = ()

    producer: Text | None = None
    serial: Text | None = None
    trigger_source: Text | None = None
    trigger_counter: Text | None = None
    features: SettingsInOrder = ()

    @property
    def trigger_in_use(self) -> Trigger:
        """The trigger that is written, or else the one that is usual for such a camera."""
        if self.trigger is not None:
            return self.trigger
        comes_by_itself = self.kind == "folder" or self.interval or self.trigger_source
        return "hardware" if comes_by_itself else "software"

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if not _NAME.fullmatch(self.name):
            cure = "Use up to 64 letters, digits, spaces, dots and dashes"
            raise SettingError(f"is {self.name!r}", cure, "name")
        self._check_keys()
        self._check_trigger()
        if self.address is not None:
            self._check_address(self.address)
        return self

    def _check_keys(self) -> None:
        own_keys = (*_NEEDED_KEYS[self.kind], *_OPTIONAL_KEYS[self.kind])
        for key in sorted(self.model_fields_set - {"name", "kind", "trigger", *own_keys}):
            cure = f"Remove it. Such a camera takes: {', '.join(own_keys)}"
            raise SettingError(f"is not a key of a {self.kind} camera", cure, key)
        for key in _NEEDED_KEYS[self.kind]:
            if getattr(self, key) in (None, ""):
                raise SettingError("is missing", f"A {self.kind} camera needs it", key)

    def _check_address(self, address: str) -> None:
        """No message repeats the address, which may hold a password."""
        if "@" in address:
            cure = 'Write them as user = "NAME" and password = { env = "NAME" }'
            raise SettingError("must not hold a user or a password", cure, "address")
        if not _ADDRESS.fullmatch(address):
            cure = "Start it with rtsp://, rtsps://, http://, https:// or /dev/, and use no spaces"
            raise SettingError("is no camera's address", cure, "address")
        is_encrypted = address.lower().startswith(("rtsps:", "https:"))
        if self.tls not in (None, is_encrypted):
            cure = "Remove it, or change the address. Only rtsps:// and https:// have TLS"
            raise SettingError("does not fit the address", cure, "tls")
        is_needed = self.user is not None or "{password}" in address
        if is_needed and self.password is None:
            raise SettingError(
                "is missing", 'Write { env = "NAME" } or { file = "path" }', "password"
            )
        if self.password is not None and not is_needed:
            raise SettingError("is missing", "Write whose password it is", "user")

    def _check_trigger(self) -> None:
        trigger = self.trigger_in_use
        if trigger not in _TRIGGERS[self.kind]:
            cure = f"A {self.kind} camera takes {' or '.join(map(repr, _TRIGGERS[self.kind]))}"
            raise SettingError(f"is {trigger!r}", cure, "trigger")
        if self.kind == "replay" and trigger != "software" and self.interval is None:
            raise SettingError("is missing", "Give the seconds between two images", "interval")
        if self.interval is not None and trigger == "software":
            raise SettingError("has no use with a software trigger", "Remove one", "interval")
        for key in ("trigger_source", "trigger_counter"):
            if getattr(self, key) is not None and trigger != "hardware":
                cure = 'Remove it, or write trigger = "hardware"'
                raise SettingError("is for a hardware trigger", cure, key)

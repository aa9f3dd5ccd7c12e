"""`IndustrialCamera`: the set-up, triggers and frames of a GenICam camera, on either driver."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from boxwright.errors import BoxwrightError, InputError, did_you_mean
from boxwright.sources.cameras.camera import Camera, CameraError, CameraLost
from boxwright.sources.cameras.industrial.counting import FrameIds, TriggerCounter
from boxwright.sources.cameras.industrial.device import Device, FeatureValue, RawFrame, plain_words
from boxwright.sources.cameras.industrial.driver_process import HANG_SECONDS, DriverProcess
from boxwright.sources.cameras.industrial.pixel_formats import (
    FORMATS,
    PixelFormat,
    format_named,
    pixels_of,
)
from boxwright.sources.cameras.tables import CameraTable
from boxwright.sources.frame import Features, Frame

_MOST_UNANSWERED_TRIGGERS = 3
_PREVIEW_SECONDS = 1.0

# Sensors round an exposure or a gain to their own steps.
_ROUNDING = 0.01
# The triggers that start exactly one frame, by the names that makers give them.
_FRAME_TRIGGERS = ("FrameStart", "ExposureStart")


class IndustrialCamera(Camera):
    """A GenICam camera, whose driver runs in a `DriverProcess`.

    A frame fails if its buffer is incomplete or is no plain image, as with GenDC or JPEG, and so
    does each frame that is missing from the camera's numbers. The camera is lost if those numbers
    repeat, run back or jump by over 1,000, or after three unanswered software triggers.

    Software triggers are sent one at a time. After an unanswered one, acquisition starts again, so
    that a late frame is not taken for the next part's. A camera that has no software trigger starts
    acquiring anew for each part, which is slower.

    Args:
        table: the camera's settings.
        connect: opens the driver with a serial number, or with None for the only camera there is.
    """

    overrun_seconds = 2 * HANG_SECONDS

    def __init__(self, table: CameraTable, connect: Callable[[str | None], Device]) -> None:
        self.name = table.name
        self.trigger = table.trigger_in_use
        self._table = table
        self._connect = connect
        self._serial = table.serial
        self._device: DriverProcess | None = None
        self._has_software_trigger = False
        self._unanswered = 0
        self._silent_for = 0.0
        self._ids = FrameIds()
        self._counter: TriggerCounter | None = None
        self._due: deque[Frame] = deque()
        self._latest: Frame | None = None

    @property
    def device(self) -> DriverProcess:
        """The open device."""
        if self._device is None:
            raise CameraLost("it is not open")
        return self._device

    def open(self) -> None:
        """Connect, set every feature, and start. Opened again, it is the same camera or none."""
        self.close()
        try:
            with self._naming_errors():
                self._device = DriverProcess(self._connect, self._serial)
                self._serial = self._device.serial
                self._set_up(self._device)
                self._device.finish_opening()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Let go of the device, and of every frame that it gave."""
        device, self._device, self._latest = self._device, None, None
        self._due.clear()
        if device is not None:
            device.close()

    def check(self) -> None:
        """Ask the camera for a value, since not every library tells of a pulled cable."""
        with self._naming_errors():
            self._check_is_there()
            self.device.read("PixelFormat")

    def capture(self, timeout: float) -> Frame:
        """Send one trigger, and return its frame."""
        deadline = time.monotonic() + timeout
        with self._naming_errors():
            self._check_is_there()
            if self.trigger == "hardware":
                raise CameraError("it has a hardware trigger, so the station cannot trigger it")
            if self._has_software_trigger:
                raw = self._triggered_frame(deadline)
            else:
                raw = self._first_frame_of_acquisition(deadline)
            self._check_is_there()
            self._unanswered = self._unanswered + 1 if raw is None else 0
            if self._unanswered >= _MOST_UNANSWERED_TRIGGERS:
                raise CameraLost(f"{self._unanswered} triggers in a row gave no frame")
            if raw is None:
                raise CameraError(f"no frame came within {timeout:.3g} s of the trigger")
            return self._frame_from(raw)

    def next_frame(self, timeout: float) -> Frame | None:
        """Return the next frame, after a failed one for each that is missing before it."""
        with self._naming_errors():
            if not self._due:
                self._receive(timeout)
            return self._due.popleft() if self._due else None

    def flush(self) -> None:
        """Start acquiring anew, which drops the frames that wait or are under way."""
        if self.trigger != "hardware":
            return
        with self._naming_errors():
            self.device.stop()
            self._due.clear()
            self._ids = FrameIds()
            self._start_counting(self.device)
            self.device.start()

    def set_features(self, features: Features) -> None:
        """Set the camera up as `open` does, and then these, so nothing stays of another job."""
        with self._naming_errors():
            self.device.stop()
            self._due.clear()
            self._latest = None
            self._set_up(self.device, features)

    def preview(self) -> Frame | None:
        """Take a frame that is no part's, or show the latest of those that come by themselves."""
        return self.capture(_PREVIEW_SECONDS) if self.trigger == "software" else self._latest

    def _set_up(self, device: Device, of_job: Features = ()) -> None:
        wants_software = self.trigger == "software"
        self._has_software_trigger = wants_software and _has_software_trigger(device)
        source = "Software" if self._has_software_trigger else None
        if self.trigger == "hardware":
            source = self._table.trigger_source or "Line1"
        _set_features(device, self._table.features, of_job, source)
        pixel_format = _format_of(device)
        self.bits, self.gives_colour = pixel_format.bits, pixel_format.colours != "Mono"
        self.bayer = pixel_format.bayer
        self.warning, self._unanswered, self._silent_for = None, 0, 0.0
        self._ids = FrameIds()
        self._start_counting(device)  # First, so that no frame comes whose pulse is left out.
        if source is not None or not wants_software:
            device.start()

    def _start_counting(self, device: Device) -> None:
        if counter := self._table.trigger_counter:
            if not device.has(counter):
                raise InputError(f"it has no feature {counter}, which is its `trigger_counter`")
            self._counter = TriggerCounter(lambda: int(device.read(counter)), time.monotonic())

    def _triggered_frame(self, deadline: float) -> RawFrame | None:
        device = self.device
        if device.wait_for_trigger_ready(_left_until(deadline)):
            while device.fetch(0) is not None:
                self.warning = f"camera {self.name} sent a frame without a trigger"
                if not _left_until(deadline):
                    raise CameraLost("it sends frames without triggers")
            device.execute("TriggerSoftware")
            if raw := device.fetch(_left_until(deadline)):
                return raw
        # The frame may still come, and would be taken for the next part's.
        device.stop()
        device.start()
        return None

    def _first_frame_of_acquisition(self, deadline: float) -> RawFrame | None:
        """Without a trigger, only the start of an acquisition shows that a frame is a new one."""
        self.device.stop()
        self._ids = FrameIds()
        self.device.start()
        raw = self.device.fetch(_left_until(deadline))
        if self.trigger == "software":
            self.device.stop()
        return raw

    def _receive(self, timeout: float) -> None:
        raw = self.device.fetch(timeout)
        self._check_is_there()
        if raw is None:
            self._note_silence(timeout)
            return
        self._silent_for, missing = 0.0, 0
        if raw.error is None:
            missing = self._ids.missing_before(raw.frame_id)
        else:
            self._ids.note_failed()
        if self._counter is not None:
            self._counter.note_frames(missing + 1)
        self._due.extend([self._failed("a frame was lost on its way")] * missing)
        self._due.append(self._frame_from(raw))

    def _note_silence(self, seconds: float) -> None:
        self._silent_for += seconds
        if self.trigger == "free" and self._silent_for >= self._table.stall:
            raise CameraLost(f"no frame came for {self._table.stall:g} s")
        if self._counter is not None:
            ignored = self._counter.ignored(time.monotonic())
            self._due.extend([self._failed("a trigger pulse gave no frame")] * ignored)

    def _frame_from(self, raw: RawFrame) -> Frame:
        if raw.error is not None:
            return self._failed(f"a frame {raw.error}")
        try:
            pixels = pixels_of(raw, develop=not self.leaves_raw)
        except InputError as error:
            return self._failed(f"a frame cannot be used: {error}")
        if FORMATS[raw.pixel_format].bits != self.bits:
            raise CameraLost(f"its pixel format changed to {FORMATS[raw.pixel_format].name}")
        bayer = FORMATS[raw.pixel_format].bayer if self.leaves_raw else None
        self._latest = replace(self.frame_of(pixels), bayer=bayer)
        return self._latest

    def _failed(self, cause: str) -> Frame:
        return self.failed_frame(f"camera {self.name}: {cause}")

    def _check_is_there(self) -> None:
        """A library may hand over one more frame after the camera has gone."""
        if self.device.is_removed():
            raise CameraLost("it was unplugged")

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        """After an error of the library, nobody knows which frames are still under way."""
        try:
            yield
        except BoxwrightError as error:
            raise type(error)(f"camera {self.name}: {error}") from error
        except Exception as error:
            raise CameraLost(f"camera {self.name}: {plain_words(error)}") from error


def _format_of(device: Device) -> PixelFormat:
    name = str(device.read("PixelFormat"))
    if pixel_format := format_named(name):
        return pixel_format
    usable = ", ".join(filter(format_named, device.choices("PixelFormat"))) or "it has none"
    raise InputError(f"its PixelFormat is {name}. Set one that can be read: {usable}")


def _left_until(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0)


def _set_features(
    device: Device, usual: Features, of_job: Features, trigger_source: str | None
) -> None:
    """Set the user's features in order, and then the trigger. Without a source, it runs freely."""
    _switch_triggers_off(device)
    selection = _frame_trigger_selection(device)
    for name, value in (*selection, *usual, *of_job, *selection):
        _set_feature(device, name, value)
    if device.has("AcquisitionMode") and device.read("AcquisitionMode") != "Continuous":
        _set_feature(device, "AcquisitionMode", "Continuous")
    if trigger_source is not None:
        _set_feature(device, "TriggerSource", trigger_source)
    if trigger_source is not None or device.has("TriggerMode"):
        _set_feature(device, "TriggerMode", "Off" if trigger_source is None else "On")
    _check_again(device, usual, replaced={name for name, _ in of_job})
    _check_again(device, of_job, replaced=set())
    for name, value in selection:
        _set_feature(device, name, value)


def _has_software_trigger(device: Device) -> bool:
    """Whether a command can start exactly one frame."""
    if not (device.has("TriggerMode") and device.has("TriggerSoftware")):
        return False
    return not device.has("TriggerSelector") or bool(_frame_trigger_selection(device))


def _set_feature(device: Device, name: str, value: FeatureValue) -> None:
    """Set one feature and read it back, or run a command that is given as `true`."""
    if not device.has(name):
        raise InputError(f"it has no feature {name}. {did_you_mean(name, device.feature_names())}")
    is_command = device.is_command(name)
    if is_command and value is not True:
        raise InputError(f"{name} is a command. Write {name} = true to run it")
    choices = list(device.choices(name))
    if choices and value not in choices:
        raise InputError(f"{name} cannot be {value!r}. {did_you_mean(str(value), choices)}")
    try:
        if is_command:
            device.execute(name)
            return
        device.write(name, _as_text(value))
    except CameraLost:
        raise
    except Exception as error:  # Each library has errors of its own.
        raise InputError(f"{name} cannot be set to {value!r}: {plain_words(error)}") from error
    taken = device.read(name)
    if not _is_same(taken, value):
        raise InputError(
            f"{name} was set to {value!r}, and the camera made it {taken!r}. "
            "Write a value that it can take"
        )


def _frame_trigger_selection(device: Device) -> Features:
    offered = device.choices("TriggerSelector") if device.has("TriggerSelector") else ()
    return tuple(("TriggerSelector", name) for name in _FRAME_TRIGGERS if name in offered)[:1]


def _switch_triggers_off(device: Device) -> None:
    """A trigger that another program left on, such as a burst's, would hold every frame back."""
    if not device.has("TriggerSelector"):
        return
    for trigger in device.choices("TriggerSelector"):
        device.write("TriggerSelector", trigger)
        if device.has("TriggerMode") and device.read("TriggerMode") != "Off":
            _set_feature(device, "TriggerMode", "Off")


def _check_again(device: Device, features: Features, replaced: set[str]) -> None:
    """One feature can change another, as binning does the width."""
    times_set = Counter(name for name, _ in features if name not in replaced)
    for name, value in features:
        if name.endswith("Selector"):
            _set_feature(device, name, value)
        elif times_set[name] == 1 and device.has(name) and not device.is_command(name):
            taken = device.read(name)
            if not _is_same(taken, value):
                raise InputError(
                    f"{name} was set to {value!r}, and a later feature or the camera's `trigger` "
                    f"made it {taken!r}. Set it later, or remove it"
                )


def _as_text(value: FeatureValue) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def _is_same(taken: FeatureValue, wanted: FeatureValue) -> bool:
    if isinstance(taken, str):
        return taken == _as_text(wanted)
    if isinstance(taken, bool):
        return _as_text(wanted).lower() in (("1", "true") if taken else ("0", "false"))
    try:
        number = float(wanted)
    except ValueError:
        return False
    if isinstance(taken, int):
        return taken == number
    return math.isclose(taken, number, rel_tol=_ROUNDING, abs_tol=1e-6)

"""`Audience`: the services and screens that follow a station, and what they add to its status."""

import logging
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

from boxwright.errors import InputError, did_you_mean
from boxwright.inspection.result import PartResult
from boxwright.station.status import ControlStatus, Status

logger = logging.getLogger(__name__)

T = TypeVar("T")


class Service(Protocol):
    """Something that runs while the station does, such as a server."""

    def start(self) -> None: ...

    def stop(self) -> None: ...


class Subscriber(NamedTuple):
    """Either function may be None."""

    on_result: Callable[[PartResult], object] | None
    on_status: Callable[[Status], object] | None


class Control(NamedTuple):
    """A slider from 0 to 1."""

    label: str
    get: Callable[[], float]
    set: Callable[[float], object]

    def value(self) -> float:
        """Read it, or raise if it does not give a number from 0 to 1."""
        value = float(self.get())
        if not 0 <= value <= 1:
            raise InputError(f"the control {self.label!r} gives {value}")
        return value


class Audience:
    """Whatever one of them raises is logged, and harms neither the station nor the others."""

    def __init__(self) -> None:
        self.sections: dict[str, Callable[[], Any]] = {}
        self.controls: dict[str, Control] = {}
        self._subscribers: tuple[Subscriber, ...] = ()
        self._lock = threading.Lock()

    def subscribe(self, subscriber: Subscriber) -> Callable[[], None]:
        """Add a subscriber, and return the function that removes it."""

        def unsubscribe() -> None:
            with self._lock:
                self._subscribers = tuple(s for s in self._subscribers if s is not subscriber)

        with self._lock:
            self._subscribers += (subscriber,)
        return unsubscribe

    def tell_result(self, result: PartResult) -> None:
        """Call each `on_result`."""
        for subscriber in self._subscribers:
            _tell(subscriber.on_result, result)

    def tell_status(self, status: Status) -> None:
        """Call each `on_status`."""
        for subscriber in self._subscribers:
            _tell(subscriber.on_status, status)

    def read_sections(self) -> dict[str, Any]:
        """Ask for each section. One that fails is None."""
        return {name: _ask(read) for name, read in list(self.sections.items())}

    def read_controls(self) -> tuple[ControlStatus, ...]:
        """Ask for each control's value."""
        return tuple(
            ControlStatus(name, control.label, _ask(control.value) or 0.0)
            for name, control in list(self.controls.items())
        )

    def control_for(self, name: str, value: float) -> Control:
        """Return the control, or raise unless it can be set to this value."""
        if name not in self.controls:
            raise InputError(
                f"there is no control {name!r}. {did_you_mean(name, [*self.controls])}"
            )
        if not isinstance(value, int | float) or not 0 <= value <= 1:
            raise InputError(f"{name} cannot be {value!r}. Give a number from 0 to 1")
        return self.controls[name]


def _tell(listener: Callable[[T], object] | None, news: T) -> None:
    try:
        if listener is not None:
            listener(news)
    except Exception:
        logger.exception("A subscriber of the station failed")


def _ask(read: Callable[[], T]) -> T | None:
    try:
        return read()
    except Exception:
        logger.debug("A part of the status could not be read", exc_info=True)
        return None

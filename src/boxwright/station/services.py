"""`ServiceHost`: what a station offers to the services and screens that follow it."""

import logging
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from boxwright.errors import InputError, did_you_mean
from boxwright.inspection.result import PartResult
from boxwright.station.alarms import Alarms
from boxwright.station.status import ControlStatus, Status

logger = logging.getLogger(__name__)

T = TypeVar("T")


class Service(Protocol):
    """Something that runs while the station does, such as a server."""

    def start(self) -> None: ...

    def stop(self) -> None: ...


@runtime_checkable
class ClientService(Protocol):
    """A service that connects to another machine, and so cannot be tried by starting it."""

    def check(self) -> str:
        """Try that machine without changing it. Return what was found, or raise."""


class _Subscriber(NamedTuple):
    """The functions of one subscription. Either may be None."""

    on_result: Callable[[PartResult], object] | None
    on_status: Callable[[Status], object] | None


class _Control(NamedTuple):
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


class ServiceHost:
    """Holds a station's services, with their subscriptions, alarms, sections and controls.

    Whatever one of them raises is logged, and harms neither the station nor the others.
    """

    def __init__(self, alarms: Alarms) -> None:
        self.services: list[Service] = []
        self._started_services: list[Service] = []
        self._alarms = alarms
        self._sections: dict[str, Callable[[], Any]] = {}
        self._controls: dict[str, _Control] = {}
        self._subscribers: tuple[_Subscriber, ...] = ()
        self._subscribing = threading.Lock()

    @property
    def url(self) -> str | None:
        """The address of the operator's page, once that is being served."""
        urls = (str(getattr(service, "url", "")) for service in self.services)
        return next((url for url in urls if url.startswith("http")), None)

    def subscribe(
        self,
        on_result: Callable[[PartResult], object] | None = None,
        on_status: Callable[[Status], object] | None = None,
    ) -> Callable[[], None]:
        """Have functions called when there is a result, or when the status changes.

        They run on the station's threads, so they must return at once.

        Args:
            on_result: called with each result, just before its future gets it.
            on_status: called when readiness, the job, the lot, the shift or an alarm changes.

        Returns:
            A function that ends the subscription.
        """
        subscriber = _Subscriber(on_result, on_status)

        def unsubscribe() -> None:
            with self._subscribing:
                self._subscribers = tuple(s for s in self._subscribers if s is not subscriber)

        with self._subscribing:
            self._subscribers += (subscriber,)
        return unsubscribe

    def raise_alarm(
        self,
        code: str,
        message: str,
        cure: str,
        *,
        stops_line: bool = False,
        needs_reset: bool = False,
    ) -> None:
        """Show the operator an alarm until `clear_alarm` is called.

        Args:
            code: a short name for the alarm, to clear it by.
            message: what is wrong.
            cure: what the operator should do about it.
            stops_line: the station is not ready while the alarm stands.
            needs_reset: `reset_faults` clears the alarm too.
        """
        self._alarms.set(code, message, cure, stops_line=stops_line, needs_reset=needs_reset)

    def clear_alarm(self, code: str) -> None:
        """Take an alarm away, if it stands."""
        self._alarms.clear(code)

    def add_section(self, name: str, function: Callable[[], Any]) -> None:
        """Add data of your own to the status.

        Args:
            name: its key in the status's `sections`.
            function: returns the data, which must be fit for JSON.
        """
        self._sections[name] = function

    def add_control(
        self, name: str, label: str, get: Callable[[], float], set: Callable[[float], object]
    ) -> None:
        """Put a slider from 0 to 1 on the operator's page.

        Args:
            name: the slider's name for `set_control`.
            label: the text that the operator sees.
            get: returns the present value.
            set: called with the new value when the slider is moved.
        """
        self._controls[name] = _Control(label, get, set)

    def _start_service(self, service: Service) -> None:
        service.start()
        self._started_services.append(service)

    def _stop_services(self) -> None:
        while self._started_services:
            try:
                self._started_services.pop().stop()
            except Exception:
                logger.exception("A service of the station did not stop in good order")

    def _tell_result(self, result: PartResult) -> None:
        for subscriber in self._subscribers:
            _tell(subscriber.on_result, result)

    def _tell_status(self, status: Status) -> None:
        for subscriber in self._subscribers:
            _tell(subscriber.on_status, status)

    def _read_sections(self) -> dict[str, Any]:
        """Ask for each section. One that fails is None."""
        return {name: _ask(read) for name, read in list(self._sections.items())}

    def _read_controls(self) -> tuple[ControlStatus, ...]:
        return tuple(
            ControlStatus(name, control.label, _ask(control.value) or 0.0)
            for name, control in list(self._controls.items())
        )

    def _control_for(self, name: str, value: float) -> _Control:
        """Return the control, or raise unless it can be set to this value."""
        if name not in self._controls:
            raise InputError(
                f"there is no control {name!r}. {did_you_mean(name, [*self._controls])}"
            )
        if not isinstance(value, int | float) or not 0 <= value <= 1:
            raise InputError(f"{name} cannot be {value!r}. Give a number from 0 to 1")
        return self._controls[name]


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

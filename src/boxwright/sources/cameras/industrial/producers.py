"""Opening and closing the cameras of a GenTL producer, each without disturbing the others."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from boxwright.errors import InputError, NotFoundError
from boxwright.sources.cameras.industrial.device import camera_library, choose

# A process can load a producer only once, so its cameras share one harvester.
_harvesters: dict[Path, Any] = {}
_HARVESTERS_LOCK = threading.Lock()


def connect(producer: Path, serial: str | None) -> tuple[str, Any]:
    """Open a camera, and return its serial number and harvesters' image acquirer."""
    core = camera_library("harvesters.core", "genicam")
    if not producer.is_file():
        raise NotFoundError(f"{producer}: no such file. Give the maker's .cti file as `producer`")
    with _HARVESTERS_LOCK:
        try:
            harvester = _harvester_with_cameras(core, producer)
            found = [_serial_of(info) for info in harvester.device_info_list]
            chosen = choose(found, serial)
            with _keeping_interrupt_handler():
                return found[chosen], harvester.create(chosen)
        finally:
            _unload_if_unused(producer)


def disconnect(producer: Path, acquirer: Any) -> None:
    """Close a camera, and with the last one its producer."""
    with _HARVESTERS_LOCK:
        try:
            acquirer.destroy()
        finally:
            _harvesters[producer].image_acquirers.remove(acquirer)
            _unload_if_unused(producer)


def _harvester_with_cameras(core: Any, producer: Path) -> Any:
    """Look for cameras. Harvesters' own `update` would close those that are open."""
    if producer not in _harvesters:
        _check_is_producer(producer)
        harvester = _harvesters[producer] = core.Harvester()
        harvester.add_file(str(producer))
        harvester.update()
        return harvester
    harvester = _harvesters[producer]
    interfaces = {info.parent.id_: info.parent for info in harvester.device_info_list}
    found = []
    for interface in interfaces.values():
        interface.module.update_device_info_list(harvester.timeout_for_update)
        infos = interface.module.device_info_list
        found.append([core.DeviceInfo(module=info, parent=interface) for info in infos])
    # An interface whose camera is away keeps its old entry, or it would never be asked again.
    old = list(harvester.device_info_list)
    harvester.device_info_list.clear()
    for interface_id, infos in zip(interfaces, found, strict=True):
        kept = [info for info in old if info.parent.id_ == interface_id]
        harvester.device_info_list.extend(infos or kept)
    return harvester


def _check_is_producer(path: Path) -> None:
    """Harvesters would only log why it cannot load a file, and then find no camera."""
    gentl = camera_library("genicam.gentl", "genicam")
    producer = gentl.GenTLProducer.create_producer()
    try:
        producer.open(str(path))
    except gentl.GenericException as error:
        raise InputError(f"{path} cannot be loaded as a GenTL producer: {error}") from error
    producer.close()


def _unload_if_unused(producer: Path) -> None:
    if producer in _harvesters and not _harvesters[producer].image_acquirers:
        _harvesters.pop(producer).reset()


def _serial_of(info: Any) -> str:
    return str(info.property_dict.get("serial_number") or info.property_dict["id_"])


@contextmanager
def _keeping_interrupt_handler() -> Iterator[None]:
    """On the main thread, harvesters takes Ctrl+C for itself."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)

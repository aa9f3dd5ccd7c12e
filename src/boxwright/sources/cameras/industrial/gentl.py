"""`GenTLDevice`: any maker's camera, through that maker's GenTL producer and harvesters."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from boxwright.sources.cameras.industrial import producers
from boxwright.sources.cameras.industrial.device import BUFFERS, RawFrame, camera_library
from boxwright.sources.cameras.tables import FeatureValue

# Harvesters waits for ever when it is given no time, and may not look at all in very little.
_SHORTEST_WAIT_SECONDS = 0.02
_WAIT_FOR_WAITING_FRAME_SECONDS = 1.0


class GenTLDevice:
    """A `Device`, whose methods are described there."""

    def __init__(self, producer: Path, serial: str | None) -> None:
        core = camera_library("harvesters.core", "genicam")
        self._genapi = camera_library("genicam.genapi", "genicam")
        self._gentl = camera_library("genicam.gentl", "genicam")
        self._producer = producer.resolve()
        self.serial, self._acquirer = producers.connect(self._producer, serial)
        self._nodes = self._acquirer.remote_device.node_map
        self._acquirer.num_buffers = max(BUFFERS, self._acquirer.min_num_buffers)
        self._was_incomplete = False

        # Harvesters drops an incomplete buffer, and says so only to a callback.
        class OnIncomplete(core.Callback):  # type: ignore[name-defined,misc]
            def emit(_, context: object = None) -> None:
                self._was_incomplete = True

        self._acquirer.add_callback(self._acquirer.Events.INCOMPLETE_BUFFER, OnIncomplete())

    def feature_names(self) -> list[str]:
        return [feature.node.name for feature in self._nodes.nodes if feature.node.is_feature()]

    def has(self, name: str) -> bool:
        try:
            return bool(self._genapi.is_available(self._nodes.get_node(name).get_access_mode()))
        except self._genapi.LogicalErrorException:
            return False

    def is_command(self, name: str) -> bool:
        return isinstance(self._nodes.get_node(name), self._genapi.ICommand)

    def choices(self, name: str) -> Sequence[str]:
        feature = self._nodes.get_node(name)
        return feature.symbolics if isinstance(feature, self._genapi.IEnumeration) else ()

    def read(self, name: str) -> FeatureValue:
        feature = self._nodes.get_node(name)
        feature.to_string(False, True)  # This passes the cache by, and fills it anew.
        return feature.value

    def write(self, name: str, text: str) -> None:
        self._nodes.get_node(name).from_string(text)

    def execute(self, name: str) -> None:
        self._nodes.get_node(name).execute()

    def start(self) -> None:
        self._acquirer.start()

    def stop(self) -> None:
        self._acquirer.stop()

    def wait_for_trigger_ready(self, timeout: float) -> bool:
        return True  # Makers agree on no way to ask. A trigger that is ignored gives an error.

    def fetch(self, timeout: float) -> RawFrame | None:
        is_waiting = self._is_frame_waiting()
        if is_waiting is False and not timeout:
            return None
        least = _WAIT_FOR_WAITING_FRAME_SECONDS if is_waiting else _SHORTEST_WAIT_SECONDS
        self._was_incomplete = False
        buffer = self._acquirer.try_fetch(timeout=max(timeout, least), is_raw=True)
        if buffer is None:
            return RawFrame(error="packets were lost") if self._was_incomplete else None
        try:
            return self._copy_of(buffer)
        finally:
            buffer.parent.queue_buffer(buffer)

    def is_removed(self) -> bool:
        return False  # A producer tells of it by failing the next call.

    def close(self) -> None:
        producers.disconnect(self._producer, self._acquirer)

    def _is_frame_waiting(self) -> bool | None:
        count = self._if_known(self._acquirer.data_streams[0].module, "num_awaiting_delivery")
        return None if count is None else count > 0

    def _copy_of(self, buffer: Any) -> RawFrame:
        """A producer need not describe its buffers. Then the camera's features do."""
        height = self._if_known(buffer, "height") or int(self.read("Height"))
        rows = self._if_known(buffer, "delivered_image_height") or height
        if rows < height:
            return RawFrame(error=f"only {rows} of its {height} rows came")
        start = self._if_known(buffer, "image_offset") or 0
        end = self._if_known(buffer, "size_filled")
        pixel_format = self._if_known(buffer, "pixel_format")
        return RawFrame(
            frame_id=self._if_known(buffer, "frame_id"),
            pixel_format=pixel_format or self._nodes.get_node("PixelFormat").get_int_value(),
            width=self._if_known(buffer, "width") or int(self.read("Width")),
            height=height,
            padding=self._if_known(buffer, "padding_x") or 0,
            # The producer writes to this object again, so a slice of it all would be no copy.
            data=bytearray(memoryview(buffer.raw_buffer)[start:end]),
        )

    def _if_known(self, module: Any, name: str) -> int | None:
        try:
            return int(getattr(module, name))
        except self._gentl.GenericException:
            return None

"""`BaslerDevice`: a Basler camera, through pypylon."""

import math
import threading
from collections.abc import Sequence
from typing import Any

from boxwright.sources.cameras.industrial.device import BUFFERS, RawFrame, camera_library, choose
from boxwright.sources.cameras.tables import FeatureValue

_NO_BLOCK_ID = 2**64 - 1
_FINDING = threading.Lock()


class BaslerDevice:
    """A `Device`, whose methods are described there."""

    def __init__(self, serial: str | None) -> None:
        self._pylon = camera_library("pypylon.pylon", "basler")
        self._genicam = camera_library("pypylon.genicam", "basler")
        with _FINDING:
            factory = self._pylon.TlFactory.GetInstance()
            found = factory.EnumerateDevices()
            chosen = found[choose([info.GetSerialNumber() for info in found], serial)]
            self._camera = self._pylon.InstantCamera(factory.CreateDevice(chosen))
        self.serial: str = chosen.GetSerialNumber()
        try:
            self._camera.Open()
            self._camera.MaxNumBuffer.Value = BUFFERS
            self._nodes = self._camera.GetNodeMap()
        except Exception:
            self.close()
            raise

    def feature_names(self) -> list[str]:
        nodes = (feature.GetNode() for feature in self._nodes.GetNodes())
        return [node.GetName() for node in nodes if node.IsFeature()]

    def has(self, name: str) -> bool:
        try:
            return bool(self._genicam.IsAvailable(self._nodes.GetNode(name).GetAccessMode()))
        except self._genicam.LogicalErrorException:
            return False

    def is_command(self, name: str) -> bool:
        return self._is_a(name, self._genicam.intfICommand)

    def choices(self, name: str) -> Sequence[str]:
        is_enumeration = self._is_a(name, self._genicam.intfIEnumeration)
        return self._nodes.GetNode(name).Symbolics if is_enumeration else ()

    def read(self, name: str) -> FeatureValue:
        feature = self._nodes.GetNode(name)
        feature.ToString(False, True)  # This passes the cache by, and fills it anew.
        return feature.Value

    def write(self, name: str, text: str) -> None:
        self._nodes.GetNode(name).FromString(text)

    def execute(self, name: str) -> None:
        self._nodes.GetNode(name).Execute()

    def start(self) -> None:
        self._camera.StartGrabbing(self._pylon.GrabStrategy_OneByOne)

    def stop(self) -> None:
        self._camera.StopGrabbing()

    def wait_for_trigger_ready(self, timeout: float) -> bool:
        if not self._camera.CanWaitForFrameTriggerReady():
            return True
        return bool(self._camera.WaitForFrameTriggerReady(*self._waiting(timeout)))

    def fetch(self, timeout: float) -> RawFrame | None:
        result = self._camera.RetrieveResult(*self._waiting(timeout))
        if not result.IsValid():
            return None
        try:
            if not result.GrabSucceeded():
                return RawFrame(error=result.GetErrorDescription() or "pylon gives no cause")
            if result.HasCRC() and not result.CheckCRC():
                return RawFrame(error="its checksum is wrong")
            frame_id = result.GetBlockID()
            return RawFrame(
                frame_id=None if frame_id == _NO_BLOCK_ID else frame_id,
                pixel_format=result.GetPixelType(),
                width=result.GetWidth(),
                height=result.GetHeight(),
                padding=result.GetPaddingX(),
                data=result.GetImageBuffer(),
            )
        finally:
            result.Release()

    def is_removed(self) -> bool:
        return bool(self._camera.IsCameraDeviceRemoved())

    def close(self) -> None:
        self._camera.DestroyDevice()

    def _is_a(self, name: str, interface: int) -> bool:
        return bool(self._nodes.GetNode(name).GetNode().GetPrincipalInterfaceType() == interface)

    def _waiting(self, seconds: float) -> tuple[int, Any]:
        return math.ceil(seconds * 1000), self._pylon.TimeoutHandling_Return

"""Noticing a live camera that has frozen, and goes on sending its last good frame."""

import threading
from dataclasses import replace

from boxwright.inspection.causes import Cause, Fault
from boxwright.inspection.stages.stage import InspectedImage
from boxwright.sources.frame import pixel_hash

# A camera has one entry, and so has each clip that was seen lately.
_MAX_REMEMBERED = 1000


class RepeatedFrames:
    """Remembers each view's last frame. A real sensor never gives the same pixels twice.

    The pixels are compared and not the files, which may differ by a time stamp.
    """

    def __init__(self) -> None:
        self._last_hashes: dict[tuple[str, int], str] = {}
        self._lock = threading.Lock()

    def check(self, image: InspectedImage) -> InspectedImage:
        """Give the image a fault if it repeats the one before. An earlier fault says more."""
        if image.frame.image is None:
            return image
        digest = image.pixels_sha256 or pixel_hash(image.frame.image)
        # A folder may hold several cameras' clips. It may also get a new clip for every part.
        own_clip, any_clip = (image.frame.clip, image.view), ("", image.view)
        with self._lock:
            before = [self._last_hashes.pop(key, None) for key in (own_clip, any_clip)]
            self._last_hashes[own_clip] = self._last_hashes[any_clip] = digest
            if len(self._last_hashes) > _MAX_REMEMBERED:
                del self._last_hashes[next(iter(self._last_hashes))]
        if digest not in before or image.fault is not None:
            return image
        message = (
            f"{image.frame.name} has the very pixels of the frame before it. "
            "The camera may have frozen: restart it"
        )
        return replace(image, fault=Fault(Cause.REPEATED_FRAME, message))

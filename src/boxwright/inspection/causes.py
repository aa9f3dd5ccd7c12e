"""Why a part is an ERROR, in a form that a program can act on."""

from enum import StrEnum
from typing import NamedTuple

from boxwright.errors import InputError


class Cause(StrEnum):
    """The `cause` of a record. Plants wire to the values and their order, so only append.

    Attributes:
        INTERNAL_ERROR: something failed in Boxwright itself.
        UNREADABLE_IMAGE: a file is missing, damaged or unfinished, or is no image.
        WRONG_IMAGE_COUNT: the part has no images, or another number than the recipe asks for.
        IMAGE_FITS_NO_PART: a watched file's name does not fit the recipe's `pattern`.
        IMAGE_CHANGED: the image is not the one that its saved detections were made from.
        WRONG_IMAGE_SIZE: the image has another size than the image limits state.
        UNFIT_IMAGE: the image is outside the image limits.
        REPEATED_FRAME: a live camera sent the same pixels twice.
        PART_NOT_FOUND: the fixture could not locate the part.
        REGION_OUTSIDE_IMAGE: what must be inspected is not in the image, is hidden by regions, or
            must be measured outside the calibrated area.
        DETECTOR_FAILED: the model or the function raised an error.
        BAD_DETECTIONS: its result makes no sense, or has a class that the recipe overlooks.
        NO_SAVED_DETECTIONS: the saved detections do not cover the image.
        SEEN_TOO_BRIEFLY: a tracked part was seen in too few frames.
        DEFECTS_ON_NO_PART: defects were seen on no tracked part, so a part may have been missed.
        CAMERA_FAILED: a station's camera was lost, or its frame failed or never came.
        DEADLINE_MISSED: the part was not judged and recorded within the station's `deadline`.
        OUT_OF_STEP: a frame may belong to another part.
        NOT_READY: the part came by itself while the station was not ready.
        OVERLOADED: the part came by itself while the station's queue was full.
        NOT_RECORDED: the part's record could not be written at the time.
        STATION_STOPPED: the station was stopped or killed before it could judge the part.
        CHALLENGE_PASSED: the part is a challenge part, and would have passed.

    Examples:
        >>> bw.Cause("unreadable_image").number
        2
    """

    INTERNAL_ERROR = "internal_error"
    UNREADABLE_IMAGE = "unreadable_image"
    WRONG_IMAGE_COUNT = "wrong_image_count"
    IMAGE_FITS_NO_PART = "image_fits_no_part"
    IMAGE_CHANGED = "image_changed"
    WRONG_IMAGE_SIZE = "wrong_image_size"
    UNFIT_IMAGE = "unfit_image"
    REPEATED_FRAME = "repeated_frame"
    PART_NOT_FOUND = "part_not_found"
    REGION_OUTSIDE_IMAGE = "region_outside_image"
    DETECTOR_FAILED = "detector_failed"
    BAD_DETECTIONS = "bad_detections"
    NO_SAVED_DETECTIONS = "no_saved_detections"
    SEEN_TOO_BRIEFLY = "seen_too_briefly"
    DEFECTS_ON_NO_PART = "defects_on_no_part"
    CAMERA_FAILED = "camera_failed"
    DEADLINE_MISSED = "deadline_missed"
    OUT_OF_STEP = "out_of_step"
    NOT_READY = "not_ready"
    OVERLOADED = "overloaded"
    NOT_RECORDED = "not_recorded"
    STATION_STOPPED = "station_stopped"
    CHALLENGE_PASSED = "challenge_passed"

    @property
    def number(self) -> int:
        """The cause as a number from 1, for places that cannot hold text."""
        return list(Cause).index(self) + 1


class Fault(NamedTuple):
    """What stands in the way of a verdict: its cause, and the same in words."""

    cause: Cause
    message: str


class FaultError(InputError):
    """A stage raises this to make the part an ERROR with a particular cause.

    Examples:
        >>> try:
        ...     bw.Recipe.load("recipe.toml").judge(bw.Detections.empty(), "missing.png")
        ... except bw.FaultError as error:
        ...     print(error.fault.cause)
        unreadable_image
    """

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(cause, message)
        self.fault = Fault(cause, message)

    def __str__(self) -> str:
        return self.fault.message

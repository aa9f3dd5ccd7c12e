"""What every format's header tells us, and the ways in which a decoder refuses a file."""

from typing import NamedTuple

UPRIGHT = 1
# EXIF orientations from this one on swap width and height.
FIRST_SIDEWAYS = 5


class Header(NamedTuple):
    """The size of the pixels as they are stored, and the EXIF orientation that turns them."""

    width: int
    height: int
    orientation: int = UPRIGHT

    @property
    def upright_wh(self) -> tuple[int, int]:
        """Width and height once the image is turned upright."""
        if self.orientation >= FIRST_SIDEWAYS:
            return self.height, self.width
        return self.width, self.height


class RefusedError(Exception):
    """A decoder gives no pixels. Its caller knows the file's name, and makes a `FileError`."""

    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(cause, cure)
        self.cause = cause
        self.cure = cure


class DamagedError(RefusedError):
    """Data is missing, or contradicts itself."""

    def __init__(self, detail: str = "it is cut short") -> None:
        super().__init__(
            f"cannot be decoded ({detail})", "Copy it again from its source, or remove it"
        )


class UnsupportedError(RefusedError):
    """The file may be sound, but it uses something that we cannot read in full."""

    def __init__(self, feature: str) -> None:
        super().__init__(
            f"cannot be decoded ({feature} is not supported)",
            "Save it as a grey or RGB PNG, which holds up to 16 bits",
        )


class SeveralPagesError(RefusedError):
    """The file holds more than one image, and a defect could be on any of them."""

    def __init__(self) -> None:
        super().__init__("has several pages", "Save one image per file")

"""Directories of tags, in which TIFF, EXIF and multi-picture JPEG describe their images."""

import struct
from enum import IntEnum

import numpy as np

from boxwright.media.decoders.header import UPRIGHT, DamagedError
from boxwright.media.file_bytes import Content

_BYTE_ORDERS = {b"II": "<", b"MM": ">"}
_BIG_TIFF = 43
# The field types that hold whole numbers or bytes. We need none of the others.
_FIELD_TYPES = {
    **{1: "u1", 2: "u1", 7: "u1", 3: "u2", 4: "u4", 13: "u4", 16: "u8", 18: "u8"},
    **{6: "u1", 8: "u2", 9: "u4", 17: "u8"},  # Signed, but none of our tags may be negative.
}
_MAX_TAGS = 4096
# No list is longer than that of the strips or tiles, and this is 16x16 tiles of a gigapixel.
_MAX_VALUES = 4_000_000


class Tag(IntEnum):
    """The tags that we read."""

    NEW_SUBFILE_TYPE = 254
    SUBFILE_TYPE = 255
    WIDTH = 256
    HEIGHT = 257
    BITS_PER_SAMPLE = 258
    COMPRESSION = 259
    PHOTOMETRIC = 262
    FILL_ORDER = 266
    DESCRIPTION = 270
    STRIP_OFFSETS = 273
    ORIENTATION = 274
    SAMPLES_PER_PIXEL = 277
    ROWS_PER_STRIP = 278
    STRIP_BYTE_COUNTS = 279
    PLANAR_CONFIGURATION = 284
    FAX_OPTIONS = 292
    PREDICTOR = 317
    COLOUR_MAP = 320
    TILE_WIDTH = 322
    TILE_HEIGHT = 323
    TILE_OFFSETS = 324
    TILE_BYTE_COUNTS = 325
    SUB_DIRECTORIES = 330
    INK_SET = 332
    EXTRA_SAMPLES = 338
    SAMPLE_FORMAT = 339
    JPEG_TABLES = 347
    CHROMA_SUBSAMPLING = 530
    IMAGE_DEPTH = 32997
    METAMORPH_PLANES = 33629
    PICTURE_LIST = 45058
    DNG_VERSION = 50706

    @property
    def label(self) -> str:
        """The tag's name for a message."""
        return self.name.lower().replace("_", " ")


class Directory:
    """The tags at `offset`, or else the first ones. A tag's values are read when asked for."""

    def __init__(self, content: Content, offset: int | None = None) -> None:
        self._content = content
        if content[:2] not in _BYTE_ORDERS:
            raise DamagedError("its tags state no byte order")
        self.byte_order = _BYTE_ORDERS[content[:2]]
        is_big = self._read("H", 2) == _BIG_TIFF
        self._pointer = "Q" if is_big else "I"
        if offset is None:
            offset = self._read(self._pointer, 8 if is_big else 4)

        count = self._read("Q" if is_big else "H", offset)
        if not 0 < count <= _MAX_TAGS:
            raise DamagedError("a list of its tags is broken")
        entry = struct.Struct(self.byte_order + ("HHQ8s" if is_big else "HHI4s"))
        start = offset + (8 if is_big else 2)
        end = start + count * entry.size
        self.next_offset = self._read(self._pointer, end)
        self._fields: dict[int, tuple[int, int, bytes]] = {}
        self.has_contradiction = False
        for tag, field_type, length, value in entry.iter_unpack(content[start:end]):
            field = field_type, length, value
            if self._fields.setdefault(tag, field) != field and tag < Tag.DESCRIPTION:
                self.has_contradiction = True

    def __contains__(self, tag: Tag) -> bool:
        return tag in self._fields

    def length(self, tag: Tag) -> int:
        """How many values the tag has."""
        return self._fields[tag][1] if tag in self else 0

    def raw(self, tag: Tag) -> bytes:
        """The bytes of a tag's values. An absent tag has none."""
        if tag not in self:
            return b""
        field_type, length, value = self._fields[tag]
        if field_type not in _FIELD_TYPES or length > _MAX_VALUES:
            raise DamagedError(f"its {tag.label} tag is broken")
        size = length * np.dtype(_FIELD_TYPES[field_type]).itemsize
        if size <= len(value):
            return value[:size]
        (offset,) = struct.unpack(self.byte_order + self._pointer, value)
        if offset + size > len(self._content):
            raise DamagedError()
        return self._content[offset : offset + size]

    def numbers(self, tag: Tag) -> list[int]:
        """All of a tag's values. An absent tag has none."""
        raw = self.raw(tag)
        if not raw:
            return []
        return np.frombuffer(raw, self.byte_order + _FIELD_TYPES[self._fields[tag][0]]).tolist()

    def number(self, tag: Tag, default: int | None = None) -> int:
        """The one value of a tag, which may be repeated for each channel."""
        if tag not in self and default is not None:
            return default
        values = set(self.numbers(tag))
        if len(values) != 1:
            raise DamagedError(f"it has no single value for {tag.label}")
        return values.pop()

    def orientation(self) -> int:
        """From 1 to 8. Cameras that do not know write 0, which is taken as upright."""
        value = self.number(Tag.ORIENTATION, UPRIGHT)
        return value if 1 <= value <= 8 else UPRIGHT

    def _read(self, code: str, offset: int) -> int:
        size = struct.calcsize(self.byte_order + code)
        if offset + size > len(self._content):
            raise DamagedError()
        return struct.unpack(self.byte_order + code, self._content[offset : offset + size])[0]


def exif_orientation(exif: bytes) -> int:
    """The orientation in an EXIF block. A broken block turns nothing, as in labelling tools."""
    try:
        return Directory(exif.removeprefix(b"Exif\0\0")).orientation()
    except DamagedError:
        return UPRIGHT

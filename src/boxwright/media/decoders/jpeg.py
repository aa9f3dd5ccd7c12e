"""JPEG, through a decoder that stops where libjpeg would warn and paint over the damage.

The format has no checksum. Lost or added bytes show, because the data then does not end with the
last block. A changed byte may not.
"""

import simplejpeg

from boxwright.arrays import Array
from boxwright.media.decoders import jpeg_segments as markers
from boxwright.media.decoders.header import (
    UPRIGHT,
    DamagedError,
    Header,
    SeveralPagesError,
    UnsupportedError,
)
from boxwright.media.decoders.jpeg_pages import has_more_pages
from boxwright.media.decoders.jpeg_scans import check_for_holes, check_scans
from boxwright.media.decoders.jpeg_segments import (
    END_OF_IMAGE,
    START_OF_IMAGE,
    Frame,
    Segment,
    all_segments,
    header_segments,
    read_frame,
)
from boxwright.media.decoders.samples import rgb_from_cmyk
from boxwright.media.decoders.tags import exif_orientation
from boxwright.media.file_bytes import Content

SIGNATURE = b"\xff\xd8\xff"

_COLOUR_SPACES = {1: "GRAY", 3: "RGB", 4: "CMYK"}
# A block of 8x8 pixels takes at least one bit.
_MOST_PIXELS_PER_BYTE = 512
# The last bytes of real data may equal the padding that follows them.
_MOST_BYTES_LIKE_PADDING = 3


def read_header(content: Content) -> Header:
    """The size and the orientation."""
    segments = list(header_segments(content))
    frame = read_frame(content, segments)
    for marker, start, end in segments:
        if marker == markers.EXIF and content[start : start + 6] == b"Exif\0\0":
            return Header(frame.width, frame.height, exif_orientation(content[start:end]))
    return Header(frame.width, frame.height, UPRIGHT)


def decode(content: bytes, longest_side: int | None = None) -> Array:
    """Grey or RGB pixels. With `longest_side` they may be smaller, but not smaller than that."""
    segments = all_segments(content)
    frame = read_frame(content, segments)
    if has_more_pages(content, segments, frame):
        raise SeveralPagesError
    pixels = _decode_checked(content, segments, frame, longest_side)
    if pixels.shape[2] == 4:
        return rgb_from_cmyk(255 - pixels, 255)  # JPEG stores the inks inverted.
    return pixels[:, :, 0] if pixels.shape[2] == 1 else pixels


def decode_channels(content: bytes, longest_side: int | None = None) -> Array:
    """(H, W, channels) of the first image, for JPEG data inside a TIFF or a video."""
    segments = all_segments(content)
    return _decode_checked(content, segments, read_frame(content, segments), longest_side)


def _decode_checked(
    content: bytes, segments: list[Segment], frame: Frame, longest_side: int | None
) -> Array:
    if frame.bits != 8:
        raise UnsupportedError(f"JPEG of {frame.bits} bits")
    if frame.marker not in markers.SEQUENTIAL_FRAMES + markers.PROGRESSIVE_FRAMES:
        raise UnsupportedError("lossless or hierarchical JPEG")
    if len(frame.components) not in _COLOUR_SPACES:
        raise UnsupportedError(f"JPEG with {len(frame.components)} channels")
    most_pixels = len(content) * _MOST_PIXELS_PER_BYTE
    if frame.marker in markers.HUFFMAN_FRAMES and frame.width * frame.height > most_pixels:
        raise DamagedError("it has too little data for its size")
    check_scans(content, segments, frame)

    try:
        pixels = _decode_strictly(content, frame, longest_side)
    except ValueError as complaint:
        return _decode_tidied(content, segments, frame, longest_side, str(complaint))
    check_for_holes(content, segments, frame)
    return pixels


def _decode_strictly(content: bytes, frame: Frame, longest_side: int | None) -> Array:
    side = "min_width" if frame.width >= frame.height else "min_height"
    smallest = {side: longest_side} if longest_side else {}
    colour_space = _COLOUR_SPACES[len(frame.components)]
    return simplejpeg.decode_jpeg(content, colour_space, strict=True, **smallest)


def _decode_tidied(
    content: bytes, segments: list[Segment], frame: Frame, longest_side: int | None, complaint: str
) -> Array:
    """Try again without the oddities that lose nothing.

    To ignore the complaint instead would hide any damage that comes after its cause. And padding
    has to be cut off, not excused: data whose end was overwritten with zeros looks padded too.
    """
    body = _tidied(content, segments, frame)
    unpadded = len(body.rstrip(body[-1:]))
    for end in range(unpadded, min(unpadded + _MOST_BYTES_LIKE_PADDING, len(body)) + 1):
        tidy = body[:end] + END_OF_IMAGE
        try:
            pixels = _decode_strictly(tidy, frame, longest_side)
        except ValueError:
            continue
        check_for_holes(tidy, all_segments(tidy), frame)
        return pixels
    raise DamagedError(complaint)


def _tidied(content: bytes, segments: list[Segment], frame: Frame) -> bytes:
    """The image up to its end marker, with a header that the decoder finds no fault with."""
    parts = [START_OF_IMAGE]
    for marker, start, end in segments:
        segment = content[start - 4 : end]
        if marker == markers.JFIF and segment[4:9] == b"JFIF\0":
            segment = segment[:9] + b"\1" + segment[10:]  # There is only a version 1.
        if marker == markers.SCAN and frame.marker in markers.SEQUENTIAL_FRAMES:
            segment = segment[:-3] + b"\0\x3f\0"  # Some phones leave these unused fields at zero.
        if marker != markers.PICTURE_INDEX:  # It may also hold a colour profile, which we ignore.
            parts.append(segment)
        if marker == markers.SCAN:
            data = content[end : segments[-1].end - len(END_OF_IMAGE)]
            return b"".join([*parts, data.rstrip(b"\xff")])
    raise DamagedError()

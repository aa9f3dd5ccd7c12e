"""Damage to the scans of a JPEG file that even a strict decoder takes without complaint."""

from itertools import pairwise

from boxwright.media.decoders import jpeg_segments as markers
from boxwright.media.decoders.header import DamagedError, UnsupportedError
from boxwright.media.decoders.jpeg_segments import Frame, Segment

_COEFFICIENTS = 64
_END_OF_BLOCK = 0
# Each scan is a pass over the whole image. Encoders write about ten.
_MAX_SCANS = 100
_HOLE = bytes(64)
# A refining scan may rightly hold 1,000 zero bits in a row.
_PROGRESSIVE_HOLE = bytes(256)


def check_scans(content: bytes, segments: list[Segment], frame: Frame) -> None:
    """A file that lacks whole scans decodes without a warning, to a blurred image."""
    scans = [content[start:end] for marker, start, end in segments if marker == markers.SCAN]
    if len(scans) > _MAX_SCANS:
        raise UnsupportedError(f"JPEG with more than {_MAX_SCANS} scans")
    finished: dict[int, set[int]] = {component: set() for component in frame.components}
    for scan in scans:
        coefficients = range(_COEFFICIENTS)
        if frame.marker in markers.PROGRESSIVE_FRAMES:
            first, last, precision = scan[-3:]
            has_last_bit = precision & 0x0F == 0
            coefficients = range(first, last + 1) if has_last_bit else range(0)
        for component in scan[1:-3:2]:
            finished.get(component, set()).update(coefficients)
    if any(len(coefficients) < _COEFFICIENTS for coefficients in finished.values()):
        raise DamagedError("some of its scans are missing")


def check_for_holes(content: bytes, segments: list[Segment], frame: Frame) -> None:
    """Find a stretch of zeros that happens to decode to as many blocks as it replaced."""
    if frame.marker not in markers.HUFFMAN_FRAMES:
        return
    for scan, following in pairwise(segments):
        if scan.marker != markers.SCAN or content.find(_HOLE, scan.end, following.start) < 0:
            continue
        if frame.marker in markers.PROGRESSIVE_FRAMES:
            # Scans of the blocks' means have zeros for a plain area. The finer ones count it off.
            is_finer = content[scan.end - 3] > 0
            is_hole = is_finer and content.find(_PROGRESSIVE_HOLE, scan.end, following.start) >= 0
        else:
            is_hole = not _are_zeros_plain(content, segments, scan)
        if is_hole:
            raise DamagedError("a part of it is overwritten with zeros")


def _are_zeros_plain(content: bytes, segments: list[Segment], scan: Segment) -> bool:
    """Zero bits stand for the first symbol of a Huffman table.

    If that is "end of block", a run of zeros is a plain area. Otherwise it is a pattern that no
    camera sees.
    """
    first_symbols = _first_symbols(content, segments[: segments.index(scan)])
    # A table's number for the finer coefficients has 0x10 added. The standard table starts with 1.
    tables = [0x10 | choice & 0x0F for choice in content[scan.start + 2 : scan.end - 3 : 2]]
    return all(first_symbols.get(table, 1) == _END_OF_BLOCK for table in tables)


def _first_symbols(content: bytes, segments: list[Segment]) -> dict[int, int]:
    """The first symbol of each Huffman table among these segments."""
    symbols = {}
    for marker, at, end in segments:
        while marker == markers.HUFFMAN_TABLES and at + 17 < end:
            symbols[content[at]] = content[at + 17]
            at += 17 + sum(content[at + 1 : at + 17])
    return symbols

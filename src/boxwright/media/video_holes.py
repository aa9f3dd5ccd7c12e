"""Where a video file is cut short or overwritten, found from its container's own structure.

FFmpeg steps over such places without a word. A jump in time does not give them away either, since
many cameras drop frames. But every container is a chain of units, each of which says how long it
is, and a hole breaks the chain.
"""

import re
import struct
from collections.abc import Callable
from typing import NamedTuple

from boxwright.media.file_bytes import Content

_SEARCH_BYTES = 2**20


class Hole(NamedTuple):
    """The chain breaks at `start`, and goes on at `end`. The damage may begin a unit earlier."""

    start: int
    end: int


class _Chain(NamedTuple):
    """`next_unit` gives the place after a unit, or None if there is no sound unit at that place.

    A unit that only holds other units counts as its header. `landmark` matches the start of a unit
    from which to go on after a hole. `end` is the length that the file states, or else its own.
    """

    start: int
    end: int
    next_unit: Callable[[Content, int], int | None]
    landmark: bytes


def find_holes(content: Content, container: str) -> list[Hole]:
    """The holes in a file whose container FFmpeg calls so. A cut end is a hole to the end."""
    chain = _CHAINS[container.split(",")[0]](content)
    if chain is None:
        return []
    holes = []
    at, end = chain.start, min(chain.end, len(content))
    while at < end:
        following = chain.next_unit(content, at)
        if following is None:
            following = _search(content, chain.landmark, at + 1)
            holes.append(Hole(at, following))
        at = following
    reaches_the_end = bool(holes) and holes[-1].end == len(content)
    if max(at, chain.end) > len(content) and not reaches_the_end:
        holes.append(Hole(len(content), len(content)))
    return holes


def _search(content: Content, landmark: bytes, start: int) -> int:
    """The next place that matches, or else the end of the file."""
    pattern = re.compile(landmark, re.DOTALL)
    size = 4096
    while start < len(content):
        # The pieces overlap by more than the longest landmark.
        if found := pattern.search(content[start : start + size + 1024]):
            return start + found.start()
        start += size
        size = min(2 * size, _SEARCH_BYTES)
    return len(content)


# Matroska and WebM: an element is an id and a length, each of which says how many bytes it takes.

_SEGMENT, _CLUSTER, _BLOCK_GROUP = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75", b"\xa0"
_MATROSKA_LEAVES = frozenset(
    bytes.fromhex(element)
    for elements in (
        "1a45dfa3 114d9b74 1549a966 1654ae6b 1c53bb6b 1941a469 1043a770 1254c367",  # in a file
        "e7 5854 a7 ab a3 af",  # in a cluster
        "a1 a2 75a1 9b fa fb fd a4 75a2 8e c8",  # in a block group
        "ec bf",  # anywhere: filler, and a checksum
    )
    for element in elements.split()
)


def _matroska_element(content: Content, at: int) -> tuple[bytes, int, int | None]:
    """An element's id, where its data starts, and its length unless that is left open."""
    head = content[at : at + 18].ljust(18, b"\0")
    id_bytes = 9 - head[0].bit_length()
    length_bytes = 9 - head[id_bytes].bit_length()
    if length_bytes > 8:
        return b"", at, None
    left_open = 2 ** (7 * length_bytes) - 1
    length = int.from_bytes(head[id_bytes : id_bytes + length_bytes]) & left_open
    return head[:id_bytes], at + id_bytes + length_bytes, None if length == left_open else length


def _next_in_matroska(content: Content, at: int) -> int | None:
    element, start, length = _matroska_element(content, at)
    if element in (_SEGMENT, _CLUSTER, _BLOCK_GROUP):
        return start
    return start + length if element in _MATROSKA_LEAVES and length is not None else None


def _matroska(content: Content) -> _Chain:
    element, start, length = _matroska_element(content, _next_in_matroska(content, 0) or 0)
    end = start + length if element == _SEGMENT and length else len(content)
    return _Chain(0, end, _next_in_matroska, re.escape(_CLUSTER))


# AVI: a chunk is a name of four characters and a length. A large file is several RIFF chunks.

_CHUNK_NAME = re.compile(rb"\w[\w ]{3}")
_UNFINISHED_RIFF = (0, 0xFFFFFFFF)


def _next_in_avi(content: Content, at: int) -> int | None:
    head = content[at : at + 12]
    if len(head) < 8 or not _CHUNK_NAME.match(head):
        return None
    if head[:4] == b"RIFF" or (head[:4] == b"LIST" and head[8:] in (b"movi", b"rec ")):
        return at + 12
    length = int.from_bytes(head[4:8], "little")
    end = at + 8 + length
    return end if end == len(content) else end + length % 2


def _avi(content: Content) -> _Chain:
    end = 0
    while content[end : end + 4] == b"RIFF":
        length = int.from_bytes(content[end + 4 : end + 8], "little")
        end = len(content) if length in _UNFINISHED_RIFF else end + 8 + length
    return _Chain(0, end, _next_in_avi, rb"\d\d(dc|db|wb)|idx1")


# MP4 and MOV: a box is a length and a name. Only a file in fragments has boxes among its frames.


def _next_in_mp4(content: Content, at: int) -> int | None:
    head = content[at : at + 16]
    if len(head) < 8 or not _CHUNK_NAME.match(head, 4):
        return None
    length = int.from_bytes(head[:4])
    if length == 0:
        return len(content) if head[4:8] == b"mdat" else None
    if length == 1:
        length = int.from_bytes(head[8:])
    return at + length if length >= 8 else None


def _mp4(content: Content) -> _Chain:
    # Cameras append notes of their own, so a file in one piece ends with its frames and its index.
    at: int | None = 0
    missing = {b"moov", b"mdat"}
    while missing and at is not None and content[at + 4 : at + 8] != b"moof":
        missing.discard(content[at + 4 : at + 8])
        at = _next_in_mp4(content, at)
    is_in_one_piece = at is not None and not missing and not _has_fragments(content, at)
    end = at if at is not None and is_in_one_piece else len(content)
    return _Chain(0, end, _next_in_mp4, rb"....moof")


def _has_fragments(content: Content, at: int) -> bool:
    return content[at + 4 : at + 8] in (b"moof", b"sidx", b"styp")


# ASF, which WMV is: after the header come packets of one size, with the same first bytes.

_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_DATA_HEADER_BYTES = 50
_ASF_IS_BROADCAST = 1


def _asf(content: Content) -> _Chain | None:
    header_bytes = int.from_bytes(content[16:24], "little")
    header = content[: min(header_bytes, 16 * _SEARCH_BYTES)]
    properties = header.find(_ASF_FILE_PROPERTIES)
    if properties < 0 or properties + 96 > len(header):
        return None
    packet_count, flags, packet_bytes = struct.unpack_from("<56xQ24xII", header, properties)
    start = header_bytes + _ASF_DATA_HEADER_BYTES
    is_counted = packet_count > 0 and not flags & _ASF_IS_BROADCAST
    if not packet_bytes:
        return None
    if not is_counted:  # An index may follow the last whole packet.
        packet_count = (len(content) - start) // packet_bytes
    # Nearly every writer starts a packet with an empty field for error correction.
    landmark = b"\x82\0\0" if content[start : start + 3] == b"\x82\0\0" else b""

    def next_packet(content: Content, at: int) -> int | None:
        head = content[at : at + 5]
        is_sound = any(head) and head.startswith(landmark) and (at - start) % packet_bytes == 0
        return at + packet_bytes if is_sound else None

    return _Chain(start, start + packet_count * packet_bytes, next_packet, landmark or rb"[^\0]")


# An MPEG transport stream: packets of one size, each of which starts with "G".


def _transport_stream(content: Content) -> _Chain | None:
    head = content[:65536]
    for size in (188, 192, 204):
        landmark = b"G(.{%d}G){3}" % (size - 1)
        if first := re.search(landmark, head, re.DOTALL):
            break
    else:
        return None

    def next_packets(content: Content, at: int) -> int | None:
        """Many at a time, because they are small."""
        marks = content[at : at + 256 * size][::size]
        count = len(marks) - len(marks.lstrip(b"G"))
        end = at + count * size
        # In a stream of 192-byte packets, the four extra bytes come before the "G".
        if size == 192 and end == len(content) + 4:
            return len(content)
        return end if count else None

    return _Chain(first.start(), len(content), next_packets, landmark)


# An MPEG program stream: a unit has a start code and, unless it starts a pack, a length.

_START_CODE = b"\0\0\1"
_PROGRAM_END, _PACK = 0xB9, 0xBA
# A video CD has this many zeros after each pack of sound.
_VIDEO_CD_PADDING = bytes(20)


def _next_in_program_stream(content: Content, at: int) -> int | None:
    head = content[at : at + 24]
    if head == _VIDEO_CD_PADDING + _START_CODE + bytes([_PACK]):
        return at + len(_VIDEO_CD_PADDING)
    head = head.ljust(24, b"\0")
    if not head.startswith(_START_CODE) or head[3] < _PROGRAM_END:
        return None
    if head[3] == _PROGRAM_END:
        return _search(content, rb"\0\0\x01\xba", at)
    if head[3] == _PACK:
        is_mpeg_2 = head[4] >> 6 == 1
        return at + (14 + head[13] % 8 if is_mpeg_2 else 12)
    return at + 6 + int.from_bytes(head[4:6])


def _program_stream(content: Content) -> _Chain:
    landmark = rb"\0\0\x01\xba"
    return _Chain(_search(content, landmark, 0), len(content), _next_in_program_stream, landmark)


_CHAINS: dict[str, Callable[[Content], _Chain | None]] = {
    "matroska": _matroska,
    "avi": _avi,
    "mov": _mp4,
    "asf": _asf,
    "mpegts": _transport_stream,
    "mpeg": _program_stream,
}

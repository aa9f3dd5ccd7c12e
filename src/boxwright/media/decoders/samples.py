"""From the packed rows of a file to pixel values."""

import numpy as np

from boxwright.arrays import Array
from boxwright.media.decoders.header import DamagedError


def packed_size(samples: int, bits: int) -> int:
    """The number of whole bytes that so many samples fill."""
    return (samples * bits + 7) // 8


def unpack_rows(rows: Array, bits: int, samples: int) -> Array:
    """The first `samples` values in each row of bytes. Each has up to 16 `bits`, high bit first."""
    if bits == 8:
        return rows[:, :samples]
    if bits == 1:
        return np.unpackbits(rows, axis=1, count=samples)
    if bits == 16:
        return rows[:, : 2 * samples].view(">u2").astype(np.uint16)
    # Eight samples fill exactly `bits` bytes, so every eighth one lies at the same bit of a byte.
    values = np.empty((len(rows), samples), np.uint8 if bits < 8 else np.uint16)
    padded = np.pad(rows, ((0, 0), (0, 2)))
    for place in range(min(samples, 8)):
        target = values[:, place::8]
        first_byte, first_bit = divmod(place * bits, 8)
        window = np.zeros(target.shape, np.uint32)
        for byte in range(first_byte, first_byte + 3):
            window = window << 8 | padded[:, byte::bits][:, : target.shape[1]]
        target[:] = window >> (24 - first_bit - bits) & (2**bits - 1)
    return values


def stretch_to_8bit(values: Array, white: int) -> Array:
    """Values of fewer than 8 bits, scaled so that `white` is 255 as in every uint8 image."""
    if white == 255:
        return values
    if 255 % white == 0:
        return values * np.uint8(255 // white)
    return np.round(np.arange(white + 1) * (255 / white)).astype(np.uint8)[values]


def look_up_colours(indices: Array, palette: Array) -> Array:
    """Each pixel's entry in the palette."""
    if indices.max() >= len(palette):
        raise DamagedError("a pixel's colour is missing from the palette")
    colours = np.empty(indices.shape + palette.shape[1:], palette.dtype)
    # `take` widens its indices to eight bytes each, so it is given a band of rows at a time.
    band = max(2**16 // indices.shape[1], 1)
    for top in range(0, len(indices), band):
        palette.take(indices[top : top + band], axis=0, out=colours[top : top + band], mode="clip")
    return colours


def without_alpha(samples: Array) -> Array:
    """(H, W) from grey with or without alpha, and (H, W, 3) from RGB with or without it."""
    if samples.shape[2] < 3:
        return samples[:, :, 0]
    if samples.shape[2] == 3:
        return samples
    # Plane by plane is several times quicker than copying three values at a time.
    return np.stack([samples[:, :, channel] for channel in range(3)], axis=2)


def rgb_from_cmyk(inks: Array, white: int) -> Array:
    """The light that the four inks leave, with no colour profile."""
    left = white - inks.astype(np.uint32)
    return ((left[:, :, :3] * left[:, :, 3:4] + white // 2) // white).astype(inks.dtype)


def narrowed(values: Array) -> Array:
    """Signed or wide integers as uint16, which models take, provided that every value fits."""
    if values.min() >= 0 and values.max() <= 65535:
        return values.astype(np.uint16)
    return values.astype(np.int32) if values.itemsize < 4 else values

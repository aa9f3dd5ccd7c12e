"""What the pixels of one mask image mark, by its dataset's legend or else by their looks.

Without a legend, black is the background. A mask is then either exact, and each value or colour in
it is a class; or it is soft, because it was anti-aliased or has been a JPEG, and it is cut at half
its brightness.

In an exact mask, values under 64 are class indices, and a border of 255 around them is ignored. Up
to 32 flat greys or colours are one class each. In a soft mask, a pixel counts if it is over half as
bright as the brightest within 16 pixels, and specks under 64 are noise.
"""

import os
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import Image, UnidentifiedImageError

from boxwright.arrays import Array
from boxwright.datasets.formats.legends import Legend
from boxwright.datasets.formats.shapes import Shape, shapes_of
from boxwright.errors import FileError, NotFoundError
from boxwright.masks.compact_mask import CompactMask
from boxwright.media.images import large_images_allowed, read_image, to_8bit
from boxwright.storage.files import read_start

# A class index or a grey level; a colour, as "#rrggbb"; or a legend's name for one of them.
Value: TypeAlias = int | str

WHITE = 255
# Values under this are class indices in an exact mask, and noise in a soft one.
DIMMEST_MARK = 64
MAX_PIECES = 10_000

# VOC draws this colour around objects, for pixels to ignore.
_VOC_BORDER = 0xE0E0C0
_JPEG_START = b"\xff\xd8"
_WITH_PALETTE_OR_ALPHA = ("PNG", "TIFF", "BMP", "WEBP")
# A mask with more shades than this is taken to be soft.
_MAX_SHADES = 32
# JPEG's ripples reach no farther from an edge than its largest block.
_RIPPLE_REACH = 16
# A square of this side is a mark even if it is dim, unless a pixel of it is under this level.
_SOLID_SIDE = 5
_DIMMEST_SOLID = 24
_BORDER_WIDTH = 8
# In noise, more than this share of the marked pixels differ from a marked neighbour.
_NOISY_SHARE = 0.25
_FEWEST_NOISY_PIXELS = 20


class MaskPiece(NamedTuple):
    """One connected area of a mask."""

    value: Value
    shape: Shape


class MaskContent(NamedTuple):
    """What a mask holds. `is_faint` if it is not black, yet too dim to tell marks from noise."""

    size_wh: tuple[int, int]
    pieces: list[MaskPiece]
    marked_share: float = 0.0
    is_faint: bool = False


def read_marks_by_legend(path: str, legend: Legend) -> MaskContent:
    """Decode a mask image whose every value the legend must name. The values become those names."""
    pixels = read_image(path)
    codes = _packed(pixels if pixels.ndim == 3 else np.dstack([pixels] * 3))
    name_of = {0: "", _VOC_BORDER: ""} | legend.by_colour
    values = np.unique(codes).tolist()
    if not legend.by_colour or not name_of.keys() >= set(values):
        indices, _, _ = _decoded(path)
        if indices.ndim == 2:
            codes, values = indices, np.unique(indices).tolist()
            name_of = {0: ""} | _by_index(legend, values)
    if unknown := [value for value in values if value not in name_of]:
        shown = unknown[0] if codes.dtype == np.uint8 else f"#{unknown[0]:06x}"
        cause = f"has the value {shown}, which {os.path.basename(legend.file)} does not name"
        raise FileError(path, cause, "Export the masks again, as PNG and at their own size")
    marked = [value for value in values if name_of[value]]
    pieces, sources = _pieces(CompactMask.from_label_map(codes, marked), path)
    names = [name_of[marked[source]] for source in sources.tolist()]
    size_wh = (codes.shape[1], codes.shape[0])
    return MaskContent(size_wh, list(map(MaskPiece, names, shapes_of(pieces))))


def _by_index(legend: Legend, values: list[int]) -> dict[int, str]:
    """Beside class indices, 255 marks pixels to ignore. Alone, it may be a defect."""
    has_indices = any(0 < value < WHITE for value in values)
    return {WHITE: ""} | legend.by_index if has_indices else legend.by_index


def read_marks(path: str, *, one_class: bool = False) -> MaskContent:
    """Decode a mask image. With `one_class`, touching areas of different values are one piece."""
    pixels, are_indices, is_lossy = _decoded(path)
    size_wh = (pixels.shape[1], pixels.shape[0])
    if not pixels.any():
        return MaskContent(size_wh, [])
    is_colour = pixels.ndim == 3
    codes = _packed(pixels) if is_colour else pixels
    brightness = pixels.max(axis=2) if is_colour else pixels
    values = np.unique(codes[codes != 0]).tolist()

    if are_indices or (not is_lossy and _is_exact(codes, brightness, values)):
        if not is_colour and _has_white_borders(codes, values):
            values.remove(WHITE)
        if one_class:
            masks = CompactMask.from_dense(np.isin(codes, values)[None])
        else:
            masks = CompactMask.from_label_map(codes, values)
        pieces, sources = _pieces(masks, path)
        found = [values[source] for source in sources.tolist()]
        names: list[Value] = [f"#{value:06x}" if is_colour else value for value in found]
    else:
        pieces, _ = _pieces(CompactMask.from_dense(_bright_half(brightness)[None]), path)
        names = [_hue(pixels, pieces, i) if is_colour else WHITE for i in range(len(pieces))]
    marked_share = float(pieces.area.sum() / codes.size)
    return MaskContent(
        size_wh, list(map(MaskPiece, names, shapes_of(pieces))), marked_share, not names
    )


def _decoded(path: str) -> tuple[Array, bool, bool]:
    """The pixels, grey unless colours differ; whether they are indices; whether they are lossy."""
    pixels = read_image(path)
    is_lossy = read_start(path, len(_JPEG_START)) == _JPEG_START
    indices, alpha = (None, None) if is_lossy else _indices_and_alpha(path)
    if indices is not None:
        return indices, True, False
    if pixels.dtype.kind == "f" or pixels.max() > WHITE:
        pixels = _scaled(pixels)
    pixels = pixels.astype(np.uint8, copy=False)
    if alpha is not None and alpha.shape == pixels.shape[:2] and alpha.min() < alpha.max():
        visible = (pixels.T * (alpha.T / WHITE)).T.round().astype(np.uint8)
        pixels = visible if visible.any() else alpha  # Black paint on a clear sheet.
    if pixels.ndim == 3 and _is_grey(pixels):
        pixels = pixels[:, :, 0]
    return pixels, False, is_lossy


def _indices_and_alpha(path: str) -> tuple[Array | None, Array | None]:
    """What `read_image` leaves out: the class indices of a palette, or else the transparency."""
    try:
        with large_images_allowed, Image.open(path, formats=_WITH_PALETTE_OR_ALPHA) as image:
            if image.mode == "P":
                indices = np.array(image)
                palette = np.array(image.getpalette() or [0, 0, 0]).reshape(-1, 3)
                are_low = ((indices < DIMMEST_MARK) | (indices == WHITE)).all()
                if are_low and not palette[0].any() and not _is_grey(palette):
                    return indices, None
            if image.mode in ("RGBA", "LA") or "transparency" in image.info:
                return None, np.array(image.convert("RGBA").getchannel("A"))
    except UnidentifiedImageError:
        pass  # A format that has neither.
    except (OSError, ValueError, SyntaxError) as error:
        raise FileError(path, f"cannot be decoded ({error})", "Save it as an 8-bit PNG") from error
    return None, None


def _scaled(pixels: Array) -> Array:
    """Deep or fractional pixels in 8 bits. Whatever is not black stays so."""
    if pixels.dtype.kind == "f" and pixels.max() <= WHITE and not (pixels % 1).any():
        return pixels
    scaled: Array = np.maximum(to_8bit(pixels), pixels > 0)
    return scaled


def _is_grey(colours: Array) -> bool:
    return bool((colours[..., 1:] == colours[..., :1]).all())


def _packed(pixels: Array) -> Array:
    """Each colour as the number 0xrrggbb."""
    red, green, blue = np.moveaxis(pixels.astype(np.int32), 2, 0)
    packed: Array = red << 16 | green << 8 | blue
    return packed


def _is_exact(codes: Array, brightness: Array, values: list[int]) -> bool:
    """Whether each of the values was put there on purpose."""
    if len(values) == 1:
        return True
    if all(value < DIMMEST_MARK or value == WHITE for value in values):
        dim = np.where(codes == WHITE, 0, codes)
        # Beside white, dim pixels that form no areas are its blended rim, or specks of noise.
        return _forms_areas(dim) if WHITE in values else not _is_noise(dim)
    if len(values) > _MAX_SHADES:
        return False
    # A blended edge is a thin rim, so most of its pixels lie next to a brighter one.
    from scipy import ndimage

    is_on_a_slope = ndimage.maximum_filter(brightness, 3) > brightness
    return all(is_on_a_slope[codes == value].mean() < 0.5 for value in values)


def _forms_areas(dim: Array) -> bool:
    """Whether most marked pixels equal those to their right and below."""
    here = dim[:-1, :-1]
    is_inside = (here != 0) & (here == dim[:-1, 1:]) & (here == dim[1:, :-1])
    return bool(2 * np.count_nonzero(is_inside) > np.count_nonzero(dim))


def _has_white_borders(codes: Array, values: list[int]) -> bool:
    """Whether 255 only outlines class indices, which is how VOC marks pixels to ignore."""
    if values[0] >= DIMMEST_MARK or values[-1] != WHITE:
        return False
    from scipy import ndimage

    is_white = codes == WHITE
    is_near_a_class = ndimage.maximum_filter((codes != 0) & ~is_white, 2 * _BORDER_WIDTH + 1)
    return bool(is_near_a_class[is_white].mean() > 0.9)


def _is_noise(dim: Array) -> bool:
    left, right = dim[:, :-1], dim[:, 1:]
    changes = np.count_nonzero((left != right) & (left != 0) & (right != 0))
    return bool(changes > max(_NOISY_SHARE * np.count_nonzero(dim), _FEWEST_NOISY_PIXELS))


def _bright_half(brightness: Array) -> Array:
    """The pixels that are at least half as bright as the brightest one near them.

    One cut for the whole mask would lose a hairline, which anti-aliasing leaves dim.
    """
    from scipy import ndimage

    marked = np.zeros(brightness.shape, bool)
    for window in ndimage.find_objects((brightness >= _DIMMEST_SOLID).view(np.uint8)):
        patch = brightness[window]
        peak = ndimage.maximum_filter(patch, 2 * _RIPPLE_REACH + 1)
        is_solid = ndimage.grey_opening(patch, _SOLID_SIDE, mode="constant") >= _DIMMEST_SOLID
        marked[window] = (patch > peak // 2) & ((peak >= DIMMEST_MARK) | is_solid)
    return marked


def _pieces(masks: CompactMask, path: str) -> tuple[CompactMask, Array]:
    pieces, sources = masks.connected_components()
    if len(pieces) > MAX_PIECES:
        cause = f"has {len(pieces):,} separate marks, over the limit of {MAX_PIECES:,}"
        raise FileError(path, cause, "Check that it is a mask, and not a photograph")
    return pieces, sources


def _hue(pixels: Array, pieces: CompactMask, index: int) -> Value:
    """The pure colour that is nearest to a soft piece's mean."""
    marked = pieces.crop(index)
    left, top = pieces.offsets[index]
    patch = pixels[top : top + marked.shape[0], left : left + marked.shape[1]]
    mean = patch[marked].mean(axis=0)
    is_lit = mean > mean.max() / 2
    return WHITE if is_lit.all() else "#" + "".join("ff" if lit else "00" for lit in is_lit)


def looks_like_a_mask(path: str, photograph: str) -> bool:
    """Whether a file is mostly flat black, and is no copy of the photograph beside it."""
    mask = _brightness(path)
    return mask is not None and bool(np.mean(mask < 8) > 0.5) and not is_a_copy(path, photograph)


def is_a_copy(path: str, photograph: str) -> bool:
    """Whether two files hold the same picture, as a figure that was saved in two formats does."""
    first, second = _brightness(path), _brightness(photograph)
    if first is None or second is None or first.shape != second.shape:
        return False
    return bool(np.abs(first.astype(np.int16) - second).mean() < 4)


def _brightness(path: str) -> Array | None:
    try:
        pixels = to_8bit(read_image(path))
    except (FileError, NotFoundError):
        return None
    return pixels.max(axis=2) if pixels.ndim == 3 else pixels

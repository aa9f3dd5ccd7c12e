"""Image files of every kind, as bytes, from writers that share no code with our readers."""

import io
import struct
import zlib

import numpy as np
import png
import tifffile
from PIL import Image

from boxwright.media.images import decode_image


def decode(content, **options):
    return decode_image(content, "part", **options)


def noise(*shape, bits=8):
    dtype = np.uint8 if bits <= 8 else np.uint16
    return np.random.default_rng(0).integers(0, 2**bits, shape).astype(dtype)


def scene(height=96, width=128):
    """Smooth colour with some grain, which compresses as a photograph does."""
    coarse = Image.fromarray(noise(6, 8, 3)).resize((width, height), Image.Resampling.BICUBIC)
    return np.asarray(coarse) // 2 + noise(height, width, 3, bits=5)


def by_pillow(image, kind, **options):
    file = io.BytesIO()
    picture = image if isinstance(image, Image.Image) else Image.fromarray(image)
    picture.save(file, kind, **options)
    return file.getvalue()


def by_tifffile(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


def by_pypng(pixels, **options):
    file = io.BytesIO()
    height, width = pixels.shape[:2]
    png.Writer(width, height, **options).write(file, pixels.reshape(height, -1).tolist())
    return file.getvalue()


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def pnm(pixels, white, *, as_text=False):
    kind = (5 if pixels.ndim == 2 else 6) - 3 * as_text
    header = f"P{kind}\n# camera 1\n{pixels.shape[1]} {pixels.shape[0]}\n{white}\n".encode()
    if as_text:
        return header + " ".join(map(str, pixels.ravel())).encode() + b"\n"
    return header + pixels.astype("u1" if white < 256 else ">u2").tobytes()


def sample_files(height=96, width=128):
    """One whole file of each format and compression, by name."""
    colour = scene(height, width)
    deep = colour.astype(np.uint16) * 16
    turned = Image.Exif()
    turned[0x0112] = 6
    bilevel = Image.fromarray(colour).convert("1")
    palette = Image.fromarray(colour).quantize(16)
    return {
        "jpeg": by_pillow(colour, "JPEG", quality=90),
        "grey jpeg": by_pillow(colour[:, :, 0], "JPEG", quality=90, optimize=True),
        "turned jpeg": by_pillow(colour, "JPEG", quality=90, exif=turned),
        "progressive jpeg": by_pillow(colour, "JPEG", quality=90, progressive=True),
        "png": by_pillow(colour, "PNG"),
        "turned png": by_pillow(palette, "PNG", exif=turned),
        "deep png": by_pypng(deep, greyscale=False, bitdepth=16, interlace=True),
        "lzw tiff": by_tifffile(deep, compression="lzw", predictor=True, rowsperstrip=16),
        "deflate tiff": by_tifffile(colour, compression="zlib", tile=(32, 32), bigtiff=True),
        "packbits tiff": by_tifffile(colour, compression="packbits"),
        "lzma tiff": by_tifffile(colour, compression="lzma"),
        "jpeg tiff": by_pillow(colour, "TIFF", compression="jpeg", quality=90),
        "fax tiff": by_pillow(bilevel, "TIFF", compression="group4"),
        "lossy webp": by_pillow(colour, "WEBP", quality=95),
        "lossless webp": by_pillow(colour, "WEBP", lossless=True, exif=turned),
        "text pgm": pnm(colour[:, :, 0], 255, as_text=True),
        "plain tiff": by_tifffile(deep),
        "plain bmp": by_pillow(colour, "BMP"),
        "plain palette bmp": by_pillow(palette, "BMP"),
        "plain ppm": pnm(deep, 4095),
    }

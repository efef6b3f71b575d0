"""Whatever users call a picture, as an upright 8-bit BGR array."""

import io
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain, pairwise
from logging import getLogger
from pathlib import Path
from typing import Any, TypeAlias

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps, ImageSequence, UnidentifiedImageError

from asd_runtime.common import limits
from asd_runtime.common.arrays import Array, Bgr
from asd_runtime.common.errors import AsdError
from asd_runtime.pictures.depth import Levels

log = getLogger(__name__)

Picture: TypeAlias = "Array | Image.Image | str | os.PathLike[str] | bytes"

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
SUFFIXES = frozenset(".avif .bmp .heic .heif .jfif .jpe .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split())  # noqa: SIM905
# Some of Pillow's other readers start outside programs. A .gif is a video, but downloads misname them too.
_FORMATS = [name for suffix, name in Image.registered_extensions().items() if suffix in {*SUFFIXES, ".gif"}]
# Pillow warns at this size and refuses at twice it. Its own setting is below a 108-megapixel phone photo.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, limits.PICTURE_PIXELS)
_STRIP_PIXELS = 60_000
_SPILLED_PIXELS = 150_000_000


def to_bgr(picture: Picture) -> Bgr:
    """Convert an array in OpenCV's channel order, a PIL image, a path, or the bytes of a picture file."""
    if isinstance(picture, np.ndarray):
        return _from_array(picture)
    if isinstance(picture, Image.Image):
        return _from_pil(ImageOps.exif_transpose(picture))
    if not isinstance(picture, str | os.PathLike | bytes):
        raise AsdError(f"Expected a picture, got {type(picture).__name__}", "Pass a BGR array, a PIL image or a path.")
    with _opened(picture) as image:
        if _has_pages(image):
            log.warning("%s has several pages or frames. Only the first is used.", _name_of(picture))
        return _consumed(image)


def pages_of(path: Path) -> Iterator[tuple[int | None, Bgr]]:
    """Each page of a TIFF or frame of an animation, with its number from 1. A plain picture has no number."""
    with _opened(path) as image:
        if not _has_pages(image):
            yield None, _consumed(image)
            return
        for number, page in enumerate(ImageSequence.Iterator(image), 1):
            if page.width * page.height > limits.PICTURE_PIXELS:
                raise Image.DecompressionBombError
            yield number, _deep_colour(page) if _is_deep_colour(page) else _from_pil(ImageOps.exif_transpose(page))


def count_pages(path: Path) -> int:
    with _opened(path) as image:
        return getattr(image, "n_frames", 1) if _has_pages(image) else 1


def read_or_report(path: Path) -> Bgr | None:
    """For one picture among many, which must not stop the rest."""
    try:
        return to_bgr(path)
    except AsdError as error:
        log.warning("%s. It is skipped.", error.cause)
        return None


def readable_pictures(paths: Iterable[Path]) -> Iterator[tuple[Path, Bgr]]:
    """Each file that can be read, with the next being decoded meanwhile. None at all is an error."""
    found = False
    with ThreadPoolExecutor(1) as thread:
        started = ((path, _start_reading(thread, path)) for path in paths)
        for (path, finish_reading), _ in pairwise(chain(started, [(Path(), lambda: None)])):
            if (picture := finish_reading()) is not None:
                found = True
                yield path, picture
    if not found:
        raise AsdError("None of the pictures can be read", "Save them as JPEG or PNG.")


def _start_reading(thread: ThreadPoolExecutor, path: Path) -> Callable[[], Bgr | None]:
    """A large picture is not read ahead."""
    with suppress(AsdError), _opened(path) as image:
        if image.width * image.height > limits.LARGE_PICTURE_PIXELS:
            return partial(read_or_report, path)
    return thread.submit(read_or_report, path).result


def upright_size(source: Path | bytes) -> tuple[int, int]:
    """Width and height as `to_bgr` would give them."""
    with _opened(source) as image:
        width, height = image.size
        return (height, width) if image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8) else (width, height)


def encode(image: Bgr, suffix: str = ".jpg", quality: int = 95) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, image, options)[1].tobytes()


def shrunk(image: Bgr, longest_side: int) -> Bgr:
    """The picture at no more than this size."""
    height, width = image.shape[:2]
    factor = longest_side / max(height, width)
    if factor >= 1:
        return image
    return at_size(image, (max(1, round(width * factor)), max(1, round(height * factor))))


def at_size(image: Bgr, size: tuple[int, int] | None) -> Bgr:
    """`size` is a width and a height. None leaves it as it is."""
    if size in (None, image.shape[1::-1]):
        return image
    is_shrinking = size and size[0] <= image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if is_shrinking else cv2.INTER_CUBIC)


@contextmanager
def _opened(source: "str | os.PathLike[str] | bytes") -> Iterator[Image.Image]:
    name = _name_of(source)
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else name, formats=_FORMATS) as image:
            if image.width * image.height > limits.PICTURE_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise _too_large(name) from error
    except UnidentifiedImageError as error:
        raise AsdError(f"Cannot read {name}: not a picture in a known format", "Save it as JPEG or PNG.") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise AsdError(f"Cannot read {name}: {cause}", "Check the path, and that the file is whole.") from error


def _name_of(source: "str | os.PathLike[str] | bytes") -> str:
    return "the uploaded picture" if isinstance(source, bytes) else os.fspath(source)


def _has_pages(image: Image.Image) -> bool:
    """The further pictures in a phone's HEIC, or its JPEG that Pillow calls MPO, are previews and depth maps."""
    return image.format not in ("HEIF", "MPO") and getattr(image, "is_animated", False)


def _too_large(name: str) -> AsdError:
    return AsdError(f"Cannot use {name}: it has over {limits.PICTURE_PIXELS // 10**6} megapixels", "Scale it down.")


def _consumed(image: Image.Image) -> Bgr:
    """A file's one picture, upright. Pillow's own copy of it is freed."""
    if _is_deep_colour(image):
        return _deep_colour(image)
    ImageOps.exif_transpose(image, in_place=True)
    (width, height), is_deep = image.size, image.mode[0] in "IF"
    if width * height < _SPILLED_PIXELS or is_deep:
        with closing(image):
            return _from_pil(image)
    # Pillow's copy and ours would not fit in 2 GB together, so ours waits on disk until the other is gone.
    with tempfile.TemporaryFile() as file:
        rows = max(1, _SPILLED_PIXELS // 100 // width)
        for top in range(0, height, rows):
            file.write(_from_pil(image.crop((0, top, width, min(top + rows, height)))).data)
        image.close()
        file.seek(0)
        return np.fromfile(file, np.uint8).reshape(height, width, 3)


def _is_deep_colour(image: Image.Image) -> bool:
    """Pillow would keep only the top 8 bits of such a file, in which 10 or 12 bits are nearly black."""
    if image.mode not in ("RGB", "RGBA") or image.format not in ("PNG", "PPM", "TIFF"):
        return False
    return any(";16" in str(tile[3]) or "65535" in str(tile[3]) for tile in getattr(image, "tile", None) or ())


def _deep_colour(image: Any) -> Bgr:
    """The current page of an open file, through OpenCV."""
    place = image.fp.tell()
    image.fp.seek(0)
    content = np.frombuffer(image.fp.read(), np.uint8)
    image.fp.seek(place)
    # OpenCV turns a picture upright by its EXIF, unless it is asked for the transparency too.
    flags = cv2.IMREAD_UNCHANGED if image.mode == "RGBA" else cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    if page := image.tell():
        pages = cv2.imdecodemulti(content, flags, range=(page, page + 1))[1]
        pixels = pages[0] if pages else None
    else:
        pixels = cv2.imdecode(content, flags)
    if pixels is None:
        raise ValueError("its 16-bit pixels cannot be decoded")
    return _from_array(pixels)


def _from_deep_grey(pixels: Array) -> Bgr:
    """Floats from 0 to 1 are light. Any others, such as temperatures, are shown as integers would be."""
    finite = pixels[np.isfinite(pixels)]
    if not finite.size:
        raise AsdError("The picture has no pixel that is a number", "Check how it was saved.")
    is_unit = pixels.dtype.kind == "f" and finite.min() > -0.125 and finite.max() < 1.125
    return _from_array((Levels(0, 1) if is_unit else Levels.of(pixels)).applied_to(pixels))


def _from_pil(image: Image.Image) -> Bgr:
    if not image.width * image.height:
        raise AsdError("The picture has no pixels", "Check where it was cropped.")
    if image.mode[0] in "IF":  # Pillow's own conversion would clip these to white.
        return _from_deep_grey(np.asarray(image))
    if image.has_transparency_data:
        return _from_array(cv2.cvtColor(np.asarray(image.convert("RGBA")), cv2.COLOR_RGBA2BGRA))
    # Strip by strip, Pillow's copies are small and reuse their memory. Whole, they take longer than decoding.
    bgr, rows = np.empty((image.height, image.width, 3), np.uint8), max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height))).convert("RGB")
        cv2.cvtColor(np.asarray(strip), cv2.COLOR_RGB2BGR, bgr[top : top + rows])
    return bgr


def _from_array(array: Array) -> Bgr:
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or not array.size:
        raise AsdError(f"An array of shape {array.shape} is not a picture", "Pass height × width × 3, in BGR order.")
    if array.shape[0] * array.shape[1] > limits.PICTURE_PIXELS:
        raise _too_large("the array")
    array = np.ascontiguousarray(_to_8_bits(array))
    if array.shape[2] == 1:
        return cv2.cvtColor(array, cv2.COLOR_GRAY2BGR)
    if array.shape[2] == 4:  # What is transparent shows white, as in a viewer.
        colour, alpha = np.ascontiguousarray(array[..., :3]), cv2.cvtColor(array[..., 3], cv2.COLOR_GRAY2BGR)
        return 255 - cv2.multiply(255 - colour, alpha, scale=1 / 255)
    return array


def _to_8_bits(array: Array) -> Array:
    if array.dtype == np.uint8:
        return array
    if array.dtype == np.uint16:
        shown = Levels.of(array[..., :3]).applied_to(array)
        shown[..., 3:] = Levels(0, 65535).applied_to(array[..., 3:])  # Opacity is not light.
        return shown
    if array.dtype.kind not in "fiub":
        raise AsdError(f"An array of type {array.dtype} is not a picture", "Pass uint8 pixels.")
    low, high = float(array.min()), float(array.max())
    # Resampling overshoots a little, so floats of 0 to 1 may end just outside that range.
    scale = 255 if array.dtype.kind in "fb" and high < 2 else 1
    if not (low * scale >= -0.125 * max(high * scale, scale) and high * scale <= 287):
        raise AsdError(
            f"Pixel values run from {low:g} to {high:g}", "Pass 0 to 255, or floats from 0 to 1, not normalised ones."
        )
    return np.rint(array.astype(np.float32) * scale).clip(0, 255).astype(np.uint8)

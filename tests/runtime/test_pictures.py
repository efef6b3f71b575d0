import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from asd_runtime.bundle.resizing import Resize
from asd_runtime.common.errors import AsdError
from asd_runtime.pictures.folders import files_under
from asd_runtime.pictures.reading import readable_pictures, to_bgr, upright_size
from tests.support.labelled import png_header

RGB = np.zeros((32, 48, 3), np.uint8)
RGB[:16, :16], RGB[16:, 32:] = (200, 40, 40), (40, 40, 200)
BGR = RGB[..., ::-1]


def alike(image, expected):
    return image.dtype == np.uint8 and image.shape == expected.shape and np.abs(image - expected.astype(int)).mean() < 3


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.png", "RGB"),
        ("a.png", "RGBA"),
        ("a b é 日本.JPG", "RGB"),
        ("a.jpg", "CMYK"),
        ("a.webp", "RGB"),
        ("a.tiff", "RGB"),
    ],
)
def test_files_in_any_mode(tmp_path, name, mode):
    Image.fromarray(RGB).convert(mode).save(tmp_path / name, lossless=True, subsampling=0)
    assert alike(to_bgr(tmp_path / name), BGR)
    assert alike(to_bgr((tmp_path / name).read_bytes()), BGR)


@pytest.mark.parametrize(("dtype", "bits"), [(np.uint8, 8), *((np.uint16, bits) for bits in (8, 10, 12, 16))])
def test_grey(tmp_path, dtype, bits):
    grey = np.rint(RGB[..., 0] / 255 * (2**bits - 1)).astype(dtype)
    Image.fromarray(grey).save(tmp_path / "a.png")
    for picture in (tmp_path / "a.png", grey, grey[..., None]):
        assert np.array_equal(to_bgr(picture), RGB[..., [0, 0, 0]])


def test_a_large_picture_is_read_whole():
    noise = np.random.default_rng(0).integers(0, 256, (501, 333, 3), np.uint8)
    assert np.array_equal(to_bgr(Image.fromarray(noise)), noise[..., ::-1])


def test_a_file_with_the_wrong_ending(tmp_path):
    for format in ("GIF", "PNG"):
        Image.fromarray(RGB).save(tmp_path / "a.jpg", format)
        assert alike(to_bgr(tmp_path / "a.jpg"), BGR)


def test_transparency_shows_white():
    rgba = np.dstack([RGB, np.where(RGB.any(axis=2), 255, 0).astype(np.uint8)])
    assert np.array_equal(to_bgr(Image.fromarray(rgba)), np.where(BGR.any(axis=2, keepdims=True), BGR, 255))


@pytest.mark.parametrize(("orientation", "turns"), [(6, 1), (3, 2), (8, 3)])
def test_exif_rotation(tmp_path, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(RGB, turns)).save(tmp_path / "a.jpg", exif=exif, quality=98, subsampling=0)
    assert alike(to_bgr(tmp_path / "a.jpg"), BGR)
    with Image.open(tmp_path / "a.jpg") as image:
        assert alike(to_bgr(image), BGR)
    assert upright_size(tmp_path / "a.jpg") == (48, 32)


@pytest.mark.parametrize(
    "array", [BGR, np.asfortranarray(BGR), BGR / 255, BGR.astype(np.float32), BGR.astype(np.int64)]
)
def test_arrays(array):
    assert np.array_equal(to_bgr(array), BGR) and to_bgr(array).flags.c_contiguous


@pytest.mark.parametrize(
    ("picture", "cause"),
    [
        (None, "Expected a picture"),
        (BGR.transpose(2, 0, 1), "shape"),
        (BGR[:0], "shape"),
        (Image.new("RGB", (0, 4)), "no pixels"),
        (BGR / 50 - 2, "values run from"),
        (np.full((4, 4, 3), np.nan), "values run from"),
        (b"hello", "not a picture"),
        ("missing.jpg", "No such file"),
    ],
)
def test_what_is_not_a_picture(picture, cause):
    with pytest.raises(AsdError, match=cause):
        to_bgr(picture)


def test_a_huge_picture_is_refused_from_its_header():
    with pytest.raises(AsdError, match="over 256 megapixels"):
        to_bgr(png_header(60_000, 60_000))


def test_folders_are_in_human_order_without_litter(tmp_path):
    for name in ("10.jpg", "2.PNG", "._2.PNG", "notes.txt", "__MACOSX/1.jpg", ".hidden/1.jpg", "sub/1.webp"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.relative_to(tmp_path).as_posix() for path in files_under(tmp_path)] == [
        "2.PNG",
        "10.jpg",
        "sub/1.webp",
    ]


def test_linked_folders_are_followed_but_never_in_a_circle(tmp_path):
    for name in ("set/own/1.jpg", "elsewhere/2.jpg"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    for link, target in (
        ("set/far", "elsewhere"),
        ("set/near", "set/own"),
        ("set/up", "."),
        ("elsewhere/x", "elsewhere"),
    ):
        (tmp_path / link).symlink_to(tmp_path / target)
    assert files_under(tmp_path / "set") == [tmp_path / "set/far/2.jpg", tmp_path / "set/own/1.jpg"]


@pytest.mark.parametrize("count", [1, 3])
def test_reading_ahead_keeps_the_order_and_skips_what_is_broken(tmp_path, count):
    paths = [tmp_path / f"{number}.png" for number in range(count)]
    for number, path in enumerate(paths):
        Image.new("L", (2, 2), number).save(path)
    assert [image[0, 0, 0] for _, image in readable_pictures([tmp_path / "missing.png", *paths])] == list(range(count))


@given(st.integers(1, 700), st.integers(1, 700), st.sampled_from(["stretch", "pad"]))
def test_a_resized_frame_covers_the_share_that_is_reported(width, height, fit):
    target = np.full((48, 64, 3), 7, np.uint8)
    span = Resize(64, 48, fit, "linear").into(target, np.full((height, width, 3), 200, np.uint8))
    expected = np.zeros_like(target)
    expected[: round(48 * height / span[1]), : round(64 * width / span[0])] = 200
    assert np.array_equal(target, expected)


def test_shrinking_does_not_alias():
    stripes = np.zeros((64, 768, 3), np.uint8)
    stripes[:, ::2] = 255
    target = np.empty((64, 70, 3), np.uint8)
    Resize(70, 64, "stretch", "cubic").into(target, stripes)
    assert np.abs(target - 127.5).max() < 2

import gzip
import os
import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from support import compute_f1, save_image

import vessel_monai
from vessel_monai.core.errors import NotAnImageError, VesselError
from vessel_monai.io.image import Frame
from vessel_monai.io.labels import read_label
from vessel_monai.io.reader import open_image, read_image

LOSSLESS = {
    "a.png": {}, "a.TIF": {"compression": "tiff_lzw"}, "a.bmp": {}, "a.ppm": {}, "a.jp2": {},
    "a.webp": {"lossless": True}, "png.jpg": {"format": "PNG"}, "none": {"format": "TIFF"},
}  # fmt: skip


@pytest.mark.parametrize("name", LOSSLESS)
def test_lossless_formats_give_the_same_pixels_also_gzipped(tmp_path, retina, name):
    path = save_image(tmp_path / name, retina, **LOSSLESS[name])
    assert np.array_equal(read_image(path).pixels, retina)
    path.write_bytes(gzip.compress(path.read_bytes(), 1))
    assert np.array_equal(read_image(path).pixels, retina)


@pytest.mark.parametrize(
    ("mode", "name", "min_f1"),
    [("RGBA", "a.png", 0.999), ("CMYK", "a.tif", 0.99), ("L", "a.pgm", 0.99),
     ("RGB", "a.jpg", 0.97), ("CMYK", "a.jpg", 0.96), ("RGB", "a.gif", 0.85)],
)  # fmt: skip
def test_colour_modes_give_the_same_mask(tmp_path, retina, retina_mask, mode, name, min_f1):
    Image.fromarray(retina).convert(mode).save(tmp_path / name, quality=95)
    assert compute_f1(vessel_monai.segment(tmp_path / name).mask, retina_mask) >= min_f1


def test_green_channel_alone_gives_nearly_the_same_mask(retina, retina_mask):
    assert compute_f1(vessel_monai.segment(retina[..., 1]).mask, retina_mask) > 0.85


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.ppm", "a.jp2"])
@pytest.mark.parametrize("factor", [16, 257])
@pytest.mark.parametrize("grey", [False, True])
def test_16_bit_images_keep_their_depth(tmp_path, retina, retina_mask, name, factor, grey):
    pixels = (cv2.cvtColor(retina, cv2.COLOR_RGB2GRAY) if grey else retina) * np.uint16(factor)
    path = tmp_path / (name.replace("ppm", "pgm") if grey else name)
    lossless = [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] if "jp2" in name else []
    cv2.imwrite(path, pixels if grey else pixels[..., ::-1], lossless)
    assert np.array_equal(read_image(path).pixels, pixels)
    assert compute_f1(vessel_monai.segment(path).mask, retina_mask) > 0.99


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_exif_orientation_is_applied(tmp_path, retina, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save_image(tmp_path / name, retina[:200, :320], exif=exif)
    displayed = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    assert displayed.shape[:2] == ((320, 200) if orientation > 4 else (200, 320))
    assert np.array_equal(read_image(path).pixels, displayed)
    half = read_image(path, grey=True, min_side=100)
    assert (half.shape, half.reduction) == (displayed.shape[:2], 2)
    assert np.abs(half.pixels - read_image(displayed, True, 100).pixels.astype(int)).mean() < 1


def test_pages_are_frames_and_previews_are_not(tmp_path, retina):
    pages = [Image.fromarray(p) for p in (retina, retina[::8, ::8], retina[::-1])]
    pages[0].save(tmp_path / "a.tif", save_all=True, append_images=pages[1:])
    with open_image(tmp_path / "a.tif") as file:
        assert file.frames == 2
    assert np.array_equal(read_image(Frame(tmp_path / "a.tif", 1)).pixels, retina[::-1])
    with pytest.raises(VesselError, match="2 frames"):
        read_image(tmp_path / "a.tif")


@given(
    st.sampled_from(["jpg", "png", "tif", "bmp", "ppm", "gif", "webp", "jp2"]), st.floats(0, 0.9)
)
def test_a_file_truncated_anywhere_is_an_error(tmp_path_factory, retina, suffix, fraction):
    path = save_image(tmp_path_factory.mktemp("cut") / f"a.{suffix}", retina[200:400, 200:400])
    os.truncate(path, int(fraction * path.stat().st_size))
    with pytest.raises(VesselError) as raised:
        read_image(path)
    assert not isinstance(raised.value, NotAnImageError)


def test_a_jpeg_with_a_hole_is_an_error(tmp_path, retina):
    content = save_image(tmp_path / "a.jpg", retina).read_bytes()
    (tmp_path / "a.jpg").write_bytes(content[:9000] + content[15000:])
    with pytest.raises(VesselError, match="damaged"):
        read_image(tmp_path / "a.jpg")


def test_a_jpeg_with_stray_bytes_is_read_with_a_warning(tmp_path, retina):
    content = save_image(tmp_path / "a.jpg", retina).read_bytes()
    (tmp_path / "a.jpg").write_bytes(content[:-2] + b"\1" * 40 + content[-2:])
    assert "stray bytes" in vessel_monai.segment(tmp_path / "a.jpg").warnings[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_100_megapixels_are_read_without_a_warning(tmp_path, name):
    path = save_image(tmp_path / name, np.zeros((10_000, 10_000), np.uint8), compression="packbits")
    assert read_image(path, grey=True, min_side=1000).shape == (10_000, 10_000)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [12_000, 60_000])
def test_a_huge_image_is_refused_by_its_header(tmp_path, side):
    content = bytearray(save_image(tmp_path / "a.png", np.zeros((4, 4), np.uint8)).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(VesselError, match="120 megapixels"):
        read_image(tmp_path / "a.png")


def test_every_label_encoding_reads_alike(tmp_path, retina_mask):
    ones = retina_mask.astype(np.uint8)
    inverted_palette = Image.fromarray(1 - ones, "P")
    inverted_palette.putpalette([255, 255, 255, 0, 0, 0])
    inverted_palette.save(tmp_path / "palette.gif")
    red = np.dstack([ones * 255, ones * 0, ones * 0])
    for name, pixels in {"bit": retina_mask, "ones": ones, "white": ones * 255, "red": red}.items():
        save_image(tmp_path / f"{name}.png", pixels)
    for path in tmp_path.iterdir():
        assert np.array_equal(read_label(path), retina_mask), path.name

import io
import random
import struct
import zlib

import PIL.Image
import pytest

from tui_agent.images import MAX_BYTES, UnusableImage, is_image, prepare_image


def saved(picture, kind, **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def prepared(data):
    assert is_image(data)
    image = prepare_image(data)
    picture = PIL.Image.open(io.BytesIO(image.data))
    assert image.media_type == picture.get_format_mimetype()
    return picture


def test_a_small_screenshot_is_sent_as_it_is_and_a_large_one_is_scaled_down():
    small = saved(PIL.Image.new("RGB", (30, 20), "red"), "PNG")
    assert prepare_image(small).data == small
    large = prepared(saved(PIL.Image.new("RGB", (4000, 100), "red"), "PNG"))
    assert (large.format, large.size) == ("PNG", (2000, 50))


def test_a_photo_is_turned_upright_and_loses_its_exif():
    photo = PIL.Image.new("RGB", (40, 20), "black")
    photo.paste("white", (0, 0, 20, 20))
    (exif := PIL.Image.Exif()).update({0x0112: 6, 0x010F: "a camera"})
    upright = prepared(saved(photo, "JPEG", exif=exif))
    assert upright.size == (20, 40) and not upright.getexif()
    assert upright.getpixel((10, 5))[0] > 200 > 50 > upright.getpixel((10, 35))[0]


@pytest.mark.parametrize(
    ("mode", "grey", "kind"),
    [("L", 128, "GIF"), ("L", 128, "BMP"), ("I;16", 32768, "TIFF"), ("CMYK", 127 << 24, "JPEG")],
)
def test_what_providers_refuse_is_converted(mode, grey, kind):
    picture = prepared(saved(PIL.Image.new(mode, (8, 8), grey), kind))
    assert picture.format in ("PNG", "JPEG")
    assert picture.getpixel((4, 4)) == pytest.approx((128, 128, 128), abs=2)


def test_an_image_that_does_not_compress_is_still_made_to_fit():
    noise = PIL.Image.frombytes("RGB", (1200, 1200), random.Random(1).randbytes(3 * 1200**2))
    assert len(prepare_image(saved(noise, "BMP")).data) <= MAX_BYTES


def test_a_bomb_a_cut_file_and_a_text_are_refused(recwarn):
    png = saved(PIL.Image.effect_noise((64, 64), 50), "PNG")
    for side in (10_000, 100_000):
        header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
        with pytest.raises(UnusableImage, match="pixels"):
            prepare_image(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with pytest.raises(UnusableImage, match="damaged"):
        prepare_image(png[:200])
    with pytest.raises(UnusableImage, match="not a PNG"):
        prepare_image(b"%!PS-Adobe-3.0 EPSF-3.0\n")
    assert not (is_image(b"BMW sales\n") or is_image(b"GIF89a is a format\n") or recwarn)

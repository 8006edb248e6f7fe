"""A picture on its way to a model."""

import io
import re
import warnings
from typing import TYPE_CHECKING

from msgspec import Struct

from tui_agent.errors import TuiAgentError

if TYPE_CHECKING:
    import PIL.Image

MAX_SIDE = 2000  # Anthropic refuses more once a request holds many images
MAX_BYTES = 3_500_000  # under 5 MB as base64
MAX_PIXELS = 64_000_000  # of what is decoded, however small the file

_SENT_AS_THEY_ARE = ("PNG", "JPEG", "WEBP")
# Never all that Pillow knows: for EPS it would run Ghostscript.
_FORMATS = (*_SENT_AS_THEY_ARE, "GIF", "BMP", "TIFF")
_SIGNATURE = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a.{,800}\0|RIFF....WEBP|BM....\0{4}|II\*\0|MM\0\*",
    re.DOTALL,
)


class Image(Struct, frozen=True):
    media_type: str
    data: bytes


class UnusableImage(TuiAgentError):
    pass


def is_image(data: bytes) -> bool:
    """Whether these bytes start as an image that `prepare_image` takes."""
    return bool(_SIGNATURE.match(data))


def prepare_image(data: bytes) -> Image:
    """Upright, and in a format and size that every provider takes. Raises `UnusableImage`."""
    import PIL.Image

    # A warning on stderr would tear the screen.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    too_large = UnusableImage(f"The image is over the limit of {MAX_PIXELS:,} pixels.")
    try:
        with PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as picture:
            fits = max(picture.size) <= MAX_SIDE and len(data) <= MAX_BYTES
            picture.draft(None, (MAX_SIDE, MAX_SIDE))  # a JPEG can be decoded small
            if picture.width * picture.height > MAX_PIXELS:
                raise too_large
            picture.load()
            # EXIF may turn the picture, and may tell where it was taken.
            plain = picture.mode in ("RGB", "RGBA", "L", "P") and not picture.getexif()
            still = not getattr(picture, "is_animated", False)
            if fits and plain and still and picture.format in _SENT_AS_THEY_ARE:
                return Image(f"image/{picture.format.lower()}", data)
            return _redrawn(picture)
    except PIL.Image.DecompressionBombError:
        raise too_large from None
    except PIL.UnidentifiedImageError:
        raise UnusableImage("It is not a PNG, JPEG, GIF, WebP, BMP or TIFF image.") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise UnusableImage(f"The image is damaged: {error}.") from None


def _redrawn(original: "PIL.Image.Image") -> Image:
    import PIL.Image
    import PIL.ImageOps

    picture = PIL.ImageOps.exif_transpose(original)
    if picture.mode.startswith("I;16"):  # which a conversion would clip to white
        picture = picture.convert("I").point(lambda value: value / 256)
    picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    picture.info.clear()
    if original.format not in ("JPEG", "MPO"):  # a screenshot's text stays sharp
        picture.save(saved := io.BytesIO(), "PNG", compress_level=3)
        if saved.tell() <= MAX_BYTES:
            return Image("image/png", saved.getvalue())
    flat = PIL.Image.new("RGB", picture.size, "white")
    flat.paste(picture, mask=picture if picture.mode == "RGBA" else None)
    for quality in (85, 50):
        flat.save(saved := io.BytesIO(), "JPEG", quality=quality)
        if saved.tell() <= MAX_BYTES:
            break
    return Image("image/jpeg", saved.getvalue())

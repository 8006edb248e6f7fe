"""A picture on its way to a model."""

from msgspec import Struct


class Image(Struct, frozen=True):
    media_type: str
    data: bytes

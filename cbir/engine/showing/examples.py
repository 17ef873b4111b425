"""The pictures of a query, as a command or a request names them."""

from typing import NamedTuple

from cbir.images import ImageLike, Region
from cbir.options import parse_region


class QueryPicture(NamedTuple):
    """An example or a counter-example."""

    name: str  # for a person to read
    image: ImageLike
    region: Region | None = None
    key: int | None = None  # if it was chosen from the index


def as_pairs(pictures: list[QueryPicture]) -> list[tuple[ImageLike, Region | None]]:
    """Return pictures as `Index.search` takes them."""
    return [(picture.image, picture.region) for picture in pictures]


def split_box(text: str) -> tuple[str, Region | None]:
    """Split NAME or NAME@X,Y,W,H into the name and its box.

    >>> split_box("a@2x.png"), split_box("a@2x.png@1,2,30,40")
    (('a@2x.png', None), ('a@2x.png', (1.0, 2.0, 30.0, 40.0)))
    """
    name, _, box = text.rpartition("@")
    return (name, parse_region(box)) if name and "," in box else (text, None)

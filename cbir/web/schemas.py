"""The shapes of the API's answers."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field

import cbir
from cbir.engine.snapshot import Entry

# JSON cannot hold the bytes of a file name that is not UTF-8.
Text = Annotated[str, BeforeValidator(lambda value: str(value).encode(errors="backslashreplace").decode())]
Matrix = list[list[float]]


class Problem(BaseModel):
    detail: Text


class Info(BaseModel):
    images: int
    methods: list[str]
    writable: bool
    text: bool = Field(description="Whether a search can take a `text`.")


class KnownWords(BaseModel):
    words: list[Text]


class Picture(BaseModel):
    key: int = Field(description="The image's number in the index, by which the API names it.")
    id: Text
    page: int | None
    seconds: float | None
    width: int
    height: int
    url: str = Field(description="Of an upright JPEG.")
    taken: datetime | None
    metadata: dict[str, Any]

    @classmethod
    def of(cls, entry: Entry, base: str, /, **more: object) -> Self:
        (width, height), version = entry.size, (entry.record.digest or b"")[:6].hex()
        own = {"key": entry.key, "id": entry.id, **entry.locator._asdict(), "width": width, "height": height}
        own |= {"taken": entry.taken, "metadata": entry.metadata}
        return cls.model_validate({**own, "url": f"{base}/api/images/{entry.key}/picture?v={version}", **more})


class Pictures(BaseModel):
    total: int
    images: list[Picture]


class Preview(BaseModel):
    width: int
    height: int
    url: str = Field(description="A data URL of an upright JPEG.")


class Hit(Picture):
    path: Text | None
    score: float
    verified: bool
    likely: bool
    example: int
    inliers: int
    mirrored: bool
    transform: Matrix | None
    outline: Matrix | None
    outlines: list[Matrix]


class Hits(BaseModel):
    hits: list[Hit]


class Result(Hits):
    query: Text = Field(description="The name of its file.")
    detail: Text | None = Field(description="Why it could not be searched for.")


class Results(BaseModel):
    results: list[Result] = Field(description="One for each image, in order.")


class Item(BaseModel):
    id: str
    metadata: dict[str, Any]
    taken: datetime | None
    keys: list[int] = Field(description="Of its images: one for each page or frame.")
    url: str = Field(description="Of the first as an upright JPEG.")

    @classmethod
    def of(cls, item: cbir.Item, base: str) -> Self:
        return cls.model_validate({**vars(item), "url": f"{base}/api/images/{item.keys[0]}/picture"})


class Deleted(BaseModel):
    deleted: str = Field(description="Its id.")


class Match(BaseModel):
    verified: bool
    inliers: int
    mirrored: bool
    transform: Matrix | None
    outline: Matrix | None
    points_a: Matrix = Field(description="In the query.")
    points_b: Matrix = Field(description="In the hit.")


class Copy(Picture):
    bytes: int
    relation: list[str]
    reason: str = Field(description="Why the first is the best.")
    box: list[int] | None = Field(description="X, Y, width and height of a local difference from the best.")
    redundant: bool = Field(description="A whole file that has nothing which the kept ones lack.")


class Duplicates(BaseModel):
    done: bool = Field(description="Ask again until this is true.")
    progress: float
    total: int
    groups: list[list[Copy]]
    freed: int = Field(description="The bytes of all redundant files.")
    notice: Text = Field(description="Of images that could not be compared, or empty.")

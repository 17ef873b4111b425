"""The shapes of the API's answers."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field

from cbir.engine.snapshot import Entry

# JSON cannot hold the bytes of a file name that is not UTF-8.
Text = Annotated[str, BeforeValidator(lambda value: str(value).encode(errors="backslashreplace").decode())]
Matrix = list[list[float]]


class Problem(BaseModel):
    detail: Text


class Info(BaseModel):
    images: int
    methods: list[str]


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

    @classmethod
    def of(cls, entry: Entry, /, **more: object) -> Self:
        (width, height), version = entry.size, (entry.record.digest or b"")[:6].hex()
        own = {"key": entry.key, "id": entry.id, **entry.locator._asdict(), "width": width, "height": height}
        return cls.model_validate({**own, "url": f"/api/images/{entry.key}/picture?v={version}", **more})


class Pictures(BaseModel):
    total: int
    images: list[Picture]


class Preview(BaseModel):
    width: int
    height: int
    url: str = Field(description="A data URL of an upright JPEG.")


class Hit(Picture):
    taken: str | None
    metadata: dict[str, Any]
    path: Text | None
    score: float
    verified: bool
    inliers: int
    mirrored: bool
    transform: Matrix | None
    outline: Matrix | None
    outlines: list[Matrix]


class Hits(BaseModel):
    hits: list[Hit]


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


class Duplicates(BaseModel):
    done: bool = Field(description="Ask again until this is true.")
    progress: float
    total: int
    groups: list[list[Copy]]

"""The shapes of the API's answers."""

import os
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field

import cbir
from cbir.engine.showing import folder_tree as folder_tree
from cbir.engine.snapshot import Entry
from cbir.text import readable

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
    semantic: bool = Field(description="Whether a search also finds a subject in another pose.")
    metadata: list[Text] = Field(description="The names that images have values for.")


class Values(BaseModel):
    values: list[Text]


class Folder(BaseModel):
    path: Text = Field(description="As `within` takes it.")
    name: str
    images: int

    @classmethod
    def of(cls, folder: folder_tree.Folder) -> Self:
        return cls(path=folder.path, name=readable(folder.name), images=folder.images)


class Folders(BaseModel):
    base: str = Field(description="The folder that holds everything, as a picture's `folder` starts.")
    above: list[Folder] = Field(description="From there down to this one.")
    inside: list[Folder]

    @classmethod
    def of(cls, around: folder_tree.Surroundings) -> Self:
        above, inside = (list(map(Folder.of, folders)) for folders in (around.above, around.inside))
        return cls(base=readable(around.top), above=above, inside=inside)


class KnownWords(BaseModel):
    words: list[Text]


class Picture(BaseModel):
    key: int = Field(description="The image's number in the index, by which the API names it.")
    id: Text
    name: str = Field(description="Of its file, or its id, for a person to read.")
    folder: str = Field(description="Likewise.")
    missing: bool = Field(description="Its file is out of reach.")
    page: int | None
    seconds: float | None
    width: int
    height: int
    url: str = Field(description="Of an upright JPEG.")
    thumbnail: str = Field(description="Of a small one, which needs no file.")
    taken: datetime | None
    metadata: dict[str, Any]

    @classmethod
    def of(cls, entry: Entry, base: str, /, **more: object) -> Self:
        (width, height), version = entry.size, (entry.record.digest or b"")[:6].hex()
        own = {"key": entry.key, "id": entry.id, **entry.locator._asdict(), "width": width, "height": height}
        own |= {"taken": entry.taken, "metadata": entry.metadata}
        by_path, address = entry.record.name is None, f"{base}/api/images/{entry.key}"
        folder, name = os.path.split(readable(entry.id)) if not entry.record.is_given else ("", readable(entry.id))
        if entry.record.origin and "canvas" in entry.metadata:
            folder, name = (readable(str(entry.metadata.get(each, ""))) for each in ("manifest", "label"))
        own |= {"name": name, "folder": folder, "missing": by_path and not os.path.isfile(entry.id)}
        own |= {"url": f"{address}/picture?v={version}", "thumbnail": f"{address}/thumbnail?v={version}"}
        return cls.model_validate(own | more)


class Detail(Picture):
    path: Text | None
    problem: Text | None = Field(description="Why it cannot be shown larger or searched with.")
    tags: list[Text]
    previous: int | None = Field(description="A key.")
    next: int | None


class Stretch(BaseModel):
    start: float = Field(description="In seconds.")
    end: float


class Pictures(BaseModel):
    total: int
    images: list[Picture]


class Preview(BaseModel):
    width: int
    height: int
    url: str = Field(description="A data URL of an upright JPEG.")
    pages: int | None = Field(description="Of the file; null for a video.")


class Hit(Picture):
    path: Text | None
    score: float
    verified: bool
    likely: bool
    probability: float
    example: int
    inliers: int
    mirrored: bool
    transform: Matrix | None
    outline: Matrix | None
    outlines: list[Matrix]
    matched: list[Matrix] = Field(description="For each outline, the part that matches.")
    stretch: tuple[float, float] | None = Field(description="In a video, the first and last indexed times that match.")
    link: str | None = Field(default=None, description="For a IIIF canvas, the URL of the region that matches.")


class Hits(BaseModel):
    hits: list[Hit]


class Identified(Picture):
    path: Text | None
    outline: Matrix = Field(description="Its corners, in pixels of the photo.")
    probability: float
    likely: bool
    alternatives: list[tuple[Text, float]] = Field(description="The look-alikes that lost: each id and probability.")
    look_alikes: list[Picture] = Field(description="A picture of each of the alternatives.")


class Identification(BaseModel):
    found: list[Identified] = Field(description="One entry for each place in the photo, the most prominent first.")


class Found(Hits):
    sure: int = Field(description="How many in all are verified, or have the words as tags or in their names.")
    named: int = Field(description="How many of those, at their end, are there for their names.")
    likely: int = Field(description="How many more are likely.")
    picture_only: int = Field(description="How many are verified but do not fit the words. They start the `rest`.")
    notice: Text = Field(description="About the words, or empty.")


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
    probability: float
    inliers: int
    mirrored: bool
    transform: Matrix | None
    outline: Matrix | None
    points_a: Matrix = Field(description="In the query.")
    points_b: Matrix = Field(description="In the hit.")


class Copy(Picture):
    bytes: int
    relation: list[str]
    reason: str = Field(description="Why the first is the best; for another, any doubt that it is a copy.")
    box: list[int] | None = Field(description="X, Y, width and height of a local difference from the best.")
    redundant: bool = Field(description="A whole file that has nothing which the kept ones lack.")
    whole: bool = Field(description="It is a file of its own, and so could be deleted.")
    group: str = Field(description="Names its group, for as long as that has the same members.")


class Work(BaseModel):
    done: bool = Field(default=True, description="Ask again until this is true.")
    stage: str = ""
    progress: float = Field(default=1, description="Of the stage, from 0 to 1.")
    total: int = 0


class Duplicates(Work):
    groups: list[list[Copy]] = []
    freed: int = Field(default=0, description="The bytes of all redundant files.")
    notice: Text = Field(default="", description="Of images that could not be compared, or empty.")


class Freed(BaseModel):
    files: int
    freed: int = Field(description="Their bytes.")


class Group(BaseModel):
    total: int = Field(description="Of its members.")
    members: list[Picture] = Field(description="The very first is its cover.")


class Groups(Work):
    groups: list[Group] = []


class Place(Picture):
    box: list[int] = Field(description="X, Y, width and height.")


class Motif(BaseModel):
    total: int = Field(description="Of its places.")
    places: list[Place]


class Motifs(Work):
    motifs: list[Motif] = []

"""`Index`, the public face of the engine."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cbir.engine.cluster.connection import Client, connected
from cbir.engine.cluster.search import scorer_on
from cbir.engine.discovering.groups import Groups
from cbir.engine.discovering.pairs import image_pairs
from cbir.engine.editing import Editing, listed
from cbir.engine.hit import Hit
from cbir.engine.keywords.predictions import KeywordQuery, search_text
from cbir.engine.progress import Progress, reporting
from cbir.engine.results import Place
from cbir.engine.searching.batch import search_each
from cbir.engine.searching.examples import search_together
from cbir.engine.searching.search import search
from cbir.engine.segments.parts import Parts
from cbir.engine.updating.update import PathLike, absolute
from cbir.errors import InputError
from cbir.images import ImageLike, Region, excerpt_of
from cbir.options import Narrowing, SearchOptions, offered, whole_number
from cbir.parallel import worker_count
from cbir.ranking import RANKERS

if TYPE_CHECKING:
    from cbir.engine.keywords.front import Keywords


class Index(Editing):
    """A searchable collection of images in a folder on disk. Get one from `build` or `open`.

    Searches may run on many threads, and always see the latest commit of any writer.
    """

    def search(
        self,
        image: ImageLike | Sequence[ImageLike] | None = None,
        k: int | None = 10,
        *,
        region: Region | None = None,
        page: int | None = None,
        seconds: float | None = None,
        client: Client | None = None,
        **options: Any,
    ) -> list[Hit]:
        """Up to `k` hits, best first, for an image or its `region`: (x, y, width, height) in pixels.

        `image` is a path, bytes, an open file, a PIL image or an array of (height, width) or (height, width, 3 or 4).
        `page`, from 1, chooses a page of a PDF or TIFF, and `seconds` a frame of a video; the default is the first.
        `options` are the fields of `cbir.options.SearchOptions`. `k=None, verified_only=True` gives every match,
        and `k=None, likely_only=True` all that are probably what was asked for.
        A list of images is one query, of several examples. A `text` can go with any image, or alone.

        >>> from skimage import data
        >>> index = Index.build("index", [("astronaut", data.astronaut()), ("cup", data.coffee())])
        >>> [hit] = index.search(data.astronaut()[:, ::-1], region=(200, 0, 200, 300), verified_only=True)
        >>> hit.id, hit.mirrored, round(hit.outline[0, 0], -1).item()
        ('astronaut', True, 310.0)
        """
        chosen, k = SearchOptions(**options), None if k is None else whole_number("k", k, 1)
        RANKERS[chosen.method].check(chosen)
        if image is None:
            _require_text_alone(chosen, region=region, page=page, seconds=seconds)
            return self.with_parts(lambda parts: search_text(parts, chosen, k))
        given: Any = image if isinstance(image, list | tuple) else [image]
        if not (examples := [excerpt_of(each, page, seconds) for each in given]):
            raise InputError("the list of example images is empty")
        if len(examples) > 1 and (region is not None or chosen.copies):
            raise InputError("a region and copies are of one picture, so they cannot go with several examples")

        def answer(parts: Parts) -> list[Hit]:
            queries = [KeywordQuery(parts, example, region, chosen) for example in examples]
            if chosen.copies:
                from cbir.engine.discovering.copies import search_copies

                return search_copies(queries[0], k)
            each = partial(search, k=k, scorer=scorer_on(client, parts, chosen))
            return each(queries[0]) if len(queries) == 1 else search_together(queries, k, each)

        with connected(client) as client:
            return self.with_parts(answer)

    def search_many(
        self, images: Iterable[ImageLike], k: int | None = 10, *, workers: int | None = None, **options: Any
    ) -> list[list[Hit]]:
        """`search` for each image, on all cores, in order. If some fail, a `BatchError` has the others' hits.

        >>> from skimage import data
        >>> index = Index.build("index", [("astronaut", data.astronaut()), ("cup", data.coffee())])
        >>> [hits[0].id for hits in index.search_many([data.coffee(), data.astronaut()])]
        ['cup', 'astronaut']
        """
        stages = SearchOptions(**{name: options[name] for name in options.keys() & offered(SearchOptions)})
        RANKERS[stages.method].check(stages)  # a bad option is no fault of the images
        k = None if k is None else whole_number("k", k, 1)
        with connected(options.pop("client", None)) as client:
            each = partial(self.search, k=k, client=client, **options)
            return search_each(each, images, worker_count(workers))

    def duplicates(self, **options: Any) -> list[list[Path | str]]:
        """The paths of `duplicate_groups`, with the id for an image without a file. A file is in a group once.

        >>> from skimage import data
        >>> cup = data.coffee()
        >>> index = Index.build("index", [("crop", cup[50:, 80:]), ("cup", cup), ("cat", data.chelsea())])
        >>> index.duplicates()
        [['cup', 'crop']]
        """
        groups = [
            list(dict.fromkeys(copy.path or copy.id for copy in group)) for group in self.duplicate_groups(**options)
        ]
        return [group for group in groups if len(group) > 1 or options.get("against") is not None]

    def duplicate_groups(
        self,
        *,
        against: "Index | PathLike | Iterable[Index | PathLike] | None" = None,
        prefer: PathLike | Iterable[PathLike] = (),
        bursts: bool = False,
        scene: bool = False,
        workers: int | None = None,
        progress: Progress = False,
        **narrowing: Any,
    ) -> Groups:
        """Groups of copies of one picture, each with the one to keep first.

        `against` gives only the groups that span this index and another index or folder, for each of those in turn.
        The files in a `prefer` folder win. `bursts` gives exposures of one view in place of copies, the sharpest
        first. `scene` also joins other views of a thing. `narrowing` applies to this index.

        >>> from skimage import data
        >>> index = Index.build("index", [("crop", data.coffee()[50:]), ("cup", data.coffee())])
        >>> [(copy.id, copy.description) for copy in index.duplicate_groups()[0]]
        [('cup', 'best: it shows the most'), ('crop', 'cropped to 88%')]
        """
        from cbir.engine.discovering.duplicates import Wanted
        from cbir.engine.leaks import duplicate_groups

        wanted = Wanted(scene, bursts, tuple(map(absolute, listed(prefer))), Narrowing(**narrowing))
        with reporting(progress) as report:
            return duplicate_groups(
                self, None if against is None else listed(against), wanted, worker_count(workers), report
            )

    def motifs(self, *, workers: int | None = None, progress: Progress = False, **narrowing: Any) -> list[list[Place]]:
        """What recurs in three images or more, such as a letterhead or a stamp: its places, the most frequent first.

        >>> from skimage import data
        >>> photos = {"cat": data.chelsea(), "cup": data.coffee(), "rocket": data.rocket()}
        >>> for at, photo in enumerate(photos.values()):
        ...     photo[20:148, 100 * at : 100 * at + 128] = data.astronaut()[::4, ::4]
        >>> [sorted(place.id for place in motif) for motif in Index.build("index", photos).motifs()]
        [['cat', 'cup', 'rocket']]
        """
        from cbir.engine.discovering.motifs.discovery import motifs_of

        among, workers = Narrowing(**narrowing), worker_count(workers)
        with reporting(progress) as report:
            return self.with_parts(lambda parts: motifs_of(parts, among, workers, report))

    def pairs(
        self,
        k: int = 20,
        *,
        verified_only: bool = False,
        root: PathLike | None = None,
        scores: bool = False,
        workers: int | None = None,
        progress: Progress = False,
        **narrowing: Any,
    ) -> list[tuple[Any, ...]]:
        """Each image with its `k` best unmirrored neighbours, named relative to `root` as COLMAP and hloc expect.

        With `scores`, each pair has a third item: the score of its second image in a search for its first.

        >>> from skimage import data
        >>> view = data.astronaut()
        >>> index = Index.build("index", [("left", view[:, :350]), ("right", view[:, 150:]), ("cup", data.coffee())])
        >>> index.pairs(verified_only=True)
        [('left', 'right')]
        """
        k, folder, workers = whole_number("k", k, 1), None if root is None else absolute(root), worker_count(workers)
        among = Narrowing(**narrowing)
        with reporting(progress) as report:
            found = self.with_parts(lambda parts: image_pairs(parts, k, verified_only, folder, among, workers, report))
        return [pair if scores else pair[:2] for pair in found]

    def export(
        self,
        file: PathLike,
        *,
        method: str | None = None,
        hloc: bool = False,
        root: PathLike | None = None,
        workers: int | None = None,
        progress: Progress = False,
        **narrowing: Any,
    ) -> int:
        """Write `ids` and their (n, dimension) `vectors` to an HDF5 file, and return n.

        `method` is by default `embedding` in a semantic index, and otherwise `vlad`. `hloc` writes local features
        instead, named as by `pairs`, and a global descriptor only if `method` is given.

        >>> import h5py, skimage.data
        >>> index = Index.build("index", [("cup", skimage.data.coffee()), ("cat", skimage.data.chelsea())])
        >>> index.export("colours.h5", method="colour-histogram")
        2
        >>> with h5py.File("colours.h5") as file:
        ...     list(file["ids"].asstr()), file["vectors"].shape
        (['cat', 'cup'], (2, 512))
        """
        from cbir.engine.exporting.export import export

        target, folder = Path(absolute(file)), None if root is None else absolute(root)
        among, workers = Narrowing(**narrowing), worker_count(workers)
        with reporting(progress) as report:
            return self.with_parts(lambda parts: export(parts, target, method, hloc, folder, among, workers, report))

    @property
    def words(self) -> "Keywords":
        """Learning keywords, predicting them and searching by them."""
        from cbir.engine.keywords.front import Keywords

        return Keywords(self.with_parts)


def _require_text_alone(options: SearchOptions, **of_image: object) -> None:
    if options.text is None:
        raise InputError("give an image to search for, a text, or both")
    of_image |= {
        "verified_only": options.verified_only or None,
        "method": options.method != SearchOptions.method or None,
    }
    for name in (name for name, value in of_image.items() if value is not None):
        raise InputError(f"{name} needs an image beside the text")

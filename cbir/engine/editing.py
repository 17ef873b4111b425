"""Creating and changing an index."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from cbir.engine.cluster.connection import Client, connected
from cbir.engine.cluster.ingest import ingest_on
from cbir.engine.holdings import Holdings
from cbir.engine.progress import Progress, reporting
from cbir.engine.results import MetadataReport, UpdateReport
from cbir.engine.segments.upkeep import Upkeep
from cbir.engine.updating import annotating, removing, settings
from cbir.engine.updating.dating import record_capture_times
from cbir.engine.updating.rebuild import rebuild_with
from cbir.engine.updating.thumbnails import fill_in_thumbnails
from cbir.engine.updating.update import Entries, PathLike, update
from cbir.errors import InputError
from cbir.options import BuildOptions, offered
from cbir.parallel import worker_count
from cbir.store import Store, Writer


class Editing(Holdings):
    """The part of `Index` that takes the writer's lock."""

    @classmethod
    def build(
        cls,
        directory: PathLike,
        paths: Entries | None = None,
        *,
        semantic: settings.Choice = False,
        text: bool | str | Path = False,
        exclude: Iterable[PathLike] | PathLike = (),
        clear_exclude: bool = False,
        restore: bool = False,
        rebuild: bool = False,
        workers: int | None = None,
        progress: Progress = False,
        client: Client | None = None,
        **options: Any,
    ) -> Self:
        """Create the index in `directory`, or bring it up to date.

        `paths` holds folders, files and (id, image) or (id, image, metadata), or maps ids to images.
        Without it, everything recorded is updated.
        `semantic` adds embeddings from the default model, a hub name or a folder, and the index then keeps them.
        It may also be your own function from an RGB array to a vector, which `open` must then be given too.
        `text` likewise adds those of a model that lets `search` take a `text`.
        `exclude` adds globs to the recorded ones, which `clear_exclude` first empties.
        With `restore`, a removed file or folder that `paths` names comes back.
        `rebuild` then extracts every image again, with today's defaults and the `options` given.
        `client` is a Dask client or a scheduler's address, whose workers then do the extraction.
        `options` are the fields of `cbir.options.BuildOptions`, such as `preset` and `max_side`.

        >>> import cbir
        >>> from skimage import data
        >>> index = cbir.Index.build("index", [("cat", data.chelsea()), ("cup", data.coffee())], max_side=320)
        >>> len(index), index.last_update.added, index.options.max_side
        (2, 2, 320)
        """
        for name in options.keys() - offered(BuildOptions):
            raise TypeError(f"Index.build() got an unexpected keyword argument {name!r}")
        index, workers = cls(store := Store(directory)), worker_count(workers)
        if callable(semantic) and client:
            raise InputError("a function as `semantic` runs in this process, so it cannot go with a `client`")
        embedders = settings.prepare(store, options, semantic, text, rebuild)
        with (
            connected(client) as client,
            Writer.locked(store, create=paths is not None) as writer,
            reporting(progress) as report,
        ):
            new = not store.exists()
            chosen, rebuild = settings.revised(store, options, rebuild), rebuild and not new
            settings.apply(writer, index.options if rebuild else chosen, embedders)
            globs = [*(() if clear_exclude else writer.state.exclude), *listed(exclude)]
            try:
                index.last_update = update(Upkeep(writer, workers, report), paths, globs, restore, ingest_on(client))
            except InputError:
                if new and not writer.state.segments:
                    writer.discard()
                raise
            record_capture_times(Upkeep(writer, workers, report))
            if rebuild:
                rebuild_with(chosen, Upkeep(writer, workers, report))
            fill_in_thumbnails(Upkeep(writer, workers, report))
        return index

    def add(
        self, paths: Entries, *, workers: int | None = None, progress: Progress = False, client: Client | None = None
    ) -> UpdateReport:
        """Index `paths`, as `build` takes them. A removed file or folder comes back when it is named here.

        >>> import cbir
        >>> from skimage import data
        >>> index = cbir.Index.build("index", [("pet", data.chelsea())])
        >>> report = index.add([("pet", data.horse()), ("cup", data.coffee())])
        >>> report.changed, report.added
        (1, 1)
        """
        with connected(client) as client, self._writing(workers, progress) as upkeep:
            self.last_update = report = update(upkeep, paths, restore=True, ingest=ingest_on(client))
        return report

    def remove(self, paths: Any) -> int:
        """Take ids, files or folders out of the index, and keep them out at later updates. Returns the image count.

        >>> import cbir
        >>> from skimage import data
        >>> index = cbir.Index.build("index", [("cat", data.chelsea()), ("cup", data.coffee())])
        >>> index.remove("cup"), len(index)
        (1, 1)
        """
        with self._writing(None, False) as upkeep:
            before = len(self)
            removing.remove(upkeep.writer, listed(paths))
            upkeep.finish(purge=False)  # that can take a while, so it waits for the next update
            return before - len(self)

    def relocate(self, old: PathLike, new: PathLike) -> None:
        """Follow photos whose folder or mount point has changed from `old` to `new`.

        >>> import cbir
        >>> from skimage import data
        >>> import os, PIL.Image
        >>> os.mkdir("old"), PIL.Image.fromarray(data.chelsea()).save("old/cat.png")
        (None, None)
        >>> index = cbir.Index.build("index", ["old"])
        >>> os.rename("old", "new")
        >>> index.relocate("old", "new")
        >>> index.search(data.chelsea())[0].path.parent.name
        'new'
        """
        with Writer.locked(self.store) as writer:
            removing.relocate(writer, old, new)

    def annotate(self, name: Any, metadata: Mapping[str, Any]) -> None:
        """Set some of the metadata of an id or a file. None deletes a value, and those that are not named stay.

        >>> import cbir
        >>> from skimage import data
        >>> index = cbir.Index.build("index", [("cat", data.chelsea(), {"age": 3, "lost": True, "name": "Chelsea"})])
        >>> index.annotate("cat", {"age": 4, "lost": None})
        >>> index["cat"].metadata
        {'age': 4, 'name': 'Chelsea'}
        """
        with Writer.locked(self.store) as writer:
            annotating.annotate(writer, name, metadata)

    def load_metadata(self, table: PathLike) -> MetadataReport:
        """`annotate` each image that a CSV or TSV file names with the other cells of its row, as text."""
        with Writer.locked(self.store) as writer:
            return annotating.load_table(writer, Path(table).expanduser())

    @contextmanager
    def _writing(self, workers: int | None, progress: Progress) -> Iterator[Upkeep]:
        with Writer.locked(self.store) as writer, reporting(progress) as report:
            yield Upkeep(writer, worker_count(workers), report)


def listed(one_or_many: Any) -> Sequence[Any]:
    many = isinstance(one_or_many, Iterable) and not isinstance(one_or_many, str | Holdings)
    return list(one_or_many) if many else [one_or_many]

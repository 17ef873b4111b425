"""Expected failures. Each message gives the cause and, where there is one, the cure."""

from typing import Any


class Error(Exception):
    """The base of every failure that cbir expects."""


class InputError(Error, ValueError):
    """An argument, option or path cannot be used."""


class ImageError(Error):
    """An image cannot be read."""

    def __init__(self, name: str, cause: str, transient: bool = False) -> None:
        super().__init__(name, cause, transient)
        self.name = name
        self.cause = cause
        self.transient = transient  # the same file may read well later: a device error, a permission, a missing extra

    def __str__(self) -> str:
        return f"cannot read {self.name}: {self.cause}"


class UnknownEntryError(InputError, KeyError):
    """The index has nothing under this id."""

    __str__ = Exception.__str__  # a KeyError's would be in quotes


class BatchError(ImageError, InputError):
    """Some images of a batch failed. `errors` has each cause by position, and `results` has None in those places."""

    def __init__(self, errors: dict[int, Error], results: list[Any]) -> None:
        (at, first), self.errors, self.results = next(iter(errors.items())), errors, results
        super().__init__(*first.args if isinstance(first, ImageError) else (f"image {at}", str(first)))
        self.args = errors, results

    def __str__(self) -> str:
        causes = "; ".join(f"images[{at}]: {error}" for at, error in list(self.errors.items())[:3])
        return (
            f"{len(self.errors)} of {len(self.results)} images failed ({causes}); this error's `results` has the rest"
        )


class IndexNotFoundError(Error):
    """The folder holds no index."""


class IndexLockedError(Error):
    """Another writer is updating the index."""


class IndexDamagedError(Error):
    """A file of the index is missing or has changed."""


class IndexVersionError(Error):
    """The index was written in a newer format."""

    def __init__(self, folder: object, version: int, supported: int) -> None:
        super().__init__(folder, version, supported)
        self.version = version

    def __str__(self) -> str:
        return "{} is in the newer format version {}, and this cbir reads up to {}; upgrade cbir".format(*self.args)


class StorageError(Error):
    """The index cannot be read or written: a full disk, a permission, a device error."""


class ClusterError(Error):
    """A Dask scheduler or its workers cannot be used."""


class ModelError(Error):
    """The semantic extra or its model is missing or cannot be used."""

"""Files at URLs: those below a folder, as in a bucket, or a single one."""

from collections.abc import Iterator

from cbir.images.finding import archive_kind
from cbir.sources.protocols import Item, Kind, Source, Wanted, attempt, check_length, is_hidden
from cbir.sources.remote import content_at, files_below, modified_in, version_in


class Files(Source):
    """A file's address is its URL, and its version is what the server says, such as its ETag."""

    concurrent = True

    def items(self, wanted: Wanted) -> Iterator[Item]:
        for name, details in files_below(self.location).items():
            url, version = f"{self.location}/{name}", version_in(details)
            if (kind := archive_kind(name)) and not is_hidden(name):
                yield Item(url, kind, None, version)
            elif name and not name.endswith("/") and self._is_picture(name):
                refusal = attempt(check_length, url, details["size"] or 0)
                yield Item(url, Kind.FILE, url, version, modified=modified_in(details), content=refusal)

    def read(self, address: str, side: int | None = None) -> bytes:
        return content_at(address)

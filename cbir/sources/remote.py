"""Reading at URLs, with timeouts, retries and a limit for each host. HTTP goes through requests, the rest fsspec.

Only this module sees credentials. It keeps them in memory, by the public URL, and never passes on a library's message.
"""

import io
import logging
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import cache, partial
from http import HTTPStatus
from typing import Any, BinaryIO, TypeVar

from cbir.errors import ImageError
from cbir.sources.protocols import LIMITS, check_length, require
from cbir.urls import is_url, is_web_url, public, split_login
from cbir.version import __version__

T = TypeVar("T")

_CHUNK = 1 << 16
_BUCKET_BLOCK = 2 << 20  # that one request reads of an archive in a bucket
_WORTH_A_REQUEST = 1 << 18  # bytes; a shorter gap in a download is read through
_RETRIED = (408, 425, 429, 500, 502, 503, 504)
_VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_VERSION_FIELDS = (
    "ETag",
    "etag",
    "generation",
    "blob_id",
    "LastModified",
    "last_modified",
    "mtime",
    "modify",
    "created",
)

_signed: dict[str, str] = {}  # by the public URL
_logins: dict[str, str] = {}  # by scheme and host
_requesting = threading.local()


class _Host:
    def __init__(self) -> None:
        self.turns = threading.Semaphore(LIMITS.per_host)
        self.not_before = self.down_until = 0.0
        self.failures, self.cause = 0, ""


_hosts = defaultdict[str, _Host](_Host)


class _PassingError(Exception):
    """A failure that another attempt may not meet."""

    def __init__(self, cause: str, wait: float | None = None, unreachable: bool = False) -> None:
        self.cause, self.wait, self.unreachable = cause, wait, unreachable


def remember(url: str, with_login: bool = True) -> str:
    """Return a URL's public form. For as long as this process lives, that is read with the URL's credentials."""
    (bare, login), shown = split_login(url), public(url)
    if bare.rstrip("/") != shown.rstrip("/"):
        _signed[shown] = bare
    if login and with_login:
        _logins[_host_of(shown)] = login
    return shown


def varied(url: str, change: Callable[[str], str]) -> str:
    """Return the public form of a changed URL, which is read with the same credentials."""
    return remember(change(_signed.get(url, url)), with_login=False)


def forget_failures() -> None:
    """Have the hosts that counted as down asked again."""
    for host in list(_hosts.values()):
        host.down_until = host.failures = 0


def _host_of(url: str) -> str:
    return "/".join(url.split("/", 3)[:3]).partition("?")[0]


def _private(url: str) -> str:
    return _signed.get(url, url).replace("://", f"://{_logins.get(_host_of(url), '')}", 1)


def _retried(url: str, request: Callable[[], T]) -> T:
    """Make a request in its host's turn, and again after a passing failure. Retry-After holds for the whole host."""
    host = _hosts[_host_of(url)]
    for attempt in range(LIMITS.attempts):
        try:
            with host.turns:
                if time.monotonic() < host.down_until:
                    raise ImageError(url, host.cause, transient=True)
                time.sleep(max(0, host.not_before - time.monotonic()))
                result = request()
            host.failures = 0
            return result
        except _PassingError as error:
            cause, wait, unreachable = error.cause, error.wait, error.unreachable
        if wait is not None and wait > LIMITS.max_wait_seconds:
            cause, unreachable = f"{cause}, and asks to wait {wait:,.0f} s", True
            break
        if wait is not None:
            host.not_before = max(host.not_before, time.monotonic() + wait)
        elif attempt + 1 < LIMITS.attempts:
            time.sleep(LIMITS.backoff_seconds * 2**attempt)
    host.failures += 1
    if unreachable or host.failures >= LIMITS.failures_to_give_up:
        host.down_until, host.cause = time.monotonic() + LIMITS.down_seconds, cause
    raise ImageError(url, cause, transient=True)


@cache
def _session(_process: int) -> Any:
    """Return the session of this process. It speaks only http and https, so no redirect leads anywhere else."""
    import requests

    session = requests.Session()
    session.headers.update({"User-Agent": f"cbir/{__version__}", "Accept-Encoding": "identity"})
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=LIMITS.fetchers))
    for module in ("connection", "connectionpool", "poolmanager", "response"):  # they log whole URLs
        logging.getLogger(f"urllib3.{module}").addFilter(lambda _: not getattr(_requesting, "now", False))
    return session


@contextmanager
def _http_errors(url: str) -> Iterator[None]:
    require("requests", url)
    from requests import exceptions
    from urllib3.exceptions import HTTPError, MaxRetryError

    _requesting.now = True
    try:
        yield
    except exceptions.SSLError:
        raise ImageError(url, "the secure connection failed, as with a bad certificate", transient=True) from None
    except exceptions.InvalidSchema:
        raise ImageError(url, "it redirects to something other than http or https", transient=True) from None
    except exceptions.TooManyRedirects:
        raise ImageError(url, "it redirects without end", transient=True) from None
    except ValueError:
        raise ImageError(url, "it is no valid URL, or redirects to none", transient=True) from None
    except (OSError, HTTPError) as error:
        refused = isinstance(next(iter(error.args), None), MaxRetryError)
        cause = "its host cannot be reached" if refused else "the answer was cut off, or did not come in time"
        raise _PassingError(cause, unreachable=refused) from None
    finally:
        _requesting.now = False


def _get(url: str, headers: Mapping[str, str]) -> Any:
    """Return a good answer whose body is still to be read."""
    with _http_errors(url):
        session = _session(os.getpid())
        response = session.get(_private(url), headers=headers, stream=True, timeout=LIMITS.timeout_seconds)
    if (status := response.status_code) in (200, 206, 304):
        return response
    response.close()
    phrase = next((f" {each.phrase}" for each in HTTPStatus if each == status), "")
    cause = f"the server answers {status}{phrase}"
    if status in _RETRIED:
        raise _PassingError(cause, _retry_after(response.headers.get("Retry-After")))
    advice = "; credentials are not stored, so give the URL again with them, or put a login in ~/.netrc"
    raise ImageError(url, cause + advice * (status in (401, 403)), transient=True)


def _retry_after(header: str | None) -> float | None:
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    with suppress(InvalidHeader):
        return Retry().parse_retry_after(header) if header else None
    return None


def _version_in(response: Any) -> str:
    return next((f"{name} {response.headers[name]}" for name in _VALIDATORS if name in response.headers), "")


def download(
    url: str, unless: str = "", limit: int | None = None, suffices: Callable[[bytes], object] = lambda head: False
) -> tuple[bytes | None, str]:
    """Return the content at an HTTP URL and its version.

    The content is None if the version is still `unless`, and only its head if that `suffices`.
    """
    validator, _, value = unless.partition(" ")
    headers = {_VALIDATORS[validator]: value} if validator in _VALIDATORS else {}

    def request() -> tuple[bytes | None, str]:
        with closing(_get(url, headers)) as response, _http_errors(url):
            if response.status_code == 304 or (unless and unless == _version_in(response)):
                return None, unless
            content = io.BytesIO()
            for chunk in response.iter_content(_CHUNK):
                if not content.tell() and suffices(chunk):
                    return chunk, _version_in(response)
                check_length(url, max(response.raw.length_remaining or 0, content.tell() + content.write(chunk)), limit)
            return content.getvalue(), _version_in(response)

    return _retried(url, request)


def _in_bucket(url: str, call: Callable[[Any, str], T]) -> T:
    """Call a function with the fsspec file system and path of a URL. Those libraries have their own retries."""
    require("fsspec", url)
    import fsspec

    def request() -> T:
        try:
            fsspec.get_filesystem_class(scheme := url.partition(":")[0])
        except (ImportError, ValueError) as error:
            raise ImageError(url, f"no package for {scheme}:// is installed ({error})", transient=True) from None
        try:
            return call(*fsspec.url_to_fs(_private(url)))
        except ImageError:
            raise
        except FileNotFoundError:
            cause = "there is no such file or folder"
        except PermissionError:
            cause = "access is denied"
        except Exception as error:  # each file system has its own
            cause = f"it cannot be reached ({type(error).__name__})"
            if "Connect" in type(error).__name__:
                host = _hosts[_host_of(url)]
                host.down_until, host.cause = time.monotonic() + LIMITS.down_seconds, cause
        raise ImageError(url, cause, transient=True)

    return _retried(url, request)


def details_of(url: str) -> dict[str, Any]:
    """Return what fsspec says of a file or folder now."""

    def ask(system: Any, path: str) -> dict[str, Any]:
        system.invalidate_cache()
        return system.info(path)

    return _in_bucket(url, ask)


def files_below(url: str) -> dict[str, dict[str, Any]]:
    """Return what fsspec says of each file below a folder, by its path from there."""

    def find(system: Any, path: str) -> dict[str, dict[str, Any]]:
        system.invalidate_cache()
        # fsspec's general walk passes over a folder that it cannot list, whose files would then seem deleted.
        walks = getattr(system, "_find", system.find).__module__ in ("fsspec.spec", "fsspec.asyn")
        found = system.find(path, detail=True, **{"on_error": "raise"} if walks else {})
        return {name.removeprefix(path.rstrip("/")).removeprefix("/"): found[name] for name in sorted(found)}

    return _in_bucket(url, find)


def version_in(details: Mapping[str, Any]) -> str:
    return next((f"{details['size']} {details[name]}" for name in _VERSION_FIELDS if details.get(name)), "")


def modified_in(details: Mapping[str, Any]) -> int:
    stated = details.get("LastModified") or details.get("last_modified") or details.get("mtime")
    seconds = stated.timestamp() if isinstance(stated, datetime) else stated
    return int(seconds * 1e9) if isinstance(seconds, int | float) else 0


def content_at(url: str, limit: int | None = None) -> bytes:
    if is_web_url(url):
        return download(url, limit=limit)[0] or b""
    end = (limit or LIMITS.max_item_bytes) + 1
    content = _in_bucket(url, lambda system, path: system.cat_file(path, start=0, end=end))
    check_length(url, len(content), limit)
    return content


class _RemoteFile(io.RawIOBase):
    def __init__(self, url: str) -> None:
        self._url, self._at, self._size = url, 0, -1

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END and self._size < 0:
            self._measure()
        self._at = max(0, offset + (0, self._at, self._size)[whence])
        return self._at

    def readinto(self, buffer: Any) -> int:
        content = b"" if 0 <= self._size <= self._at else self._fetch(len(buffer))
        buffer[: len(content)] = content
        self._at += len(content)
        return len(content)

    def _measure(self) -> None:
        raise NotImplementedError

    def _fetch(self, count: int) -> bytes:
        raise NotImplementedError


class _BucketFile(_RemoteFile):
    def _measure(self) -> None:
        self._size = details_of(self._url)["size"]

    def _fetch(self, count: int) -> bytes:
        if self._size < 0:
            self._measure()
        start, end = self._at, min(self._at + count, self._size)
        return _in_bucket(self._url, lambda system, path: system.cat_file(path, start=start, end=end))


class _WebFile(_RemoteFile):
    """One download that goes on for as long as reading moves forward, and resumes where it was cut off."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._response: Any = None
        self._reached, self._has_ranges = 0, True
        self._version: str | None = None

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _hang_up(self) -> None:
        if self._response is not None:
            self._response.close()
        self._response = None

    def _connect(self) -> None:
        self._hang_up()
        self._response = response = _get(self._url, {"Range": f"bytes={self._at}-"})
        if self._version not in (None, _version_in(response)):
            self._hang_up()
            raise ImageError(self._url, "it changed while it was being read", transient=True)
        self._version, self._has_ranges = _version_in(response), response.status_code == 206
        self._reached = self._at if self._has_ranges else 0
        size = response.headers.get("Content-Range" if self._has_ranges else "Content-Length", "").rpartition("/")[2]
        self._size = int(size) if size.isdecimal() else -1

    def _measure(self) -> None:
        _retried(self._url, self._connect)
        if self._size < 0:
            raise ImageError(self._url, "the server does not say how large it is; download it first", transient=True)

    def _fetch(self, count: int) -> bytes:
        return _retried(self._url, partial(self._continue, count))

    def _continue(self, count: int) -> bytes:
        gap = self._at - self._reached
        if self._response is None or gap < 0 or (gap > _WORTH_A_REQUEST and self._has_ranges):
            self._connect()
        try:
            with _http_errors(self._url):
                while self._reached < self._at:
                    if not self._next(min(self._at - self._reached, _CHUNK)):
                        return b""
                return self._next(count)
        except _PassingError:
            self._hang_up()
            raise

    def _next(self, count: int) -> bytes:
        self._reached += len(content := self._response.raw.read(count))
        return content


def open_file(location: str) -> BinaryIO:
    """Open a path or URL for reading at any position."""
    if not is_url(location):
        if os.path.exists(location) and not os.path.isfile(location):  # opening a pipe would wait for ever
            raise ImageError(location, "not a regular file")
        return open(location, "rb")
    if is_web_url(location):
        return io.BufferedReader(_WebFile(location), _CHUNK)
    return io.BufferedReader(_BucketFile(location), _BUCKET_BLOCK)

"""Telling URLs from paths, and taking the credentials out of them before they are stored or shown."""

import hashlib
import os
import re
from urllib.parse import unquote

from cbir.errors import InputError

_SCHEME = re.compile(r"[a-z][a-z\d+.-]+(::[a-z\d+.-]+)*://", re.IGNORECASE)
# A password may hold any character, so a colon that no port follows starts one.
_LOGIN = re.compile(r"(?:[^/?#:\[]*:(?!\d*(?:[/?#]|$))[^@]*@(?:[^/?#]*@)?|[^/?#]*@)", re.DOTALL)
_SECRET_NAME = re.compile(
    r"sig|token|secret|passw|pwd|credential|auth|session|jwt|hmac|expire|policy|x-amz-|x-goog-|accessid"
    r"|(api|access|private)[-_]?key|key-pair|^(pass|pw|pin|s[eprtv]|s[ir]t|s[ikp][a-z]{1,3})$",  # the last are Azure's
    re.IGNORECASE,
)
_PLAIN_NAME = re.compile(r"id|iiif|manifest|file(name)?|path|name|page|format|version(id)?", re.IGNORECASE)
_PLAIN_VALUE = re.compile(r"[\w.,-]{0,6}|~[\da-f]{8}")  # too short for a signature, or masked already


def is_url(location: object) -> bool:
    return isinstance(location, str) and _SCHEME.match(location) is not None


def is_web_url(location: object) -> bool:
    return isinstance(location, str) and location.lower().startswith(("http://", "https://"))


def check_slashes(path: str | os.PathLike[str]) -> None:
    """Refuse a URL that has lost a slash, without repeating it, as it may hold a password."""
    if re.match(r"[a-z][a-z\d]+:[/\\][^/]", text := os.fsdecode(path)) and not os.path.lexists(text):
        raise InputError("a URL lacks a slash, as it does in a Path; give it whole, as a text")


def split_login(url: str) -> tuple[str, str]:
    """Return a URL without its "user:password@", and that part."""
    scheme, _, rest = url.partition("://")
    login = found[0] if (found := _LOGIN.match(rest)) else ""
    if ":" not in login and not is_web_url(url):  # such as Azure's "container@account"
        login = ""
    return f"{scheme.lower()}://{rest[len(login) :]}", login


def public(url: str) -> str:
    """Return a URL as it may be stored and shown.

    Its login and signature are left out. A value that may be a secret under an unknown name is replaced by a short
    hash, so that two URLs that differ in it still do.

    >>> public("https://me:pw@host/a.jpg?page=2&X-Amz-Signature=9f&ticket=0123456789")
    'https://host/a.jpg?page=2&ticket=~84d89877'
    """
    if re.search(r"(^|::)[a-z\d+.-]+::|::[a-z\d+.-]+://", url.partition("?")[0], re.IGNORECASE):
        raise InputError("a chained URL, with ::, cannot be indexed; give the URL of the folder or archive itself")
    bare = split_login(url)[0]
    start, _, query = (bare.partition("#")[0] if is_web_url(bare) else bare).partition("?")
    if not is_web_url(bare) and "=" not in query:  # a key in a bucket may hold a question mark
        return bare.rstrip("/")
    kept = "&".join(filter(None, map(_public_parameter, query.split("&"))))
    return f"{start}?{kept}" if kept else start


def _public_parameter(parameter: str) -> str:
    name, equals, value = parameter.partition("=") if "=" in parameter else ("", "", parameter)
    if _SECRET_NAME.search(unquote(name)):
        return ""
    if _PLAIN_VALUE.fullmatch(value) or (_PLAIN_NAME.fullmatch(name) and not re.search("[?@;]", unquote(value))):
        return parameter
    return f"{name}{equals}~{hashlib.sha256(value.encode(errors='replace')).hexdigest()[:8]}"


def shown(name: object) -> str:
    """Return an id, a path or a URL as a message may repeat it."""
    return public(str(name)) if is_url(name) else str(name)


def location_of(given: str) -> str:
    """Return a path or URL as an index spells it."""
    return public(given) if is_url(given) else os.path.abspath(os.path.expanduser(given))

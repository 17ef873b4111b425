"""What every request must pass: its Host and Origin, the token, and the size of its body."""

import ipaddress
import re
import secrets
from collections.abc import Container, Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cbir.errors import InputError
from cbir.web.page_files import is_page_file, page

_SITE = re.compile(r"(?P<origin>(?P<scheme>[a-z][a-z+-]*)://([\w.-]+|\[[\da-f:]+\])(:\d+)?)/?", re.ASCII)
MOST_UPLOAD = 64 * 2**20
_TOO_LARGE = f"the upload is larger than {MOST_UPLOAD // 2**20} MB"
_NO_TOKEN = "a token is needed: send it as a Bearer, or open the address that was printed"
_POLICY = "default-src 'self'; img-src 'self' blob: data:; media-src blob:; frame-ancestors 'none'"
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    return host == "localhost" or bool((address := _address(host)) and address.is_loopback)


def origin_of(site: str) -> str:
    """Return a site as a browser sends it in `Origin`.

    >>> origin_of("https://Shop.example:443/")
    'https://shop.example'
    """
    if not (found := _SITE.fullmatch(site.lower())):
        raise InputError(f"a site is a scheme and a host, as in https://shop.example, not {site!r}")
    return found["origin"].removesuffix({"http": ":80", "https": ":443"}.get(found["scheme"], ""))


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


@dataclass
class Guard:
    """ASGI middleware that refuses foreign or oversized requests, and adds security headers to each answer."""

    app: ASGIApp
    token: str | None
    names: Iterable[str]  # that the server may be reached by, besides loopback and, with a token, any address
    origins: Container[str] = ()  # of other sites that may call it

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > MOST_UPLOAD:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-cache")
            await send(message)

        await (self._answer_at_once(Request(scope)) or self.app)(scope, counted, hardened)

    def _answer_at_once(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._is_own(host):  # a foreign name that resolves to this machine is how a web page would get in
            return _refusal(400, "this server does not answer to that Host; start it with --allow-host NAME")
        foreign = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        base = request.scope.get("root_path", "")  # where the app is mounted
        path, other = request.scope["path"].removeprefix(base), bool(origin and origin.partition("://")[2] != host)
        if origin not in self.origins and (other or (foreign and path.startswith("/api/"))):
            return _refusal(403, "requests from another Origin are refused; start the server with --allow-origin SITE")
        if self.token and not is_page_file(path):
            cookie = f"cbir-{request.url.port}"  # browsers share cookies between ports
            scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
            bears_it = scheme.lower() == "bearer" and self._is_token(bearer.strip())
            if path == "/" and self._is_token(request.query_params.get("token", "")):
                return self._admitted(RedirectResponse(f"{base}/", 303), cookie, base)
            if path == "/" and bears_it:
                return self._admitted(page(200), cookie, base)
            # A browser adds the cookie by itself, so another site must show that it knows the token.
            if not bears_it and (other or not self._is_token(request.cookies.get(cookie, ""))):
                refusal = page(401) if path == "/" else _refusal(401, _NO_TOKEN)  # the page asks for it
                refusal.headers["WWW-Authenticate"] = "Bearer"
                return refusal
        return _refusal(413, _TOO_LARGE) if int(request.headers.get("content-length", 0)) > MOST_UPLOAD else None

    def _admitted(self, response: Response, cookie: str, base: str) -> Response:
        response.set_cookie(cookie, self.token or "", path=base or "/", httponly=True, samesite="lax")
        return response

    def _is_own(self, host: str) -> bool:
        try:
            name, _ = (parts := urlsplit(f"//{host}")).hostname or "", parts.port
        except ValueError:
            return False
        return is_loopback(name) or name in map(str.lower, self.names) or bool(self.token and _address(name))

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), (self.token or "").encode())


def _refusal(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)

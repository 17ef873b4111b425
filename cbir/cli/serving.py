"""`cbir serve`."""

import logging
import re
import secrets
import socket
from importlib.util import find_spec
from typing import Annotated

import typer

import cbir
from cbir.cli.common import DEFAULT_INDEX, IndexFolder, Workers, counted, notify, usage_errors
from cbir.cli.indexing import Watch
from cbir.images.formats import install_advice
from cbir.store import Store

_SHUTDOWN_SECONDS = 3  # for open requests, such as a stalled upload; writes that have begun are finished after that


def serve(
    directory: IndexFolder = DEFAULT_INDEX,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8000,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(envvar="CBIR_TOKEN", metavar="TEXT", help="[default: a random one, where one is needed]"),
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also answer to this name, with a token.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, typer.Option(metavar="SITE", help="Let pages of this site call the API. Repeatable.")
    ] = None,
    writable: Annotated[
        bool, typer.Option("--writable", help="Add and delete entries too, with a token. Creates the index.")
    ] = False,
    watch: Watch = False,
    workers: Workers = None,
) -> None:
    """Browse and search the index in a web page, and through its API."""
    if token and not re.fullmatch(r"[\w.~-]{12,}", token, re.ASCII):
        raise typer.BadParameter("use at least 12 letters, digits or . _ ~ -", param_hint="--token")
    if not all(map(find_spec, ("fastapi", "uvicorn", "python_multipart"))):
        raise cbir.InputError(f"`cbir serve` {install_advice('web')}")
    import uvicorn

    from cbir.web.app import create_app
    from cbir.web.guard import is_loopback, origin_of

    with usage_errors("--allow-origin"):
        names, origins = list(allow_host or ()), list(map(origin_of, allow_origin or ()))
    if not is_loopback(host):
        names += [host, socket.gethostname()]
    token = token or (secrets.token_urlsafe(18) if names or writable else None)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise cbir.InputError(f"cannot listen on {host} port {port} ({error.strerror}); choose another") from error
    # Connections inherit it. asyncio sets it only on sockets of its own making, and without it each answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    shown = socket.gethostname() if host in ("0.0.0.0", "::", "") else f"[{host}]" if ":" in host else host
    index = (
        cbir.Index.build(directory, []) if writable and not Store(directory).exists() else cbir.Index.open(directory)
    )
    app = create_app(index, token, names, workers, writable=writable, origins=origins, watch=watch)
    notify(f"Serving {counted(len(index), 'image')} from {index.directory}; Ctrl-C stops")
    print(f"http://{shown}:{listener.getsockname()[1]}/{f'?token={token}' if token else ''}", flush=True)
    settings = uvicorn.Config(
        app, log_level="warning", limit_concurrency=256, timeout_graceful_shutdown=_SHUTDOWN_SECONDS
    )
    logging.getLogger("uvicorn.error").addFilter(_is_no_cancellation)
    uvicorn.Server(settings).run([listener])


def _is_no_cancellation(record: logging.LogRecord) -> bool:
    """Return False for the traceback of a request that a shutdown has cut off, which uvicorn reports in a line too."""
    from asyncio import CancelledError

    return not (record.exc_info and isinstance(record.exc_info[1], CancelledError))

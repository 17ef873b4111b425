"""The `cbir` command."""

import io
import logging
import sys
import warnings
from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Annotated

import typer

import cbir
from cbir.cli.common import Commands, notify

# Each command's function, or its group of commands. Only the one that is run is imported, for a quick start.
_COMMANDS = {
    "demo": "demo:demo",
    "index": "indexing:index",
    "search": "searching:search",
    "identify": "identifying:identify",
    "compare": "comparing:compare",
    "groups": "discovering:groups",
    "motifs": "discovering:motifs",
    "duplicates": "curating:duplicates",
    "pairs": "curating:pairs",
    "export": "exporting:export",
    "serve": "serving:serve",
    "metadata": "metadata:metadata",
    "remove": "indexing:remove",
    "orphans": "indexing:orphans",
    "info": "inspecting:info",
    "check": "inspecting:check",
    "methods": "methods:methods",
    "learn": "local_features:learn",
    "words": "keywords:app",
    "eval": "evaluate:app",
}


def application(names: Iterable[str] = _COMMANDS) -> typer.Typer:
    """Return the program with these of its commands."""
    app = typer.Typer(
        cls=Commands,
        help="Find the pictures that show the same thing, where in them, and whether mirrored.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name in names:
        if isinstance(command := resolve_name(f"cbir.cli.{_COMMANDS[name]}"), typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"cbir {cbir.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notify(record.getMessage())


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name in another script must not end a listing
    logging.getLogger("cbir").handlers = [_Notices()]
    warnings.filterwarnings("ignore", module="PIL")  # of damaged metadata, without naming the file
    try:
        named = _COMMANDS.keys() & (sys.argv[1:] if arguments is None else arguments)[:1]
        application(named or _COMMANDS)(arguments, prog_name="cbir")
    except (cbir.Error, OSError) as error:
        notify(f"error: {error}")
        sys.exit(1)

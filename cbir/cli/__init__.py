"""The `cbir` command."""

import io
import logging
import sys
import warnings
from typing import Annotated

import typer

import cbir
from cbir.cli import (
    comparing,
    curating,
    demo,
    evaluate,
    exporting,
    identifying,
    indexing,
    inspecting,
    keywords,
    local_features,
    metadata,
    methods,
    motifs,
    searching,
    serving,
)
from cbir.cli.common import Commands, notify

app = typer.Typer(
    cls=Commands,
    help="Find the pictures that show the same thing, where in them, and whether mirrored.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS = (
    demo.demo,
    indexing.index,
    searching.search,
    identifying.identify,
    comparing.compare,
    motifs.motifs,
    curating.duplicates,
    curating.pairs,
    exporting.export,
    serving.serve,
    metadata.metadata,
    indexing.remove,
    indexing.orphans,
    inspecting.info,
    inspecting.check,
    methods.methods,
    local_features.learn,
)
for command in _COMMANDS:
    app.command()(command)
app.add_typer(keywords.app, name="words")
app.add_typer(evaluate.app, name="eval")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"cbir {cbir.__version__}")
        raise typer.Exit


@app.callback()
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
        app(arguments, prog_name="cbir")
    except (cbir.Error, OSError) as error:
        notify(f"error: {error}")
        sys.exit(1)

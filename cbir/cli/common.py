"""Options and output that several commands share."""

import io
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import platformdirs
import typer
from typer.core import TyperGroup, TyperOption

from cbir.errors import InputError
from cbir.text import counted as counted
from cbir.text import printable

DEFAULT_INDEX = platformdirs.user_data_path("cbir", appauthor=False) / "index"


class Commands(TyperGroup):
    """Refuses an option that takes one value and is given twice, in any command below. Click would keep the last."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = found = super().resolve_command(ctx, args)
        while command is not None:
            ctx = command.context_class(command, ctx, name, resilient_parsing=True)
            _, rest, occurrences = command.make_parser(ctx).parse_args(list(rest))
            for option, count in Counter(occurrences).items():
                if count > 1 and isinstance(option, TyperOption) and _takes_one_value(option):
                    raise typer.BadParameter(f"it takes one value, but was given {count} times", ctx, option)
            if not (isinstance(command, TyperGroup) and rest):
                break
            name, *rest = rest
            command = command.get_command(ctx, name)
        return found


def _takes_one_value(option: TyperOption) -> bool:
    """A switch with no opposite, such as --json, means the same however often it is given."""
    return not option.multiple and (not option.is_flag or bool(option.secondary_opts))


def one_of(names: Iterable[str]) -> Callable[[Any], Any]:
    """A check for an option that takes one or several of `names`."""

    def check(value: Any) -> Any:
        if value is not None and not set([value] if isinstance(value, str) else value) <= set(names):
            raise typer.BadParameter(f"choose from {', '.join(names)}")
        return value

    return check


IndexFolder = Annotated[Path, typer.Option("-i", "--index", envvar="CBIR_INDEX", metavar="DIR", help="The index.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
Workers = Annotated[int | None, typer.Option(min=1, metavar="N", help="Threads to use.  [default: all cores]")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask cluster (the cluster extra).")
]
AddSemantic = Annotated[bool, typer.Option("--semantic", help="Also store learned embeddings (the semantic extra).")]
ModelName = Annotated[
    str | None, typer.Option(metavar="NAME", help="A hub name or folder.  [default: facebook/dinov2-small]")
]
Distance = Annotated[str | None, typer.Option(metavar="NAME", help="Between global descriptors.")]
Mirror = Annotated[bool, typer.Option(help="Find mirrored copies too.")]


@contextmanager
def usage_errors(option: str | None = None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise typer.BadParameter(str(error), param_hint=option) from None


def require_one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise typer.BadParameter("choose --json or --csv")


def notify(message: object) -> None:
    print(printable(message), file=sys.stderr)


def print_rows(rows: Iterable[Sequence[object]]) -> None:
    from cbir.rows import write_rows

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # whatever the console's code page
    write_rows(sys.stdout, rows)


def print_json(value: Any) -> None:
    print(json.dumps(value, default=str))

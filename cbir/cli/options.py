"""The fields of `BuildOptions`, `SearchOptions` and `Filter` as options of a command."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field
from typing import Annotated, Any, TypeVar

import typer

from cbir.cli.common import one_of
from cbir.options import CHOICES, BuildOptions, is_repeatable, offered

F = TypeVar("F", bound=Callable[..., Any])


def takes(kind: type, without: Iterable[str] = ()) -> Callable[[F], F]:
    """Give a command that ends in `**options` an option for each field. A build option is None unless it is given."""

    def extend(command: Any) -> Any:
        own = [each for each in inspect.signature(command).parameters.values() if each.kind != each.VAR_KEYWORD]
        more = [_parameter(field, kind is BuildOptions) for name, field in offered(kind).items() if name not in without]
        command.__signature__ = inspect.Signature([*own, *more])
        command.__annotations__ |= {parameter.name: parameter.annotation for parameter in more}
        return command

    return extend


def given(options: Mapping[str, Any], kind: type) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in offered(kind)}


def _parameter(field: Field, optional: bool) -> inspect.Parameter:
    about, choices = field.metadata, CHOICES.get(field.name)
    least, most = about["limits"] or (None, None)
    option = typer.Option(
        *([about["flag"] or f"--{field.name.replace('_', '-')}"] if field.default is False and not optional else []),
        help=about["help"] + (f"  [default: {field.default}]" if optional and field.default else ""),
        metavar="|".join(choices) if choices else about["metavar"],
        callback=one_of(choices) if choices else None,
        min=least,
        max=most,
    )
    kind: Any = list[str] | None if is_repeatable(field) else field.type
    annotation, default = Annotated[kind | None if optional else kind, option], None if optional else field.default
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)

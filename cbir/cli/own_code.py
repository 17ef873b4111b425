"""A user's function, named on the command line. This runs their code, so nothing but the command may use it."""

import importlib.util
import math
import os
import sys
import uuid
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import Any

import typer

from cbir.errors import InputError
from cbir.measures import MEASURES
from cbir.measures.own import OwnMeasure, cause_of


def measure_named(name: str) -> str | OwnMeasure:
    """Return the built-in measure or the user's function that `--measure` names."""
    if name in MEASURES:
        return name
    if ":" not in name:
        choices = f"choose from {', '.join(MEASURES)}, or give your own function as FILE.py:NAME or MODULE:NAME"
        raise typer.BadParameter(choices, param_hint="'--measure'")
    return OwnMeasure(function_named(name), name)


def function_named(reference: str) -> Callable[..., Any]:
    """Load FILE.py:NAME, whose file can import those beside it, or MODULE:NAME, which may be in the current folder."""
    source, _, name = reference.rpartition(":")
    file, is_file = Path(os.path.abspath(os.path.expanduser(source))), source.endswith(".py")
    if is_file and not file.is_file():
        raise InputError(f"cannot load {reference}: there is no file {file}")
    if (folder := str(file.parent) if is_file else os.getcwd()) not in sys.path:
        sys.path.insert(0, folder)
    try:
        # Under a name of its own, so that a file called statistics.py takes no library's place.
        if is_file and (spec := importlib.util.spec_from_file_location(f"own_{uuid.uuid4().hex}", file)):
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)  # type: ignore[union-attr]
        else:
            module = importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {reference}: {cause_of(error)}") from error
    try:
        function = attrgetter(name)(module)
    except AttributeError:
        raise InputError(f"cannot load {reference}: {source} defines nothing named {name!r}") from None
    if not callable(function):
        raise InputError(f"cannot load {reference}: {name} is {type(function).__name__}, not a function")
    return function


def finite(value: Any) -> Any:
    """Put None in place of infinity, which a user's measure may give and JSON cannot hold."""
    if isinstance(value, dict):
        return {name: finite(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value

"""What the HTML reports share. Each is one file that needs nothing else."""

import html
from collections.abc import Callable
from pathlib import Path

from cbir.engine.snapshot.pictures import data_url
from cbir.errors import ImageError, InputError
from cbir.plots.saving import MARK, check_replaceable
from cbir.text import printable


def check_target(file: Path) -> None:
    if file.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"cannot write a report named {file}; end the name in .html")
    check_replaceable(file)


def head(title: str, style: str, replaceable: bool = True) -> str:
    """Return the start of a report. Only a `replaceable` one may be written over by a later one."""
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="generator" content="{MARK if replaceable else "cbir"}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark; font: 15px/1.4 system-ui, sans-serif }}
body {{ margin: 2rem auto; max-width: 80rem; padding: 0 1rem }}
h2 {{ font-size: 1rem; border-top: 1px solid #8885; padding-top: 1rem }}
section {{ display: flex; flex-wrap: wrap; gap: 1rem }}
img {{ width: 100%; object-fit: contain; background: #8882; border-radius: 6px }}
small {{ display: block; opacity: .75; overflow-wrap: anywhere }}
{style}</style>
<h1>{title}</h1>"""


def picture(jpeg: Callable[[], bytes]) -> str:
    """Return an element that holds the picture, or one that says that it cannot be read."""
    try:
        return f'<img alt="" src="{data_url(jpeg())}">'
    except (ImageError, InputError):
        return '<img alt="Out of reach">'


def text(value: object) -> str:
    return html.escape(printable(value))

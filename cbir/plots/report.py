"""Groups of duplicates as one HTML file that needs nothing else."""

import base64
import html
from collections.abc import Sequence
from pathlib import Path

from cbir.engine.gallery import Gallery
from cbir.engine.index import Index
from cbir.engine.results import Copy
from cbir.errors import ImageError, InputError
from cbir.parallel import stream, worker_count
from cbir.plots.saving import MARK, check_replaceable
from cbir.text import printable

_SIDE = 240
_HEAD = f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="generator" content="{MARK}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Duplicates</title>
<style>
:root {{ color-scheme: light dark; font: 15px/1.4 system-ui, sans-serif }}
body {{ margin: 2rem auto; max-width: 80rem; padding: 0 1rem }}
h2 {{ font-size: 1rem; border-top: 1px solid #8885; padding-top: 1rem }}
section {{ display: flex; flex-wrap: wrap; gap: 1rem }}
figure {{ margin: 0; width: {_SIDE}px }}
img {{ width: 100%; height: 180px; object-fit: scale-down; background: #8882; border-radius: 6px }}
figure:first-child b {{ color: #18864b }}
small {{ display: block; opacity: .75; overflow-wrap: anywhere }}
</style>
"""


def check_target(file: Path) -> None:
    if file.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"cannot write a report named {file}; end the name in .html")
    check_replaceable(file)


def write_report(groups: Sequence[Sequence[Copy]], file: Path, workers: int | None) -> None:
    galleries = {folder: Gallery(Index.open(folder)) for folder in {copy.index for group in groups for copy in group}}

    def figure(copy: Copy) -> str:
        try:
            jpeg = galleries[copy.index].jpeg(copy.key, _SIDE)
            picture = f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">'
        except (ImageError, InputError):
            picture = '<img alt="Out of reach">'
        facts = f"{copy.width} &times; {copy.height}, {copy.bytes / 1000:,.0f} KB" + f", page {copy.page}" * bool(
            copy.page
        )
        lines = [facts, _text(copy.id), *([f"in {_text(copy.index)}"] if len(galleries) > 1 else [])]
        details = "".join(f"<small>{line}</small>" for line in lines)
        return f"<figure>{picture}<figcaption><b>{_text(', '.join(copy.relation))}</b>{details}</figcaption></figure>"

    sections = stream(lambda group: "".join(map(figure, group)), groups, worker_count(workers))
    check_target(file)
    with open(file, "w", encoding="utf-8") as page:
        page.write(f"{_HEAD}<h1>Duplicates</h1><p>Groups: {len(groups):,}. The best copy is first in each.</p>\n")
        page.writelines(f"<h2>Group {at}</h2><section>{section}</section>\n" for at, section in enumerate(sections, 1))


def _text(value: object) -> str:
    return html.escape(printable(value))

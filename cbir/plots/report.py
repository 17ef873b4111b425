"""Groups of duplicates as one HTML file that needs nothing else."""

from functools import partial
from pathlib import Path

from cbir.engine.discovering.copy_groups import Copy, Groups
from cbir.engine.index import Index
from cbir.engine.showing.gallery import Gallery
from cbir.engine.snapshot.pictures import as_jpeg, reduced
from cbir.images import Excerpt
from cbir.parallel import stream, worker_count
from cbir.plots.html_pages import check_target, head, picture, text

_SIDE = 240
_STYLE = f"""figure {{ position: relative; margin: 0; width: {_SIDE}px }}
img, svg {{ height: 180px }}
svg {{ position: absolute; inset: 0; width: 100% }}
rect {{ fill: none; stroke: #f0a020; stroke-width: 2; vector-effect: non-scaling-stroke }}
[role=alert] {{ border-left: 4px solid #f0a020; padding-left: 1rem; overflow-wrap: anywhere }}
figure:first-child b {{ color: #18864b }}
"""


def write_report(groups: Groups, bursts: bool, file: Path, workers: int | None) -> None:
    folders = {copy.index: bool(copy.key) for group in groups for copy in group}
    galleries = {folder: Gallery(Index.open(folder)) for folder, indexed in folders.items() if indexed}

    def jpeg(copy: Copy) -> bytes:
        if copy.key:
            return galleries[copy.index].thumbnail(copy.key)
        return as_jpeg(reduced(Excerpt(copy.id, copy.locator), _SIDE).pixels)

    def figure(copy: Copy) -> str:
        shown = picture(partial(jpeg, copy))
        if copy.box:
            place = 'x="{}" y="{}" width="{}" height="{}"'.format(*copy.box)
            shown += f'<svg viewBox="0 0 {copy.width} {copy.height}"><rect {place}/></svg>'
        facts = [f"{copy.width} &times; {copy.height}", copy.locator.label or f"{copy.bytes / 1000:,.0f} KB"]
        lines = [", ".join(facts + ["redundant"] * copy.redundant), text(copy.id)]
        details = "".join(f"<small>{line}</small>" for line in lines + [f"in {text(copy.index)}"] * (len(folders) > 1))
        return f"<figure>{shown}<figcaption><b>{text(copy.description)}</b>{details}</figcaption></figure>"

    sections = stream(lambda group: "".join(map(figure, group)), groups, worker_count(workers))
    check_target(file)
    with open(file, "w", encoding="utf-8") as page:
        page.write(f"{head('Bursts' if bursts else 'Duplicates', _STYLE)}<p>{groups.summary(bursts)}.</p>\n")
        page.write(f'<p role="alert">{text(groups.notice)}</p>\n' * bool(groups.notice))
        page.writelines(f"<h2>Group {at}</h2><section>{section}</section>\n" for at, section in enumerate(sections, 1))

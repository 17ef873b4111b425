"""Motifs as an HTML report."""

from collections.abc import Sequence
from pathlib import Path

from cbir.engine.index import Index
from cbir.engine.results import Place
from cbir.engine.showing.gallery import Gallery
from cbir.parallel import stream, worker_count
from cbir.plots.html_pages import check_target, head, picture, text

_SIDE = 160
_SHOWN = 14  # places of each motif, from its clearest to its faintest
_STYLE = f"""figure {{ margin: 0; width: {_SIDE}px }}
img {{ height: {_SIDE}px }}
li {{ overflow-wrap: anywhere }}
"""


def write_motifs(index: Index, motifs: Sequence[Sequence[Place]], file: Path, workers: int | None) -> None:
    gallery = Gallery(index)

    def figure(place: Place) -> str:
        name = text(place.locator.after(place.path.name if place.path else place.id))
        crop = picture(lambda: gallery.crop(place.key, place.box, _SIDE))
        return f"<figure>{crop}<figcaption><small>{name}</small></figcaption></figure>"

    def section(motif: Sequence[Place]) -> str:
        figures = "".join(map(figure, motif[:: -(-len(motif) // _SHOWN)]))
        lines = (f"<li>{text(place.locator.after(place.id))} at {','.join(map(str, place.box))}" for place in motif)
        return f"<section>{figures}</section><details><summary>All places</summary><ol>{''.join(lines)}</ol></details>"

    sections = list(stream(section, motifs, worker_count(workers)))
    check_target(file)
    with open(file, "w", encoding="utf-8") as page:
        page.write(head("Motifs", _STYLE))
        page.write(
            f"<p>{len(motifs):,} found, the most frequent first.</p>\n" if motifs else "<p>Nothing recurs.</p>\n"
        )
        for number, (motif, content) in enumerate(zip(motifs, sections, strict=True), 1):
            page.write(f"<h2>Motif {number}: {len(motif):,} places</h2>{content}\n")

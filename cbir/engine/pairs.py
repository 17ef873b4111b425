"""Each image's best neighbours, for choosing what to match in a 3D reconstruction."""

import os
from collections.abc import Sequence

from cbir.engine.neighbours import stored_query
from cbir.engine.progress import Reporter
from cbir.engine.view import View
from cbir.errors import InputError
from cbir.geometry import Verifier
from cbir.options import SearchOptions
from cbir.parallel import stream
from cbir.ranking.protocols import WORDS
from cbir.reranking import Reranker
from cbir.store.files import Record
from cbir.store.roots import Kind, is_within

_MIRRORED = 2  # times the inliers: a symmetric facade matches both ways about equally


def image_pairs(
    view: View, k: int, verified_only: bool, root: str | None, workers: int, report: Reporter
) -> list[tuple[str, str]]:
    """Each pair once, named as a pair list names it."""
    names = _names(view, root)
    options = SearchOptions(mirror=False, expand=False, verified_only=False)

    def neighbours(position: int) -> list[int]:
        query = stored_query(view, position, thorough=True)
        if not len(query.features.keypoints):
            return []
        opposite = view.flipped != view.flipped[position]
        allowed = view.live[:, None] & (opposite[:, None] == [False, True])
        allowed[position] = False
        verifier, kept = Verifier(query.features, query.words, view.encoder(WORDS).pairs), list[int]()
        results = Reranker(query, view.ranker(options), verifier, view.candidate, allowed, options).best(2 * k)
        for other, _, agreement in sorted(results, key=lambda result: (-result.score, names[result.position])):
            if len(kept) < k and (not verified_only or (agreement and agreement.verified)):
                mirrored = verifier.check(view.candidate(other), (not opposite[other],))
                if not (
                    mirrored
                    and mirrored.verified
                    and mirrored.count > _MIRRORED * (agreement.count if agreement else 0)
                ):
                    kept.append(other)
        return kept

    order, pairs = sorted(names, key=names.__getitem__), dict[frozenset[int], tuple[str, str]]()
    for done, (position, found) in enumerate(zip(order, stream(neighbours, order, workers), strict=True), 1):
        for other in found:
            pairs.setdefault(frozenset((position, other)), (names[position], names[other]))
        report("Pairing", done, len(order))
    return list(pairs.values())


def _names(view: View, root: str | None) -> dict[int, str]:
    images = {position: image for position, image in enumerate(view.records()) if image}
    root = root or _common_folder(view, [record for record, _ in images.values()])
    names = {}
    for position, (record, page) in images.items():
        if record.name is None and not is_within(record.label, root):
            raise InputError(f"{record.label} is not in {root}; choose a root that holds every image")
        name = os.path.relpath(record.label, root).replace(os.sep, "/") if record.name is None else record.name
        if cause := "it has several pages" if page else _fault_of(name):
            raise InputError(f"a pair list cannot name {record.label}: {cause}; rename it, or `cbir remove` it")
        names[position] = name
    return names


def _common_folder(view: View, records: Sequence[Record]) -> str:
    """The folder that was indexed, even if all the images lie deeper in it."""
    with view.store.files() as files:
        watched = [root.path for root in files.roots if root.kind == Kind.WATCHED]
    folders = {os.path.dirname(record.label) for record in records if record.name is None}
    return os.path.commonpath([*watched, *folders]) if folders else ""


def _fault_of(name: str) -> str | None:
    if not name or any(map(str.isspace, name)):
        return "names are separated by spaces, and this one is empty or has one"
    if name.startswith("#"):
        return "a line that starts with # is a comment"
    return None if name.isprintable() else "its name is not plain UTF-8 text"

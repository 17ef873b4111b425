"""Finding images by the names of their files."""

import os
import re
from itertools import islice

from cbir.engine.hit import Hit
from cbir.engine.searching.search import hit_of
from cbir.engine.segments.parts import Parts
from cbir.engine.showing.folder_tree import labels_of, tree_of
from cbir.options import Filter
from cbir.text import composed

MAX_NAMED = 500  # hits


def named(parts: Parts, typed: str, filters: Filter) -> list[Hit]:
    """Return the first images whose names hold this text, in natural order. It may begin with their folders.

    It must start where a word does, so that "cat" does not find "certificate.jpg".
    """
    snapshot, wanted = parts.snapshot, _folded(typed.strip())
    labels = parts.once("folded labels", lambda: list(map(_folded, labels_of(snapshot)[0])))
    inside_no_word = r"(?<![^\W\d_])" * wanted[0].isalpha()
    pattern = re.compile(rf"{inside_no_word}{re.escape(wanted)}[^/]*\Z")
    admitted = tree_of(parts).in_order(snapshot.filtered(filters)).tolist()
    found = (at for at in admitted if wanted in labels[at] and pattern.search(labels[at]))
    return [hit_of(entry, 1.0) for entry in snapshot.entries(islice(found, MAX_NAMED)).values()]


def _folded(name: str) -> str:
    return (name if name.isascii() else composed(name)).casefold().replace(os.sep, "/")

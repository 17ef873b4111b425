"""Finding images by the names of their files."""

import os
import re
from heapq import nsmallest

from cbir.engine.hit import Hit
from cbir.engine.searching.search import hit_of
from cbir.engine.segments.parts import Parts
from cbir.engine.showing.folder_tree import labels_of, natural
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
    pattern, admitted = re.compile(rf"{inside_no_word}{re.escape(wanted)}[^/]*\Z"), snapshot.filtered(filters)
    found = (at for at, label in enumerate(labels) if wanted in label and admitted[at] and pattern.search(label))
    first = nsmallest(MAX_NAMED, found, key=lambda at: (natural(labels[at]), snapshot.keys[at]))
    return [hit_of(entry, 1.0) for entry in snapshot.entries(first).values()]


def _folded(name: str) -> str:
    return composed(name).casefold().replace(os.sep, "/")
